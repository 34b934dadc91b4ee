// What one rank keeps, copies, sends and computes when the ranks hold a whole volume in memory.
//
// A stored value has margins for its halos. An input is read where the caller has it, and a crop
// that needs more gets a patch, into which its own and its neighbours' voxels are copied.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>
#include <voxfuse/detail/distributed_base.hpp>

#include "distributed/shell.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {

/// Memory that holds a box of one value.
struct RankBuffer {
  enum class Home { arena, constants, outgoing, incoming, input, output };

  Home home = Home::arena;
  int node = -1;
  Box box{};
  TensorSpec spec{};  ///< of an output, the likely one
  std::size_t first_sweep = 0;
  std::size_t last_sweep = 0;
  std::size_t offset = 0;        ///< in bytes, within its home
  std::optional<int> lies_in{};  ///< of a value that is kept in an output, that buffer

  [[nodiscard]] std::size_t bytes() const { return dense_bytes(spec.shape, spec.type); }
};

struct RankSweep {
  struct Slot {
    int buffer;
    Box box;
  };
  struct Copy {
    Slot source;
    Slot target;
  };
  /// A part of the outgoing or the incoming memory.
  struct Message {
    int rank;
    std::size_t offset;
    std::size_t bytes;
  };
  /// One for each crop of the sweep's share.
  struct Piece {
    std::vector<Slot> reads{};
    std::vector<Slot> writes{};
  };
  struct Total {
    int node;
    int parts;  ///< a buffer with the summary of each piece, or -1 if there are no pieces
    int total;
    bool joins_ranks;
  };

  std::vector<Copy> packs{};
  std::vector<Message> sends{};
  std::vector<Message> receives{};
  std::vector<Copy> local_copies{};
  std::vector<Copy> unpacks{};
  std::vector<Piece> pieces{};
  bool first_is_local = false;
  std::vector<Copy> conversions{};  ///< of indices, since their View may hold integers
  std::vector<Total> totals{};
  int workspace = -1;  ///< a buffer that the pieces share, which is sized once they are scheduled
};

inline std::size_t bytes_in(const std::vector<RankSweep::Message>& messages) {
  return messages.empty() ? 0 : messages.back().offset + messages.back().bytes;
}

struct RankPlan {
  /// The graph's inputs come first, and then its outputs.
  std::vector<RankBuffer> buffers{};
  std::vector<RankSweep> sweeps{};

  [[nodiscard]] TensorSpec spec_of(const RankSweep::Slot& slot) const {
    const TensorSpec& whole = buffers[slot.buffer].spec;
    return {whole.type, slot.box.extents, whole.strides};
  }
};

/// What a plan is made from.
struct RankWork {
  Sweeps sweeps{};
  int rank = 0;
  std::vector<SweepShare> shares{};                     ///< of this rank, for each sweep
  std::vector<std::vector<std::vector<Part>>> reads{};  ///< for each sweep, those of each rank
  std::vector<TensorSpec> inputs{};                     ///< of this rank's Views
  ElementType arithmetic = ElementType::float32;
  ElementType inner = ElementType::float32;
  mpi::OutputLayout output_layout = mpi::OutputLayout::any;
};

RankPlan plan_rank(const RankWork& work, const Ownership& ownership, bool channels_last);

/// Gives the arena's buffers their offsets, and returns its size. Those that live in different
/// sweeps share memory.
std::size_t place_in_arena(std::vector<RankBuffer>& buffers);

}  // namespace voxfuse::detail
