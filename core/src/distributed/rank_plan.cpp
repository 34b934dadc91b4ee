#include "distributed/rank_plan.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensor/lifting.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {
namespace {

class RankPlanner {
 public:
  RankPlanner(const RankWork& work, const Ownership& ownership, bool channels_last)
      : work_(work),
        nodes_(work.sweeps.nodes),
        ownership_(ownership),
        channels_last_(channels_last),
        homes_(nodes_.size(), -1) {}

  RankPlan run() && {
    add_ports();
    for (now_ = 0; now_ < work_.shares.size(); ++now_) {
      plan_.sweeps.push_back({.pieces = std::vector<RankSweep::Piece>(share().crops.size()),
                              .first_is_local = share().first_is_local,
                              .workspace = add_buffer(Home::arena, -1, {}, {.shape = {0}})});
      add_sends();
      add_reads();
      for (const int target : work_.sweeps.list[now_].targets) add_writes(target);
    }
    return std::move(plan_);
  }

 private:
  using Home = RankBuffer::Home;
  using Slot = RankSweep::Slot;

  static bool holds(const Box& outer, const Box& inner) { return overlap(inner, outer) == inner; }

  [[nodiscard]] const SweepShare& share() const { return work_.shares[now_]; }
  RankSweep& sweep() { return plan_.sweeps.back(); }
  [[nodiscard]] Box own(int node) const { return ownership_.box(node, work_.rank); }

  int add_buffer(Home home, int node, const Box& box, const TensorSpec& spec) {
    plan_.buffers.push_back({home, node, box, spec, now_, now_});
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  int use_home(int node) {
    plan_.buffers[homes_[node]].last_sweep = now_;
    return homes_[node];
  }

  void add_ports() {
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (!nodes_[node].is<InputPort>()) continue;
      homes_[node] = add_buffer(Home::input, node, own(node), work_.inputs[plan_.buffers.size()]);
    }
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (!nodes_[node].is<OutputPort>()) continue;
      homes_[node] = add_buffer(Home::output, node, own(node), output_spec(own(node).extents));
    }
  }

  [[nodiscard]] TensorSpec output_spec(const Shape& extents) const {
    const TensorSpec& first = work_.inputs.front();
    if (work_.output_layout == mpi::OutputLayout::right) return row_major(first.type, extents);
    if (work_.output_layout == mpi::OutputLayout::any)
      return contiguous_like(first.strides, first.type, extents);
    Shape rising = extents;
    for (std::size_t axis = 0; axis < rising.size(); ++axis)
      rising[axis] = static_cast<std::int64_t>(axis);
    return contiguous_like(rising, first.type, extents);
  }

  /// The type is the one that a block would store the value in.
  [[nodiscard]] TensorSpec spec_for(int node, const Shape& extents) const {
    if (nodes_[node].is<InputPort>()) {
      const TensorSpec& given = plan_.buffers[homes_[node]].spec;
      return contiguous_like(given.strides, given.type, extents);
    }
    const Node& made = origin_of(nodes_, node);
    const bool stays_wide =
        made.kind().gives_indices || made.is<InputPort>() || voxel_count(made.shape) == 1;
    return inner_spec(stays_wide ? work_.arithmetic : work_.inner, extents, channels_last_);
  }

  /// Appends room for a box to the message for that rank.
  int add_to_message(Home home, int rank, int node, const Box& box) {
    auto& messages = home == Home::outgoing ? sweep().sends : sweep().receives;
    const std::size_t end = bytes_in(messages);
    if (messages.empty() || messages.back().rank != rank) messages.push_back({rank, end, 0});
    const int index =
        add_buffer(home, node, box, row_major(spec_for(node, box.extents).type, box.extents));
    plan_.buffers[index].offset = end;
    messages.back().bytes += round_up(plan_.buffers[index].bytes(), sizeof(double));
    return index;
  }

  void add_sends() {
    for (int reader = 0; reader < std::ssize(work_.reads[now_]); ++reader) {
      for (const Part& read : work_.reads[now_][reader]) {
        if (reader == work_.rank || ownership_.is_replicated(read.node)) continue;
        for (const Transfer& transfer : ownership_.transfers_from(work_.rank, read)) {
          const Box& box = transfer.source;
          sweep().packs.push_back({{use_home(read.node), box},
                                   {add_to_message(Home::outgoing, reader, read.node, box), box}});
        }
      }
    }
  }

  /// Tells each piece where it finds a value, and returns the places that copies must fill.
  std::vector<Slot> place_read(const Part& read) {
    const int node = read.node;
    const bool is_constant = nodes_[node].is<Tensor>();
    const bool fits_home = !is_constant && holds(plan_.buffers[homes_[node]].box, read.box);
    std::vector<Slot> to_fill;
    if (fits_home) to_fill.push_back({use_home(node), read.box});
    const int constant = is_constant ? add_buffer(Home::constants, node, read.box,
                                                  row_major(work_.arithmetic, read.box.extents))
                                     : -1;
    for (std::size_t piece = 0; piece < share().crops.size(); ++piece) {
      const std::vector<Part>& reads = share().crops[piece].reads();
      const auto found = std::ranges::find(reads, node, &Part::node);
      if (found == reads.end()) continue;
      Slot slot{is_constant ? constant : use_home(node), found->box};
      if (!is_constant && !fits_home && !holds(own(node), slot.box)) {
        slot.buffer = add_buffer(Home::arena, node, slot.box, spec_for(node, slot.box.extents));
        to_fill.push_back(slot);
      }
      std::vector<Slot>& slots = sweep().pieces[piece].reads;
      slots.resize(reads.size());
      slots[found - reads.begin()] = slot;
    }
    return to_fill;
  }

