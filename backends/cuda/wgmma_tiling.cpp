#include "cuda/wgmma_tiling.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/instructions.hpp"
#include "cuda/split_weights.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {
namespace {

using Tiling = WgmmaTiling;

constexpr int wgmma_slice_bytes = Tiling::rows * slice_pitch(Tiling::columns) * 4;

/// Two teams share a multiprocessor: one loads or adds while the other has the tensor cores.
double estimate_seconds(const Tiling& tiling, const Gpu& gpu) {
  const double tap_cycles = (tiling.rounds ? 1 : 3) * Tiling::columns / 2.0;
  const double stages = 1.0 * tiling.input_planes * tiling.channel_stages;
  const double multiplying = stages * tiling.plane_taps * tap_cycles;
  const double the_rest = 4000 + 1000 * tiling.planes +
                          stages * (1200 + 350 * divide_up(tiling.positions, gpu_team_size) +
                                    (tiling.rounds ? 450 : 900) * tiling.groups);
  const double two_teams = std::max(2.3 * multiplying, 1.2 * (multiplying + the_rest));
  return divide_up(tiling.teams, 2 * gpu.multiprocessors) * two_teams * tiling.stack /
         tiling.planes / Gpu::cycles_per_second;
}

/// `weight_at(row, in channel)` gives the step's weights.
template <class WeightAt>
void append_step(std::vector<Fragment>& fragments, std::vector<float>& floats,
                 const WeightAt& weight_at) {
  SplitWeight step[Tiling::stage_channels][Tiling::rows];
  for (int in = 0; in < Tiling::stage_channels; ++in) {
    for (int row = 0; row < Tiling::rows; ++row) {
      step[in][row] = weight_at(row, in);
      floats.push_back(step[in][row].whole);
    }
  }
  for (const auto part : {&SplitWeight::hi, &SplitWeight::lo}) {
    for (int thread = 0; thread < gpu_team_size; ++thread) {
      const int lane = thread % warp_size;
      Fragment& fragment = fragments.emplace_back();
      for (int i = 0; i < 4; ++i) {
        const int out = thread / warp_size * 16 + channel_of_row(lane / 4 + i % 2 * 8);
        const int in = lane % 4 * 2 + i / 2 * 8;
        fragment.pairs[i] = step[in][out].*part | step[in + 1][out].*part << 16U;
      }
    }
  }
}

/// Nothing if it takes too many teams.
std::optional<Tiling> tiling_for(const Problem& problem, const Strips& strips, int planes) {
  const Geometry& geometry = problem.geometry;
  const Index3 kernel = strips.kernel;
  const int stack = std::lcm(problem.demands.window.d, planes);
  Tiling tiling{.strips = strips,
                .rounds = problem.may_round,
                .in_channels = geometry.in_channels,
                .out_channels = geometry.out_channels,
                .planes = planes,
                .block_channels = Tiling::rows / planes,
                .input_planes = kernel.d + planes - 1,
                .channel_stages = divide_up(geometry.in_channels, Tiling::stage_channels),
                .plane_taps = kernel.h * kernel.w,
                .positions = Tiling::columns + strips.halo,
                .blocks = Divider(divide_up(geometry.out_channels, Tiling::rows / planes)),
                .stack = stack,
                .stacks = Divider(divide_up(strips.output.d, stack))};
  for (int tap = 0; tap < tiling.plane_taps; ++tap) {
    const int row = tap / kernel.w * strips.dilation.h;
    const int column = tap % kernel.w * strips.dilation.w;
    tiling.shifts[tap] = static_cast<std::uint16_t>(row * strips.grid.pitch.divisor() + column);
  }
  tiling.groups = divide_up(tiling.plane_taps, Tiling::max_group_taps);
  tiling.group_taps = tiling.plane_taps / tiling.groups;
  tiling.long_groups = tiling.plane_taps % tiling.groups;
  const double teams = 1.0 * geometry.samples * tiling.stacks.divisor() * strips.runs_in_plane() *
                       tiling.blocks.divisor();
  if (teams > max_extent) return std::nullopt;
  tiling.teams = static_cast<int>(teams);
  tiling.scratch_bytes =
      Tiling::header_bytes + std::max(wgmma_slice_bytes, tiling.positions * Tiling::position_bytes);
  return tiling;
}

}  // namespace

std::optional<WgmmaTiling> choose_wgmma_tiling(const Problem& problem, const Gpu& gpu) {
  const Geometry& geometry = problem.geometry;
  const int tile_bytes = gpu.scratch_bytes - Tiling::header_bytes;
  if (std::int64_t{geometry.kernel().h} * geometry.kernel().w > Tiling::max_plane_taps ||
      wgmma_slice_bytes > tile_bytes) {
    return std::nullopt;
  }
  const int max_positions =
      std::min(Tiling::max_slots * gpu_team_size, tile_bytes / Tiling::position_bytes);
  std::optional<Tiling> best;
  for (const Strips& strips :
       strip_choices(problem, Tiling::columns, max_positions - Tiling::columns)) {
    for (const int planes : {1, 2, 4}) {
      if (planes > 1 && strips.dilation.d > 1) break;
      std::optional<Tiling> tiling = tiling_for(problem, strips, planes);
      if (!tiling || (problem.demands.whole_channels && tiling->blocks.divisor() > 1)) continue;
      tiling->seconds = estimate_seconds(*tiling, gpu);
      if (!best || tiling->seconds < best->seconds) best = tiling;
    }
  }
  return best;
}

std::vector<std::byte> pack(const WgmmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const Phase taps = phases_of(geometry).front();
  std::vector<Fragment> fragments;
  std::vector<float> floats;
  for (int out = 0; out < geometry.out_channels; out += tiling.block_channels) {
    for (int plane = 0; plane < tiling.input_planes; ++plane) {
      for (int first_in = 0; first_in < geometry.in_channels; first_in += Tiling::stage_channels) {
        for (int tap = 0; tap < tiling.plane_taps; ++tap) {
          append_step(fragments, floats, [&](int row, int in) {
            const int kernel_plane = plane - row / tiling.block_channels;
            if (kernel_plane < 0 || kernel_plane >= geometry.kernel().d) return SplitWeight{};
            return split.at(0, out + row % tiling.block_channels, first_in + in,
                            taps[kernel_plane * tiling.plane_taps + tap].kernel_index);
          });
        }
      }
    }
  }
  std::vector<std::byte> packed;
  append_table(packed, fragments);
  append_table(packed, floats);
  append_table(packed, split.inverse_scales());
  append_table(packed, std::vector{split.input_exponents()});
  return packed;
}

}  // namespace voxfuse::detail::cuda
