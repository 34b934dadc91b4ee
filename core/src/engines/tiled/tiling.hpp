// How the two tiled engines cut a layer among teams and threads, and lay out their scratch.
#pragma once

#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "engines/engine.hpp"
#include "engines/tiled/filter.hpp"
#include "engines/tiled/patterns.hpp"

namespace voxfuse::detail::tiled {

enum class Method { direct, winograd };

/// Two sets of 64 sums leave a Hopper multiprocessor registers for three teams.
inline constexpr int teams_per_core = 3;
/// Rows of the input that one thread stages at a time. They are the rows of one filter.
inline constexpr int bundle_rows = filter_points;
/// Sums start from zero after so many products. Winograd's method magnifies their rounding
/// errors 4.5 times.
constexpr int longest_chain(Method method) { return method == Method::winograd ? 64 : 256; }

/// Taps along d and h that run over the same staged tiles: one phase, or for Winograd's method
/// first the transformed kernel and then each plain row of it.
struct TapGroup {
  std::vector<Tap> taps;
  Index3 first{};  ///< the least offsets, where the tile begins
  bool transforms = false;
};

/// What holds for every tiling of a layer.
struct Layer {
  Geometry geometry;
  Method method;
  int pattern = 0;
  int first_column = 0;  ///< of the input, for the first voxel of a row
  Index3 output_step{};  ///< 1 along w, as a strip holds both phases
  Index3 span{1, 1, 1};  ///< of the widest tap group
  int most_taps = 0;
  std::vector<TapGroup> tap_groups{};
};

/// Where each part of the scratch begins, in floats. The slice later takes the place of them all.
struct Places {
  int weights = 0;
  int rows = 0;
  int columns = 0;
  int terms = 0;
  int balances = 0;  ///< beyond the slice; see `Cancellation`
};

struct Tiling {
  Boxes boxes{};
  RowMajor phases{};
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  int block_channels = 0;
  Divider blocks_per_group{};
  Divider block_teams{};  ///< that share the channel blocks of a box, each taking every so many
  Divider groups{};
  Divider split_k{};  ///< teams that share each sum

  int points = 1;       ///< threads that share a strip's channels
  int strip_rows = 1;   ///< outputs along h that they yield
  int strip_count = 0;  ///< in a box
  RowMajor strips{};
  Divider channel_groups{};  ///< in a block
  Divider strip_pairs{};
  Gains gains{};
  float magnification = 0;  ///< the most by which a channel's products may outweigh its outputs

  int pattern = 0;
  int taps = 0;  ///< along w
  int first_column = 0;
  /// The last that an output reads. A filter that reaches further repeats it, so as to see no step.
  int last_row = INT_MAX;
  Index3 input_step{};  ///< for a cell along d and h, and for a strip along w
  int stage_channels = 0;
  int chain_terms = 0;   ///< that are summed from zero
  int channel_rows = 0;  ///< staged rows of one channel, in all its planes
  RowMajor tile_rows{};  ///< gives a staged row's channel, plane and row
  Divider tile_columns{};
  int row_pitch = 0;
  int bundle_pitch = 0;
  Index3 strip_pitch{};  ///< from one strip's inputs to its neighbours'

  Places places{};
  int scratch_bytes = 0;
  int teams = 0;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int point_threads() const {
    return 2 * strip_pairs.divisor() * channel_groups.divisor();
  }
  /// Where a staged row begins.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int row_start(int row) const {
    return row / bundle_rows * bundle_pitch + row % bundle_rows * row_pitch;
  }
};

/// Why the method cannot take the problem with any tile; empty if it may.
std::string refusal_of(const Problem& problem, Method method);

Layer layer_of(const Geometry& geometry, Method method);

/// All that meet the problem's demands and fit the scratch.
std::vector<Tiling> tilings_of(const Problem& problem, const Layer& layer,
                               const DeviceFacts& device);

inline constexpr const char* no_tiling =
    "no such tile, with its halo, fits team scratch in few enough stages and teams";

/// An estimate for one pass.
double seconds_of(const Layer& layer, const Tiling& tiling, const DeviceFacts& device);

Tiling fastest_of(const std::vector<Tiling>& tilings, const Layer& layer,
                  const DeviceFacts& device);

}  // namespace voxfuse::detail::tiled