  void add_reads() {
    std::vector<std::vector<Slot>> to_fill;
    std::vector<std::pair<std::size_t, Transfer>> transfers;
    for (const Part& read : share().reads) {
      for (const Transfer& transfer : ownership_.transfers_to(work_.rank, read))
        transfers.emplace_back(to_fill.size(), transfer);
      to_fill.push_back(place_read(read));
    }
    // The order in which each sender packs them.
    std::vector<std::pair<int, std::size_t>> order;
    order.reserve(transfers.size());
    for (const auto& entry : transfers) order.emplace_back(entry.second.rank, order.size());
    std::ranges::sort(order);
    for (const auto& place : order) {
      const auto& [read, transfer] = transfers[place.second];
      add_copies(share().reads[read].node, transfer, to_fill[read]);
    }
  }

  void add_copies(int node, const Transfer& transfer, const std::vector<Slot>& to_fill) {
    const bool is_local = transfer.rank == work_.rank;
    const int source = is_local
                           ? homes_[node]
                           : add_to_message(Home::incoming, transfer.rank, node, transfer.source);
    for (const Slot& slot : to_fill) {
      const Box to = overlap(transfer.target, slot.box);
      Box from = to;
      for (std::size_t axis = 0; axis < to.start.size(); ++axis)
        from.start[axis] += transfer.source.start[axis] - transfer.target.start[axis];
      if (is_empty(to) || (source == slot.buffer && from == to)) continue;
      (is_local ? sweep().local_copies : sweep().unpacks)
          .push_back({{source, from}, {slot.buffer, to}});
    }
  }

  /// A read that lies far away, as after a flip, gets a patch instead.
  [[nodiscard]] Box with_margins(int node) const {
    const Box owned = own(node);
    Box box = owned;
    for (const SweepShare& later : work_.shares) {
      for (const Part& read : later.reads) {
        if (read.node == node && !is_empty(owned) &&
            hull(owned, read.box).extents.elements() <=
                owned.extents.elements() + read.box.extents.elements()) {
          box = hull(box, read.box);
        }
      }
    }
    return box;
  }

  void add_writes(int target) {
    if (nodes_[target].is<Summary>()) return add_total(target);
    const auto* output = nodes_[target].as<OutputPort>();
    if (!output) {
      const Box box = with_margins(target);
      homes_[target] = add_buffer(Home::arena, target, box, spec_for(target, box.extents));
    }
    const Box owned = own(target);
    if (is_empty(owned)) return;
    int buffer = homes_[target];
    if (output && output->port.holds_indices) {
      const Shape likely = plan_.buffers[buffer].spec.strides;
      buffer = add_buffer(Home::arena, target, owned,
                          contiguous_like(likely, work_.arithmetic, owned.extents));
      sweep().conversions.push_back({{buffer, owned}, {homes_[target], owned}});
    }
    for (std::size_t piece = 0; piece < share().crops.size(); ++piece) {
      std::vector<Slot>& writes = sweep().pieces[piece].writes;
      writes.push_back({buffer, share().crops[piece].wanted()[writes.size()].box});
    }
  }

  void add_total(int target) {
    const int source = work_.sweeps.boxed(target);
    Shape shape = nodes_[target].shape;
    homes_[target] =
        add_buffer(Home::arena, target, all_of(shape), row_major(work_.arithmetic, shape));
    Box of_piece = all_of(shape);
    shape[0] = std::ssize(share().crops);
    const int parts = is_empty(own(source)) ? -1
                                            : add_buffer(Home::arena, target, all_of(shape),
                                                         row_major(work_.arithmetic, shape));
    sweep().totals.push_back({target, parts, homes_[target], !ownership_.is_replicated(source)});
    for (; parts >= 0 && of_piece.start[0] < shape[0]; ++of_piece.start[0])
      sweep().pieces[of_piece.start[0]].writes.push_back({parts, of_piece});
  }

  const RankWork& work_;
  const Nodes& nodes_;
  const Ownership& ownership_;
  bool channels_last_;
  std::vector<int> homes_;  ///< of each node, the buffer that has this rank's box
  std::size_t now_ = 0;     ///< the sweep
  RankPlan plan_;
};

}  // namespace

RankPlan plan_rank(const RankWork& work, const Ownership& ownership, bool channels_last) {
  return RankPlanner(work, ownership, channels_last).run();
}

std::size_t place_in_arena(std::vector<RankBuffer>& buffers) {
  std::vector<Lifetime> lives;
  for (RankBuffer& buffer : buffers) {
    if (buffer.home == RankBuffer::Home::arena)
      lives.push_back({buffer.bytes(), buffer.first_sweep, buffer.last_sweep, &buffer.offset});
  }
  return place_by_lifetime(lives);
}

}  // namespace voxfuse::detail
