#include "distributed/rank_overwriting.hpp"

#include <algorithm>

namespace voxfuse::detail {

std::vector<Succession> prepare_successions(RankPlan& plan, const Nodes& nodes) {
  std::vector<Succession> successions;
  std::vector<bool> is_taken(plan.buffers.size());
  for (std::size_t sweep = 0; sweep < plan.sweeps.size(); ++sweep) {
    if (plan.sweeps[sweep].pieces.size() != 1) continue;
    const auto& [reads, writes] = plan.sweeps[sweep].pieces.front();
    for (std::size_t write = 0; write < writes.size(); ++write) {
      const RankBuffer& output = plan.buffers[writes[write].buffer];
      if (output.home != RankBuffer::Home::output) continue;
      const auto read = std::ranges::find_if(reads, [&](const RankSweep::Slot& slot) {
        const RankBuffer& value = plan.buffers[slot.buffer];
        return value.home == RankBuffer::Home::arena && !is_taken[slot.buffer] &&
               !nodes[value.node].is<Summary>() && value.last_sweep == sweep &&
               value.box == output.box && slot.box == output.box &&
               value.spec.type == output.spec.type;
      });
      if (read == reads.end()) continue;
      is_taken[read->buffer] = true;
      plan.buffers[read->buffer].spec = output.spec;
      successions.push_back({sweep, static_cast<std::size_t>(read - reads.begin()), write});
    }
  }
  return successions;
}

void overwrite_if_safe(RankPlan& plan, const Succession& succession, const NetworkSchedule& piece) {
  if (!may_overwrite_input(piece.partitioning, piece.schedules, succession.read, succession.write))
    return;
  const RankSweep::Piece& slots = plan.sweeps[succession.sweep].pieces.front();
  RankBuffer& value = plan.buffers[slots.reads[succession.read].buffer];
  value.home = RankBuffer::Home::output;
  value.lies_in = slots.writes[succession.write].buffer;
}

}  // namespace voxfuse::detail
