// The tables that tell the wgmma kernels what to stage and multiply, and their weights.
#pragma once

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "cuda/ptx/instructions.hpp"
#include "cuda/split/weights.hpp"
#include "cuda/wgmma/tiling.hpp"

namespace voxfuse::detail::cuda {

/// A job's header, which a team copies to scratch, begins with this. It goes on with a
/// `StageEntry` for each block and stage, `WarpRows` for each block and warp, `SlotEntry`s, and a
/// word for each step: the item of its first term, and 2^16 times the way to the second.
struct alignas(16) JobEntry {
  ExponentRange allowed{};
  int stages = 0;
  int split = 0;
};

struct alignas(16) StageEntry {
  int first_step = 0;            ///< among the group's weights
  std::int16_t first_word = 0;   ///< among the job's steps
  std::int16_t steps = 0;        ///< for the tensor cores
  std::int16_t whole_steps = 0;  ///< follow those, and hold the strays
  std::int8_t cover = 0;         ///< see `StagedValues::loses_bits`
  std::int8_t pair_cover = 0;
  std::int16_t chain = 0;        ///< the most steps between two moves of the sums
  std::int16_t long_chains = 0;  ///< the first ones; the others have a step less
};

/// The 16 rows of one warp.
struct alignas(16) WarpRows {
  int first_channel = 0;
  int place_number = -1;  ///< negative if the warp has no slice
  int part = 0;           ///< which slice along the channels
  std::uint8_t d = 0;
  std::uint8_t h = 0;
  std::uint8_t w = 0;
  std::uint8_t gaps = 0;  ///< the `ColumnFlag`s of columns with no voxel at this place
};

/// What can keep a column from being a voxel. The last cell along an axis may lack some places.
enum ColumnFlag : std::uint8_t { no_cell = 1, last_d = 2, last_h = 4, last_w = 8 };
inline constexpr int column_flag_bits = 4;

/// A narrow line has one for each slot, and any other line one for its first.
struct alignas(16) SlotEntry {
  int channel = -1;  ///< negative if unused
  int plane = 0;     ///< the offset along d
  int source = 0;
};

/// Which channel of eight the lanes `4 * quad` to `4 * quad + 3` hold. Even channels come first,
/// so that a half-warp's stores to scratch fall in different banks.
KOKKOS_FORCEINLINE_FUNCTION constexpr int channel_of_quad(int quad) {
  return (quad & 3) * 2 + quad / 4;
}

/// The weights of a whole step keep the upper and lower halves of their bits as hi and lo.
struct WgmmaTables {
  KOKKOS_FORCEINLINE_FUNCTION static constexpr int step_fragments(bool rounds) {
    return (rounds ? 1 : 2) * gpu_team_size;
  }
  /// The hi of a weight that is no tap. It is -0, which no tap is: unlike a weight of zero, it
  /// must not meet NaN.
  static constexpr std::uint32_t absent = 0x8000;

  const uint4* zeros;
  const uint4* headers;  ///< [job]
  /// [group][step][hi, lo][thread]. For a kernel that rounds, all lo follow all hi.
  const Fragment* fragments;
  std::int64_t hi_to_lo;
  const float* inverse_scales;

  int group_steps;
};

class WgmmaPacker {
 public:
  WgmmaPacker(const Geometry& geometry, const WgmmaTiling& tiling);

  [[nodiscard]] std::vector<std::byte> pack(std::span<const double> weights);
  [[nodiscard]] WgmmaTables tables_at(const std::byte* packed) const;

 private:
  using StepFloats = std::array<std::array<float, block_rows>, 2 * line_slots>;

  struct BlockRows {
    std::array<std::int64_t, block_rows> first_weights{};  ///< negative if a row has no channel
    std::array<float, block_rows> scales{};
  };

  struct Term {
    int line;  ///< in `lines_`; negative if the term only fills a step
    LineTap tap;
  };
  struct Step {
    int block;  ///< in `blocks_`
    Term terms[2];
  };

  struct Job {
    JobEntry entry{};
    std::vector<StageEntry> stages{};
    std::vector<WarpRows> warps{};
    std::vector<SlotEntry> slots{};
    std::vector<std::uint32_t> words{};
  };

  void add_job(int first_block, int first_line, int line_count, int split);
  void share_weights(Job& job, std::size_t first_step);
  template <class Body>
  void for_each_tap(const Step& step, const Body& body) const;
  void add_slots(Job& job, const InputLine& line) const;
  void add_warps(Job& job, const RowBlock& block) const;
  void add_stage(Job& job, int block, int first_line, int line_count);
  [[nodiscard]] std::vector<bool> find_whole_steps(std::span<const double> weights,
                                                   const SplitWeights& split) const;
  [[nodiscard]] int span_of(const Job& job, int stage, const SplitWeights& split) const;
  [[nodiscard]] std::int8_t cover_of(int span) const;
  [[nodiscard]] Job with_weights(Job job, const SplitWeights& split,
                                 const std::vector<bool>& is_whole, std::vector<int>& order) const;
  void join_chains(Job& job, const Fragment* fragments) const;
  [[nodiscard]] std::size_t weights_start() const;
  [[nodiscard]] BlockRows rows_of(const RowBlock& block, int group,
                                  std::span<const float> inverse_scales) const;
  void gather(std::span<const double> weights, const BlockRows& rows, const Step& step,
              StepFloats& floats) const;
  static void write_fragments(const StepFloats& floats, const BlockRows& rows, bool splits,
                              Fragment* fragments, std::int64_t hi_to_lo);

  Geometry geometry_;
  WgmmaTiling tiling_;
  Cells cells_;
  std::vector<RowBlock> blocks_;
  std::vector<InputLine> lines_;
  std::vector<Step> steps_;
  std::vector<Job> jobs_;
  std::int64_t hi_to_lo_ = 0;
  std::map<std::vector<std::int64_t>, std::size_t> first_steps_;  ///< of jobs, by their taps
};

}  // namespace voxfuse::detail::cuda
