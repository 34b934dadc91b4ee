#include "engines/stencil/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernel/machine.hpp"

namespace voxfuse::detail::stencil {
namespace {

/// Each stage's sum joins the others in float, so they must not be too many.
constexpr int max_stages = 256;

/// Of one team, for one box.
double count_instructions(const Tiling& tiling) {
  constexpr int channels = Tiling::block_channels;
  const double loading = round_up(tiling.positions, gpu_team_size) * (50 + 5.0 * channels);
  const double per_patch = Tiling::patch * Tiling::patch * tiling.size * tiling.size + 90;
  const double sliding =
      round_up(channels * tiling.patch_count.divisor(), gpu_team_size) * per_patch;
  const double finishing = 200.0 * (static_cast<double>(tiling.boxes.box.volume()) + gpu_team_size);
  const double planes = 1 + (tiling.size - 1.0) / tiling.boxes.stack;
  if (tiling.marches) return planes * (loading + tiling.size * 0.85 * sliding) + finishing;
  return tiling.stages * (loading + sliding) + finishing;
}

Tiling with_box(Tiling tiling, const DeviceFacts& device, const Problem& problem, Index3 box) {
  const int halo = tiling.size - 1;
  const Index3 output = problem.geometry.output();
  int stack = 1;
  if (tiling.marches) {
    // Each stack stages some planes twice, so they are as long as leaves enough teams. A CPU
    // takes as many as a large GPU.
    const double enough_teams = device.is_cpu ? 1500 : 11.4 * device.multiprocessors;
    const double columns = static_cast<double>(cells_of({1, output.h, output.w}, box).volume()) *
                           std::max(problem.geometry.samples, 1) * tiling.blocks.divisor();
    stack = std::max(divide_up(output.d, static_cast<int>(std::ceil(enough_teams / columns))),
                     2 * halo);
  }
  tiling.boxes = make_boxes(output, {1, 1, 1}, box, problem.demands.window.d, stack);
  const Index3 patches{1, box.h / Tiling::patch, box.w / Tiling::patch};
  tiling.patches = RowMajor(patches);
  tiling.patch_count = Divider(patches.h * patches.w);
  tiling.tile_pitch = Divider(box.w + round_up(halo, 4));
  tiling.positions = (box.h + halo) * tiling.tile_pitch.divisor();
  tiling.slice_pitch = slice_pitch(box.h * box.w);
  const int weights = tiling.marches ? tiling.size * round_up(tiling.size * tiling.size, 4) : 0;
  tiling.scratch_bytes =
      Tiling::block_channels * (tiling.slice_pitch + tiling.positions + weights) * 4;
  return tiling;
}

}  // namespace

std::string refusal_of(const Problem& problem) {
  const Geometry& geometry = problem.geometry;
  const auto& [d, h, w] = geometry.axes;
  if (problem.type != ElementType::float32) return "it takes no float64";
  if (h.kernel != w.kernel || (h.kernel != 3 && h.kernel != 5 && h.kernel != 7)) {
    return "it takes kernels of 3 x 3, 5 x 5 or 7 x 7 along h and w only";
  }
  if (h.stride != 1 || w.stride != 1 || h.dilation != 1 || w.dilation != 1 ||
      geometry.output_step().d != 1) {
    return "it takes no stride or dilation along h and w, and no phases";
  }
  if (std::int64_t{d.kernel} * geometry.in_channels > max_stages) {
    return "its groups have too many input channels";
  }
  return {};
}

std::optional<Tiling> choose_tiling(const Problem& problem, const DeviceFacts& device) {
  const Geometry& geometry = problem.geometry;
  const Demands& demands = problem.demands;
  const int channels = geometry.groups * geometry.out_channels;
  if (demands.whole_channels && channels > Tiling::block_channels) return std::nullopt;
  Tiling common{.size = geometry.kernel().w,
                .channels = channels,
                .in_channels = Divider(geometry.in_channels),
                .out_channels = Divider(geometry.out_channels),
                .blocks = Divider(divide_up(channels, Tiling::block_channels)),
                .stages = geometry.kernel().d * geometry.in_channels,
                .first_tap = phases_of(geometry).front().front().offset,
                .plane_step = geometry.input_step().d,
                .dilation = geometry.axes[0].dilation};
  const Index3 output = geometry.output();
  const Index3 plane{1, round_up(output.h, Tiling::patch), round_up(output.w, Tiling::patch)};
  constexpr int most_columns = 512;
  if (demands.window.h > most_columns || demands.window.w > most_columns) return std::nullopt;
  const Index3 unit{1, std::lcm(demands.window.h, Tiling::patch),
                    std::lcm(demands.window.w, Tiling::patch)};

  std::optional<Tiling> best;
  // Seven planes of sums would not fit the registers.
  const bool may_march = geometry.in_channels == 1 && geometry.kernel().d == common.size &&
                         common.size < 7 && common.plane_step == 1 && common.dilation == 1;
  constexpr int marching_columns =
      Tiling::marching_patches * Tiling::patch * Tiling::patch / Tiling::block_channels;
  for (int capacity = 64; capacity <= most_columns; capacity += 64) {
    common.marches = may_march && capacity == marching_columns;
    if (!problem.admits(format_of(common))) continue;
    for (const Index3 box : box_choices(plane, unit, demands.whole_rows, capacity)) {
      Tiling tiling = with_box(common, device, problem, box);
      const double copies = 1.0 * geometry.samples * tiling.blocks.divisor();
      const double teams = copies * static_cast<double>(tiling.boxes.stack_count());
      if (tiling.scratch_bytes > device.scratch_bytes || teams > max_extent ||
          tiling.boxes.slice_count() > max_extent) {
        continue;
      }
      tiling.teams = static_cast<int>(teams);
      tiling.instructions = std::max(copies, 1.0) *
                            static_cast<double>(tiling.boxes.slice_count()) *
                            count_instructions(tiling);
      if (!best || tiling.instructions < best->instructions) best = tiling;
    }
  }
  return best;
}

std::vector<std::byte> pack(const Tiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  Phase taps = phases_of(geometry).front();
  if (tiling.marches)
    std::ranges::stable_sort(taps, {}, [](const Tap& tap) { return tap.offset.h; });
  const auto plane_taps = static_cast<std::size_t>(geometry.kernel().h) * geometry.kernel().w;
  std::vector<double> ordered;
  for (int channel = 0; channel < geometry.groups * geometry.out_channels; ++channel) {
    for (std::size_t first = 0; first < taps.size(); first += plane_taps) {
      for (int in = 0; in < geometry.in_channels; ++in) {
        for (const Tap& tap : std::span(taps).subspan(first, plane_taps)) {
          ordered.push_back(weights[geometry.weight_index(channel / geometry.out_channels,
                                                          channel % geometry.out_channels, in,
                                                          tap.kernel_index)]);
        }
        ordered.resize(round_up(ordered.size(), 4));
      }
    }
  }
  std::vector<std::byte> packed;
  append_values(packed, ordered, ElementType::float32);
  return packed;
}

}  // namespace voxfuse::detail::stencil
