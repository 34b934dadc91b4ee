// Lets a stage write its result over a tensor that it is the last to read, such as a residual.
// Every pass reads an element of its source or of an operand before it stores that element.
#include <algorithm>

#include "network/cut.hpp"

namespace voxfuse::detail {
namespace {

/// Whether the plan is done with these buffers once it first writes its output, element by element.
template <class Test>
bool reads_before_writing(const Schedule& schedule, const Test& is_overwritten) {
  if (schedule.transposed_input || schedule.transposed_output) return false;
  const auto is_output = [&](int buffer) {
    return schedule.buffers[buffer].home == Buffer::Home::output;
  };
  const auto first = std::ranges::find_if(schedule.passes, [&](const Pass& pass) {
    return std::ranges::any_of(pass.writes(), is_output);
  });
  if (first == schedule.passes.end() || !first->store || !is_output(first->store.buffer))
    return false;
  const auto is_lost = [&](int buffer) { return is_overwritten(schedule.buffers[buffer]); };
  if (std::holds_alternative<Convolve>(first->work) && is_lost(first->source.buffer)) return false;
  return std::none_of(first + 1, schedule.passes.end(),
                      [&](const Pass& pass) { return std::ranges::any_of(pass.reads(), is_lost); });
}

bool can_overwrite(const Cut& cut, const Stage& stage, const Schedule* schedule,
                   const Place& read) {
  const Store& store = cut.stores[read.store];
  Place wanted = stage.target;
  wanted.store = read.store;
  if (store.home != Store::Home::workspace || store.bytes != cut.stores[stage.target.store].bytes ||
      read.spec.type != wanted.spec.type ||
      std::ranges::any_of(reads_of(stage), [&](const Place* place) {
        return place->store == read.store && *place != wanted;
      })) {
    return false;
  }
  const auto& fused = std::get<Fused>(stage.work);
  if (!schedule) return !fused.convolution || stage.source.store != read.store;
  const std::vector<Fused::Operand>& operands = fused.operands;
  return reads_before_writing(*schedule, [&](const Buffer& buffer) {
    if (buffer.home == Buffer::Home::input) return stage.source.store == read.store;
    return buffer.home == Buffer::Home::operand &&
           std::ranges::find(operands, buffer.name, &Fused::Operand::name)->place.store ==
               read.store;
  });
}

}  // namespace

void overwrite_last_reads(Cut& cut, std::span<const Schedule> schedules) {
  for (Store& store : cut.stores) store.lies_in.reset();
  std::vector<std::size_t> last_read(cut.stores.size());
  std::vector<int> writers(cut.stores.size());
  for (std::size_t index = 0; index < cut.stages.size(); ++index) {
    const Stage& stage = cut.stages[index];
    for (const Place* read : reads_of(stage)) last_read[read->store] = index;
    if (stage.target) ++writers[stage.target.store];
  }
  for (std::size_t index = 0; index < cut.stages.size(); ++index) {
    const Stage& stage = cut.stages[index];
    if (!std::holds_alternative<Fused>(stage.work) || !stage.target ||
        writers[stage.target.store] > 1)
      continue;
    Store& target = cut.stores[stage.target.store];
    for (const Place* read : reads_of(stage)) {
      if (target.home != Store::Home::workspace || last_read[read->store] != index ||
          writers[read->store] > 1 ||
          !can_overwrite(cut, stage, schedules.empty() ? nullptr : &schedules[index], *read)) {
        continue;
      }
      target.lies_in = cut.stores[read->store].lies_in.value_or(read->store);
    }
  }
}

}  // namespace voxfuse::detail
