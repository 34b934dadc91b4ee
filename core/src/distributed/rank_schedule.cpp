#include "distributed/rank_schedule.hpp"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "distributed/agreement.hpp"
#include "sweeps/block_schedule.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

/// Storing a byte moves it twice. In that time a core does about 20 flops, and a GPU about 64.
SweepRules rules_in_memory(const Device& device) {
  return {.depth = 1, .flops_per_byte = device.is_cpu() ? 20.0 : 64.0};
}

RankWork work_of(const Device& device, const Graph& graph, Math math, int rank) {
  if (graph.inputs().empty()) throw Error("graph", "has no input");
  if (graph.outputs().empty()) throw Error("graph", "has no output");
  const ElementType type = graph.inputs().front().spec.type;
  return {.sweeps = plan_sweeps(nodes_of(graph), rules_in_memory(device)),
          .rank = rank,
          .arithmetic = arithmetic_for(type),
          .inner = inner_type_in_blocks(type, math)};
}

std::vector<TensorSpec> input_specs_of_rank(const Nodes& nodes, const Ownership& ownership,
                                            int rank, std::map<std::string, TensorSpec> given) {
  std::vector<TensorSpec> specs;
  for (int node = 0; node < std::ssize(nodes); ++node) {
    const auto* input = nodes[node].as<InputPort>();
    if (!input) continue;
    const TensorSpec& whole = input->port.spec;
    const Shape extents = ownership.box(node, rank).extents;
    specs.push_back(contiguous_like(whole.strides, whole.type, extents));
    const auto entry = given.extract(input->port.name);
    if (!entry) continue;
    const TensorSpec& spec = entry.mapped();
    check_spec("inputs", spec);
    if (extents.elements() == 0 && spec.shape.elements() == 0) continue;
    if (spec.shape != extents || spec.type != whole.type) {
      throw Error("inputs",
                  text('"', entry.key(), "\" is ", to_string(spec.type), ' ', spec.shape,
                       "; this rank's block of it is ", to_string(whole.type), ' ', extents));
    }
    specs.back() = spec;
  }
  if (!given.empty())
    throw Error("inputs", text('"', given.begin()->first, "\" is no input of the graph"));
  return specs;
}

/// The only piece of a sweep writes an output, and is the last to read a value of the same box.
struct Succession {
  std::size_t sweep;
  std::size_t read;  ///< among the piece's slots
  std::size_t write;
};

/// Gives each such value the layout of its output. No buffer is in two of them.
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

/// Keeps the value, such as a norm's source, in the output, if the piece's schedule allows it.
void overwrite_if_safe(RankPlan& plan, const Succession& succession, const NetworkSchedule& piece) {
  if (!may_overwrite_input(piece.partitioning, piece.schedules, succession.read, succession.write))
    return;
  const RankSweep::Piece& slots = plan.sweeps[succession.sweep].pieces.front();
  RankBuffer& value = plan.buffers[slots.reads[succession.read].buffer];
  value.home = RankBuffer::Home::output;
  value.lies_in = slots.writes[succession.write].buffer;
}

RankSchedule schedule_pieces(const std::shared_ptr<const Device>& device, const RankWork& work,
                             const Ownership& ownership, const mpi::NetworkOptions& options,
                             bool channels_last) {
  const NetworkOptions of_piece{.math = options.math,
                                .channels_last = channels_last,
                                .without_engines = options.without_engines};
  RankSchedule schedule{.arithmetic = work.arithmetic,
                        .takes_any_outputs = work.output_layout == mpi::OutputLayout::any,
                        .plan = plan_rank(work, ownership, channels_last)};
  RankPlan& plan = schedule.plan;
  std::vector<Succession> successions;
  if (!schedule.takes_any_outputs) successions = prepare_successions(plan, work.sweeps.nodes);
  const auto specs_of = [&](const std::vector<RankSweep::Slot>& slots) {
    std::vector<TensorSpec> specs;
    specs.reserve(slots.size());
    for (const RankSweep::Slot& slot : slots) specs.push_back(plan.spec_of(slot));
    return specs;
  };
  for (std::size_t index = 0; index < plan.sweeps.size(); ++index) {
    const RankSweep& sweep = plan.sweeps[index];
    std::vector<NetworkSchedule>& pieces = schedule.pieces.emplace_back();
    std::size_t workspace = 0;
    for (const RankSweep::Piece& piece : sweep.pieces) {
      pieces.push_back(schedule_block(device, work.shares[index].crops[pieces.size()],
                                      work.inputs.front().type, specs_of(piece.reads),
                                      specs_of(piece.writes), of_piece));
      workspace = std::max(workspace, pieces.back().partitioning.workspace_bytes);
      schedule.seconds += pieces.back().seconds;
    }
    plan.buffers[sweep.workspace].spec = row_major(
        ElementType::float32, {static_cast<std::int64_t>(divide_up(workspace, sizeof(float)))});
  }
  for (const Succession& succession : successions)
    overwrite_if_safe(plan, succession, schedule.pieces[succession.sweep].front());
  return schedule;
}

}  // namespace

RankSchedule schedule_rank(const std::shared_ptr<const Device>& device, Peers& peers,
                           const Graph& graph, const Box& block,
                           const mpi::NetworkOptions& options) {
  RankWork work;
  on_all_ranks(peers, [&] { work = work_of(*device, graph, options.math, peers.rank()); });
  work.output_layout = options.output_layout;
  check_same_graph(peers, graph, options.math);
  check_same(peers, "exec", device->is_cpu() ? "a CPU" : "a GPU");

  std::vector<Box> blocks;
  for (const std::vector<Box>& one : gather_lists(peers, std::vector{block}))
    blocks.push_back(one.front());
  // All ranks have the same arguments here, so they throw alike.
  const Ownership ownership(work.sweeps.nodes, work.sweeps.axes, std::move(blocks));
  on_all_ranks(peers, [&] {
    work.inputs = input_specs_of_rank(work.sweeps.nodes, ownership, work.rank, options.inputs);
    for (const Sweep& sweep : work.sweeps.list)
      work.shares.push_back(share_of(work.sweeps, sweep, ownership, work.rank));
  });
  for (const SweepShare& share : work.shares)
    work.reads.push_back(gather_lists(peers, share.reads));

  RankSchedule schedule;
  on_all_ranks(peers, [&] {
    // Messages are row-major, so the ranks need not choose alike.
    schedule = in_faster_layout(*device, options.channels_last, [&](bool channels_last) {
      return schedule_pieces(device, work, ownership, options, channels_last);
    });
    schedule.nodes = std::move(work.sweeps.nodes);
  });
  return schedule;
}

}  // namespace voxfuse::detail
