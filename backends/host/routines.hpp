// The inner loops of the host engines and passes. `vector/` holds their source, which is compiled
// once for each instruction set, so this file is plain data and needs no Kokkos.
#pragma once

#include <cstdint>

#include "engines/winograd/rule.hpp"
#include "host/prefetcher.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail::host {

/// A host team's slice: some channels of a dense box of voxels, as [channel][d][h][w]. Rows are
/// padded to whole, aligned vectors, and the padding holds anything.
struct VectorSlice {
  float* values;
  float* spare;  ///< room for twice as many channels as a vector has lanes
  int pitch;     ///< from one channel to the next
  int row_pitch;
  int sample;
  int first_channel;
  int channels;
  int channel_block;
  int voxel_block;
  Index3 origin;
  Index3 extents;
};

/// Copies some channels of the input to [channel][column run][plane][row][column].
struct Staging {
  TensorRef tensor;
  std::int64_t first;  ///< the offset of the first channel
  int channels;
  const Affine<float>* prologue;  ///< of the first channel, or null
  /// The offsets of the staged planes, rows and columns; negative in zero padding.
  const std::int64_t* planes;
  const std::int64_t* rows;
  const std::int64_t* columns;
  int plane_count;
  int row_count;
  int run_count;
  int run_length;
  const int* run_starts;  ///< as coordinates of the input, which may lie outside it
  int step;               ///< from one column of a run to the next
  int input_width;
  bool pads_with_zeros;
  float* target;
  int row_pitch;
  int channel_pitch;
};

/// The direct method's longest sum from zero. Its inputs stay in the first cache, and even equal
/// terms, whose roundings add up, keep within 3e-6.
inline constexpr int direct_chain = 192;

/// sums[row][vector] = the sum over terms of weight(row, term) * inputs[starts[vector] + offset].
template <class T>
struct ProductOf {
  const T* inputs;
  const int* starts;
  int vectors;
  const int* offsets;  ///< of each term
  int terms;
  int chain;         ///< terms that are summed from zero, which bounds the rounding error
  const T* weights;  ///< as [chain][tile of rows][term][row]
  int rows;
  T* sums;
  int pitch;  ///< from one row of sums to the next
  bool adds;  ///< to what the sums hold
};
using Product = ProductOf<float>;

struct VectorPlace {
  int output;
  int input;
};

/// totals[row][term] += the sum over the vectors' lanes of outputs[row][place] * inputs[offset of
/// the term + place].
template <class T>
struct CorrelationOf {
  const T* outputs = nullptr;
  int rows = 0;
  int output_pitch = 0;
  const T* inputs = nullptr;
  const int* offsets = nullptr;
  int terms = 0;
  const VectorPlace* whole = nullptr;
  int whole_count = 0;
  const VectorPlace* masked = nullptr;
  int masked_count = 0;
  const T* masks = nullptr;  ///< a vector for each of those, with 1 in the lanes that count
  double* totals = nullptr;
  int total_pitch = 0;
};
/// After the terms of each row, as the last tile may pass them.
inline constexpr int spare_totals = 8;

/// One channel of a slice, from terms that come in runs of `taps` consecutive staged rows.
struct Sliding {
  const float* inputs;
  int row_pitch;
  int plane_pitch;
  const int* offsets;
  int terms;
  int taps;
  const float* weights;
};
inline constexpr int fewest_sliding_rows = 8;

/// Sums as [phase][channel][column], to be interleaved into a slice.
struct PhaseSums {
  const float* values;
  int pitch;
  int phase_pitch;
  Index3 phases;
  const int* row_starts;  ///< the first column of each row of cells
  int plane_rows;         ///< rows of cells in a plane
};

/// What fills a slice before its steps run, if it is not full yet.
struct Source {
  const TensorRef* tensor = nullptr;
  int parts = 1;  ///< neighbouring samples of the tensor that add up to one
  PhaseSums sums{};
};

