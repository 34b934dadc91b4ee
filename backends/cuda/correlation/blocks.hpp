// How teams share a weight's gradient on tensor cores, and where they stage its two factors.
#pragma once

#include <array>

#include "cuda/gpu.hpp"
#include "engines/correlator.hpp"

namespace voxfuse::detail::cuda {

/// Along one axis, a box's values lie in runs, so that at any stride each tap finds those of
/// neighbouring voxels side by side. A run serves one phase of the stride, or else one tap.
struct StagedRuns {
  Divider stride;
  int dilation;
  int padding;
  bool by_phase;
  Divider length;
  int cells;

  /// In the tensor, for a box that starts at this output.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int position_of(int cell, int origin) const {
    const auto [run, along] = length(cell);
    return (origin + along) * stride.divisor() + (by_phase ? run : run * dilation) - padding;
  }

  /// For the box's first voxel.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int cell_of(int tap) const {
    if (!by_phase) return tap * length.divisor();
    const auto [shift, phase] = stride(tap * dilation);
    return phase * length.divisor() + shift;
  }
};

/// An entry of scratch is an octet: eight channels of one cell, in two bytes each.
struct StagedFactor {
  StagedRuns d;
  StagedRuns h;
  StagedRuns w;
  RowMajor numbering;
  int cells;
  int pitch;  ///< from one octet to the next; past the cells, entries are zero
  int octets;
  int first;  ///< its entry

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int number_of(Index3 cell) const {
    return (cell.d * h.cells + cell.h) * w.cells + cell.w;
  }

  /// Of a cell within its channel; negative in zero padding, and past the last cell.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset_of(const Loader& loader, int number,
                                                                   Index3 origin) const {
    if (number >= cells) return in_zero_padding;
    const Index3 cell = numbering.cell(number);
    return loader.offset({d.position_of(cell.d, origin.d), h.position_of(cell.h, origin.h),
                          w.position_of(cell.w, origin.w)});
  }
};

/// Whether both factors are stored in one two-byte type, which tensor cores take as it is.
inline bool are_halves(const CorrelationProblem& problem) {
  return problem.outputs == problem.inputs && size_of(problem.inputs) == 2;
}

/// What one team sums.
struct CorrelationShare {
  int first_tap;
  int first_input;  ///< among the channels of all groups
  int first_output;
  int input_count;
  int output_count;
  int part;
};

/// A tile is the sums of a team's output channels with one octet of inputs at one tap. Narrow
/// groups are bundled as if they were one, and the sums that cross them are dropped.
///
/// With banks, each input plane meets that many output planes at once. So one tap stands for as
/// many neighbours along d, and the boxes cover the input's planes.
struct CorrelationBlocks {
  static constexpr int most_terms = 192;  ///< of a sum in float
  static constexpr int octet = 8;
  static constexpr int entry_bytes = 16;

  int piece_entries;
  StagedFactor outputs;
  StagedFactor inputs;
  Index3 voxels;  ///< that the boxes cover
  Index3 box;
  RowMajor boxes;
  Divider sample_boxes;
  int box_count;  ///< of all samples

  int groups;
  int bundled;           ///< groups
  Divider out_channels;  ///< of a group
  Divider in_channels;
  Divider banks;
  RowMajor kernel;
  Divider plane_taps;
  int taps;
  int weight_taps;  ///< of all banks
  Divider team_taps;
  Divider tap_blocks;
  Divider octet_blocks;
  Divider row_blocks;
  Divider bundles;
  int parts;
  int teams;
  int scratch_bytes;
  double cycles;  ///< an estimate

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int tile_count() const {
    return inputs.octets * team_taps.divisor();
  }

  /// Of the totals, as they pass through scratch in the weight's order.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int columns() const {
    return tile_count() * octet * banks.divisor();
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION CorrelationShare share_of(int team) const {
    const int tap = tap_blocks.peel(team) * team_taps.divisor();
    const int input = octet_blocks.peel(team) * inputs.octets * octet;
    const int output = row_blocks.peel(team) * outputs.octets * octet;
    const int group = bundles.peel(team) * bundled;
    const int own_groups = lesser(groups - group, bundled);
    const int ins = in_channels.divisor();
    const int outs = out_channels.divisor();
    return {tap,
            group * ins + input,
            group * outs + output,
            lesser(own_groups * ins - input, inputs.octets * octet),
            lesser(own_groups * outs - output, outputs.octets * octet),
            team};
  }

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Index3 origin_of(int box_in_sample) const {
    const Index3 index = boxes.cell(box_in_sample);
    return {index.d * box.d, index.h * box.h, index.w * box.w};
  }

  /// In bytes, from a voxel's cell in the first octet. A tile past the last reads a valid place.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int tile_offset(const CorrelationShare& share,
                                                            int tile) const {
    const auto [own_octet, nth] = team_taps(lesser(tile, tile_count() - 1));
    const Index3 tap = kernel.cell(lesser(share.first_tap + nth, taps - 1));
    const int cell = inputs.number_of(
        {inputs.d.cell_of(tap.d), inputs.h.cell_of(tap.h), inputs.w.cell_of(tap.w)});
    return (own_octet * inputs.pitch + cell) * entry_bytes;
  }

  /// `table` is [output channel][input channel][bank][tap], with one more entry in each row.
  KOKKOS_FORCEINLINE_FUNCTION void add_to_part(const CorrelationShare& share, const float* table,
                                               int rank, int threads, bool is_first,
                                               float* sums) const {
    const int ins = in_channels.divisor();
    const int outs = out_channels.divisor();
    const std::int64_t first_row = stride_times(share.part, groups) * outs + share.first_output;
    VOXFUSE_KEEP_LOOP
    for (int column = rank; column < columns(); column += threads) {
      int channel = column;
      const auto [plane, in_plane] = plane_taps(share.first_tap + team_taps.peel(channel));
      const int tap =
          (plane * banks.divisor() + banks.peel(channel)) * plane_taps.divisor() + in_plane;
      if (channel >= share.input_count || tap >= weight_taps) continue;
      const auto [group, input] = in_channels(share.first_input + channel);
      const int skipped = group * outs - share.first_output;  // the rows of earlier groups
      for (int row = greater(skipped, 0); row < lesser(skipped + outs, share.output_count); ++row) {
        float& sum = sums[((first_row + row) * ins + input) * weight_taps + tap];
        sum = table[row * (columns() + 1) + column] + (is_first ? 0 : sum);
      }
    }
  }
};

/// Chooses the blocks in three stages, each of which fills in more of them.
class CorrelationBlocker {
 public:
  /// Whether the arithmetic is float, and a last box's positions fit an int.
  static bool takes(const CorrelationProblem& problem);

  /// Banks need no stride or dilation along d.
  CorrelationBlocker(const Geometry& geometry, int banks, int most_tiles);

  [[nodiscard]] Index3 voxels() const { return blocks_.voxels; }
  [[nodiscard]] int most_octets() const { return most_octets_; }
  [[nodiscard]] CorrelationBlocks with_channels(int output_octets, int input_octets) const;
  /// Sets all but the pitches. False if the cells or the boxes are far too many.
  bool set_box(CorrelationBlocks& blocks, Index3 box) const;
  /// About so many teams, with at most so many boxes each. False if they are too many.
  static bool set_parts(CorrelationBlocks& blocks, std::int64_t teams, int most_boxes);

 private:
  std::array<AxisGeometry, 3> input_axes_;
  std::array<AxisGeometry, 3> output_axes_{};
  CorrelationBlocks blocks_{};
  int samples_;
  int most_octets_;
};

}  // namespace voxfuse::detail::cuda
