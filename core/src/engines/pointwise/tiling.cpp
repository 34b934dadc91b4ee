#include "engines/pointwise/tiling.hpp"

#include <algorithm>
#include <numeric>

#include "kernel/machine.hpp"

namespace voxfuse::detail::pointwise {

std::string refusal_of(const Problem& problem) {
  constexpr int most_terms = 256;  // they are added one by one, in float
  const Geometry& geometry = problem.geometry;
  const auto keeps_voxels = [](const AxisGeometry& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.padding == 0 && axis.output == axis.input;
  };
  if (problem.type != ElementType::float32) return "it takes no float64";
  if (!std::ranges::all_of(geometry.axes, keeps_voxels) || geometry.groups > 1)
    return "it takes only kernels of one tap, with no stride, padding or groups";
  if (geometry.out_channels > Tiling::most_rows || geometry.in_channels > most_terms)
    return "it takes at most 256 input and 16 output channels";
  return {};
}

std::optional<Tiling> choose_tiling(const Problem& problem, int scratch_limit) {
  const Geometry& geometry = problem.geometry;
  const Demands& demands = problem.demands;
  const int columns_in_scratch = scratch_limit / Tiling::most_rows / int{sizeof(float)};
  const int capacity = std::min(gpu_team_size * Tiling::voxels, (columns_in_scratch - 4) / 32 * 32);
  if (demands.window.w > capacity) return std::nullopt;
  const Index3 output = geometry.output();
  const Index3 unit{demands.window.d, demands.window.h, std::lcm(demands.window.w, Tiling::voxels)};
  const std::optional<Index3> box = plain_box(
      {output.d, output.h, round_up(output.w, Tiling::voxels)}, unit, demands.whole_rows, capacity);
  if (!box) return std::nullopt;
  const Boxes boxes = make_boxes(output, {1, 1, 1}, *box, unit.d);
  const double teams = static_cast<double>(boxes.stack_count()) * geometry.samples;
  if (teams > max_extent || boxes.slice_count() > max_extent) return std::nullopt;
  const int pitch = slice_pitch(static_cast<int>(box->volume()));
  return Tiling{
      .boxes = boxes,
      .in_channels = geometry.in_channels,
      .out_channels = geometry.out_channels,
      .rows = geometry.out_channels <= Tiling::few_rows ? Tiling::few_rows : Tiling::most_rows,
      .slice_pitch = pitch,
      .teams = static_cast<int>(teams),
      .scratch_bytes = Tiling::most_rows * pitch * int{sizeof(float)}};
}

double estimate_seconds(const Tiling& tiling, const Problem& problem, const DeviceFacts& device,
                        bool on_host) {
  // In instructions. Neighbours that lie apart in memory each take a line of the first cache.
  const double per_value =
      tiling.rows + (problem.has_prologue ? 5 : 0) + (problem.input.w == 1 ? 2 : 100);
  const double per_voxel = per_value * tiling.in_channels + 150;
  const int columns = round_up(static_cast<int>(tiling.boxes.box.volume()), 32 * Tiling::voxels);
  const double per_team = per_voxel * columns * tiling.boxes.stack;
  if (on_host) return per_team * tiling.teams / 4e9;
  const double waiting = 1e-7 * tiling.in_channels;  // of one thread, for its loads
  constexpr double instructions_per_cycle = 111.4;   // of a multiprocessor
  return per_team * tiling.teams / (instructions_per_cycle * device.total_cycles_per_second()) +
         waiting;
}

std::vector<std::byte> pack(const Tiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  std::vector<double> ordered;
  for (int in = 0; in < tiling.in_channels; ++in) {
    for (int out = 0; out < tiling.rows; ++out) {
      ordered.push_back(out < tiling.out_channels ? weights[geometry.weight_index(0, out, in, {})]
                                                  : 0);
    }
  }
  std::vector<std::byte> packed;
  append_values(packed, ordered, ElementType::float32);
  return packed;
}

}  // namespace voxfuse::detail::pointwise