/// Along one axis, `outputs` results from products at a few points: 0, +-1 and infinity, or 0,
/// +-inner, +-outer and infinity.
struct Filtering {
  int points;
  int outputs;
};
inline constexpr int most_points = 6;
inline constexpr int most_outputs = 4;
/// Nearly reciprocal, which keeps rounding errors least, and so short that all their products are
/// exact in float.
inline constexpr float inner_point = 0.625F;
inline constexpr float outer_point = 1.5F;

/// With six points, a value from the middle of a tile is taken off it and gets a product of its
/// own. So errors follow the input's spread and not its mean, and a constant gives a constant.
KOKKOS_FORCEINLINE_FUNCTION constexpr bool has_pivot(int points_d, int points_h) {
  return points_d == most_points || points_h == most_points;
}

/// The points are numbered with d fastest, and the pivot comes last.
KOKKOS_FORCEINLINE_FUNCTION constexpr int product_count(Filtering d, Filtering h) {
  return d.points * h.points + (has_pivot(d.points, h.points) ? 1 : 0);
}

/// From one staged channel to [point][tile plane][column].
struct InputTransform {
  Filtering d;
  Filtering h;
  const float* staged;
  int plane_offsets[most_points];
  int row_offsets[most_points];
  int staged_plane_pitch;
  int planes;
  int columns;
  float* target;
  int point_pitch;
};

/// Sums over the input channels, each laid out as one staged channel.
using StagedMass = winograd::Mass<float*>;

/// What decides whether a box may take Winograd's method.
struct Admission {
  const winograd::Rule& rule;
  const InputTransform& tile;
  int row_pitch;           ///< from one row of tiles to the next
  const int* tap_offsets;  ///< along w
  int taps;
  StagedMass mass;
};

/// From [channel][point][column] to a slice.
struct OutputTransform {
  Filtering d;
  Filtering h;
  const float* products;
  int point_pitch;
  int channel_pitch;
  const int* tile_starts;  ///< the first column of each row of tiles
};

/// Scores as [key][query], which become weights. The largest scores, the totals and the sums, as
/// [column][query], run on from the blocks of keys before.
struct ScoreBlock {
  float* scores;
  int keys;
  float* sums;
  int columns;
  int pitch;
  int vectors;
  float* largest;
  float* totals;
  float scale;
};

struct Routines {
  int lanes;
  int tile_rows;  ///< the most rows of a product that are in registers at once
  int (*tile_vectors)(int rows);
  void (*stage)(const Staging&);
  void (*multiply)(const Product&, Prefetcher&);
  /// With half as many lanes.
  void (*multiply_doubles)(const ProductOf<double>&, Prefetcher&);
  void (*correlate)(const CorrelationOf<float>&);
  void (*correlate_doubles)(const CorrelationOf<double>&);
  void (*slide)(const Sliding&, const VectorSlice&, int channel, Prefetcher&);
  void (*transform_input)(const InputTransform&);
  /// Sets the mass to that of the staged channels, each times its scale, or adds that.
  void (*weigh)(const Staging&, const float* scales, bool adds, StagedMass);
  bool (*admits)(const Admission&, Index3 extents);
  /// False if a channel's products cancel; see `winograd::most_cancellation`.
  bool (*transform_output)(const OutputTransform&, const VectorSlice&);
  void (*finish)(const Program&, const VectorSlice&, const Source&);
  void (*weigh_scores)(const ScoreBlock&);
};

/// Those of the widest instruction set that this CPU has and `VOXFUSE_SIMD` allows.
const Routines& best_routines();

/// For instruction sets that cannot convert float16.
void widen_each(const std::uint16_t* halves, float* values, int count);
void narrow_each(const float* values, std::uint16_t* halves, int count);

// NOLINTBEGIN(bugprone-dynamic-static-initializers): they are constants
extern const Routines baseline_routines;
extern const Routines avx2_routines;
extern const Routines avx512_routines;
// NOLINTEND(bugprone-dynamic-static-initializers)

/// The next of the fewest nearly equal shares of what is left, none larger than `most`.
KOKKOS_FORCEINLINE_FUNCTION int next_share(int left, int most) {
  if (left <= most) return left;
  return left % most == 0 ? most : divide_up(left, divide_up(left, most));
}

}  // namespace voxfuse::detail::host
