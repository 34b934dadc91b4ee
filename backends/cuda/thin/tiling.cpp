#include "cuda/thin/tiling.hpp"

#include <algorithm>
#include <vector>

namespace voxfuse::detail::cuda {
namespace {

constexpr Index3 pool_window{2, 2, 2};

/// The cycles that one team takes of a warp scheduler. The factors are from profiles on an H200.
double team_cycles(const ThinTiling& tiling) {
  const int columns = divide_up(tiling.box.h * tiling.box.w, ThinTiling::column_voxels);
  const int planes = round_up(tiling.box.d + ThinTiling::kernel_planes - 1, tiling.rounds ? 4 : 2);
  const double per_plane = tiling.rounds ? 70 + 20.0 * tiling.eights : 70 + 52.0 * tiling.eights;
  const double staging = 700 + 520.0 * divide_up(tiling.entries, gpu_team_size);
  return staging + 200.0 * tiling.blocks +
         divide_up(columns * tiling.blocks, team_warps) * (150 + planes * per_plane);
}

double estimated_seconds(const ThinTiling& tiling, const Gpu& gpu) {
  const double waves = 1.0 * tiling.teams / gpu.multiprocessors;
  // The last teams run alone, at about half the rate.
  return (waves + 1) * team_cycles(tiling) / Gpu::cycles_per_second;
}

/// Equal parts of `extent` in whole units, for each count of parts that gives another size.
std::vector<int> part_sizes(int extent, int unit, int most) {
  std::vector<int> sizes;
  for (int size = std::min(round_up(extent, unit), most / unit * unit); size > 0;) {
    sizes.push_back(size);
    const int even = round_up(divide_up(extent, divide_up(extent, size)), unit);
    size = even < size ? even : size - unit;
  }
  return sizes;
}

}  // namespace

bool ThinTiling::has_whole_quads(std::int64_t row_stride) const {
  if (box.w % 4 == 0 && output.w % 4 == 0 && row_stride % 4 == 0) return true;
  return box.w == output.w && row_stride == output.w && output.h % 2 == 0 && box.h % 2 == 0;
}

std::string thin_refusal(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const Demands& demands = problem.demands;
  const auto& [d, h, w] = geometry.axes;
  if (problem.type != ElementType::float32) return "it takes no float64";
  if (geometry.along(&AxisGeometry::stride) != Index3{1, 1, 1}) return "it takes no stride";
  if (d.kernel != ThinTiling::kernel_planes || d.dilation != 1) {
    return "it takes only kernels of 3 neighbouring planes";
  }
  if (1.0 * geometry.in_channels * h.kernel * w.kernel > ThinTiling::max_terms) {
    return "an input plane has too many terms";
  }
  if (demands.whole_channels || demands.whole_rows ||
      (demands.pools() && demands.window != pool_window)) {
    return "it has no lines, and no pools but 2 x 2 x 2";
  }
  if (problem.input.d > INT32_MAX / 4) return "the input's planes lie too far apart";
  return {};
}

std::optional<ThinTiling> choose_thin_tiling(const Problem& problem, const Gpu& gpu) {
  const Geometry& geometry = problem.geometry;
  const Index3 output = geometry.output();
  const Phase taps = phases_of(geometry).front();
  const Index3 first = taps.front().offset;
  const Index3 last = taps.back().offset;
  const int plane_entries = ThinTiling::max_entries / geometry.in_channels;
  const int halo_h = last.h - first.h;
  const int halo_w = last.w - first.w;
  ThinTiling tiling{.output = output,
                    .first_tap = first,
                    .groups = Divider(geometry.groups),
                    .in_channels = geometry.in_channels,
                    .out_channels = geometry.out_channels,
                    .blocks = divide_up(geometry.out_channels, ThinTiling::block_channels),
                    .terms = geometry.in_channels * geometry.kernel().h * geometry.kernel().w,
                    .rounds = problem.may_round};
  tiling.eights = *std::ranges::lower_bound(ThinTiling::kernel_eights, divide_up(tiling.terms, 8));

  std::optional<ThinTiling> best;
  double best_seconds = 0;
  const bool pools = problem.demands.pools();
  const int unit = pools ? 2 : 1;
  constexpr int deepest = ThinTiling::tile_planes - (ThinTiling::kernel_planes - 1);
  for (const int width : part_sizes(output.w, 2, plane_entries - halo_w)) {
    for (const int height : part_sizes(output.h, unit, plane_entries / (width + halo_w) - halo_h)) {
      for (const int depth : part_sizes(output.d, 2, deepest)) {
        tiling.box = {depth, height, width};
        const Index3 counts = cells_of(output, tiling.box);
        const auto boxes = static_cast<double>(counts.volume());
        const double teams = boxes * geometry.samples * geometry.groups;
        if (std::max(teams, boxes * team_warps) > max_extent) continue;
        tiling.teams = static_cast<int>(teams);
        tiling.entries = geometry.in_channels * (height + halo_h) * (width + halo_w);
        tiling.seconds = estimated_seconds(tiling, gpu);
        // Short rows fetch and write parts of cache lines.
        const double cuts = counts.w > 1 ? (width % 8 == 0 ? 2.0 : 6.0) / width : 0;
        const bool stores_quads = pools || tiling.has_whole_quads(output.w);
        const double seconds = tiling.seconds * (1 + cuts + (stores_quads ? 0 : 0.5));
        if (best && seconds >= best_seconds) continue;
        best_seconds = seconds;
        tiling.boxes = RowMajor(counts);
        tiling.box_count = Divider(static_cast<int>(boxes));
        tiling.row_pairs = Divider(width / 2);
        tiling.tile = RowMajor({1, height + halo_h, width + halo_w});
        best = tiling;
      }
    }
  }
  return best;
}

}  // namespace voxfuse::detail::cuda
