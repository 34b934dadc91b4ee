// Shares the workspace among stores. A result may be written over a tensor that is read for the
// last time meanwhile, as a residual is, since every pass reads an element before it stores it.
#include <algorithm>

#include <voxfuse/detail/boxes.hpp>
#include "network/partitioning.hpp"
#include "tensor/lifetimes.hpp"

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

/// Whether the partition may write its target at just the place where it reads this store.
bool works_in_place(const Partition& partition, const Schedule* schedule, const Place& read) {
  const auto* fused = std::get_if<Fused>(&partition.work);
  Place written = partition.target;
  written.store = read.store;
  written.in_output.reset();
  if (read != written || read.spec.type != written.spec.type) return false;
  if (!fused) return std::holds_alternative<Function>(partition.work);
  if (!schedule) return !fused->convolution || partition.source.store != read.store;
  return reads_before_writing(*schedule, [&](const Buffer& buffer) {
    if (buffer.home == Buffer::Home::input) return partition.source.store == read.store;
    return buffer.home == Buffer::Home::operand &&
           std::ranges::find(fused->operands, buffer.name, &Fused::Operand::name)->place.store ==
               read.store;
  });
}

/// The planes that a place has, if it is a slab of a dense tensor of so many bytes.
std::optional<Range> planes_of(const Place& place, std::size_t bytes) {
  const auto& [type, shape, strides] = place.spec;
  if (shape.size() != axis_count) return std::nullopt;
  Shape whole = shape;
  whole[d_axis] = 1;
  whole[d_axis] = static_cast<std::int64_t>(bytes / size_of(type)) / whole.elements();
  if (strides != inner_spec(type, whole, strides[c_axis] == 1).strides ||
      place.offset % strides[d_axis] != 0) {
    return std::nullopt;
  }
  const std::int64_t first = place.offset / strides[d_axis];
  const Range planes{first, first + shape[d_axis]};
  return planes.end <= whole[d_axis] ? std::optional(planes) : std::nullopt;
}

bool are_separate_slabs(const Place& a, const Place& b, std::size_t bytes) {
  const std::optional<Range> of_a = planes_of(a, bytes);
  const std::optional<Range> of_b = planes_of(b, bytes);
  return of_a && of_b && a.spec.type == b.spec.type && a.spec.strides == b.spec.strides &&
         (of_a->end <= of_b->begin || of_b->end <= of_a->begin);
}

/// The partitions that use a store, in order.
struct Users {
  std::vector<std::size_t> writers{};
  std::vector<std::pair<std::size_t, const Place*>> reads{};
  bool is_overwritten = false;
};

bool can_overwrite(const Partitioning& partitioning, std::span<const Schedule> schedules,
                   const Users& target, const Users& old, std::size_t bytes) {
  if (old.is_overwritten || old.reads.empty() || old.writers.empty() ||
      old.writers.back() >= target.writers.front() ||
      old.reads.back().first < target.writers.front() ||
      old.reads.back().first > target.writers.back()) {
    return false;
  }
  for (const std::size_t writer : target.writers) {
    const Partition& partition = partitioning.partitions[writer];
    const Schedule* const schedule = schedules.empty() ? nullptr : &schedules[writer];
    for (const auto& [reader, read] : old.reads) {
      const bool is_safe = reader < writer || are_separate_slabs(partition.target, *read, bytes) ||
                           (reader == writer && works_in_place(partition, schedule, *read));
      if (!is_safe) return false;
    }
  }
  return true;
}

}  // namespace

void overwrite_last_reads(Partitioning& partitioning, std::span<const Schedule> schedules) {
  for (Store& store : partitioning.stores) store.lies_in.reset();
  std::vector<Users> users(partitioning.stores.size());
  std::vector<int> written;  // the stores of the workspace, by their first writer
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    const Partition& partition = partitioning.partitions[index];
    for (const Place* read : reads_of(partition))
      users[read->store].reads.emplace_back(index, read);
    const int store = partition.target.store;
    if (!partition.target || partitioning.stores[store].home != Store::Home::workspace) continue;
    if (users[store].writers.empty()) written.push_back(store);
    users[store].writers.push_back(index);
  }
  for (const int store : written) {
    Store& target = partitioning.stores[store];
    const auto old = std::ranges::find_if(written, [&](int other) {
      return partitioning.stores[other].bytes == target.bytes &&
             can_overwrite(partitioning, schedules, users[store], users[other], target.bytes);
    });
    if (old == written.end()) continue;
    users[*old].is_overwritten = true;
    target.lies_in = partitioning.stores[*old].lies_in.value_or(*old);
  }
}

bool may_overwrite_input(const Partitioning& partitioning, std::span<const Schedule> schedules,
                         std::size_t input, std::size_t output) {
  const auto is_in = [&](const Place& place, Store::Home home, std::size_t port) {
    return place && partitioning.stores[place.store].home == home &&
           partitioning.stores[place.store].port == port;
  };
  bool is_lost = false;
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    const Partition& partition = partitioning.partitions[index];
    const bool writes = is_in(partition.target, Store::Home::output, output);
    for (const Place* read : reads_of(partition)) {
      if (!is_in(*read, Store::Home::input, input)) continue;
      if (is_lost || (writes && !works_in_place(partition, &schedules[index], *read))) return false;
    }
    is_lost = is_lost || writes;
  }
  return true;
}

void place_stores(Partitioning& partitioning) {
  std::vector<Store>& stores = partitioning.stores;
  std::vector<Lifetime> lives(stores.size());
  for (std::size_t index = 0; index < partitioning.partitions.size(); ++index) {
    const auto touch = [&](int store) {
      if (store < 0 || stores[store].home != Store::Home::workspace) return;
      store = stores[store].lies_in.value_or(store);
      Lifetime& life = lives[store];
      if (!life.offset) life = {stores[store].bytes, index, index, &stores[store].offset};
      life.last = index;
    };
    const Partition& partition = partitioning.partitions[index];
    touch(partition.target.store);
    touch(partition.scratch);
    if (const auto* fused = std::get_if<Fused>(&partition.work)) touch(fused->summary_target.store);
    for (const Place* read : reads_of(partition)) touch(read->store);
  }
  partitioning.workspace_bytes = place_by_lifetime(lives);
  for (Store& store : stores) {
    if (store.lies_in) store.offset = stores[*store.lies_in].offset;
  }
}

}  // namespace voxfuse::detail
