#include "cuda/wgmma_tiling.hpp"

#include <algorithm>

#include "cuda/instructions.hpp"
#include "cuda/split_weights.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {
namespace {

using Tiling = WgmmaTiling;

/// Two teams share a multiprocessor: one loads or adds while the other has the tensor cores.
double estimate_seconds(const Tiling& tiling, const Gpu& gpu) {
  constexpr double tap_cycles = 3 * Tiling::columns / 2.0;
  const double stages = 1.0 * tiling.strips.kernel.d * tiling.channel_stages;
  const double multiplying = stages * tiling.plane_taps * tap_cycles;
  const double the_rest = 5000 + stages * (1200 + 350 * divide_up(tiling.positions, gpu_team_size) +
                                           450 * 2 * tiling.groups);
  const double two_teams = std::max(2.3 * multiplying, 1.2 * (multiplying + the_rest));
  return divide_up(tiling.teams, 2 * gpu.multiprocessors) * two_teams * tiling.stack /
         Gpu::cycles_per_second;
}

void append_step(std::vector<Fragment>& fragments, std::vector<float>& floats,
                 const SplitWeights& weights, int first_out, int first_in, Index3 tap) {
  SplitWeight step[Tiling::stage_channels][Tiling::block_channels];
  for (int in = 0; in < Tiling::stage_channels; ++in) {
    for (int out = 0; out < Tiling::block_channels; ++out) {
      step[in][out] = weights.at(0, first_out + out, first_in + in, tap);
      floats.push_back(step[in][out].whole);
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

}  // namespace

std::optional<WgmmaTiling> choose_wgmma_tiling(const Problem& problem, const Gpu& gpu) {
  const Geometry& geometry = problem.geometry;
  const Index3 kernel = geometry.kernel();
  if (std::int64_t{kernel.h} * kernel.w > Tiling::max_plane_taps ||
      (problem.demands.whole_channels && geometry.out_channels > Tiling::block_channels)) {
    return std::nullopt;
  }
  const int tile_bytes = gpu.scratch_bytes - Tiling::header_bytes;
  const int slice_bytes = Tiling::block_channels * slice_pitch(Tiling::columns) * 4;
  if (slice_bytes > tile_bytes) return std::nullopt;
  const int max_positions =
      std::min(Tiling::max_slots * gpu_team_size, tile_bytes / Tiling::position_bytes);
  std::optional<Tiling> best;
  for (const Strips& strips :
       strip_choices(problem, Tiling::columns, max_positions - Tiling::columns)) {
    Tiling tiling{.strips = strips,
                  .in_channels = geometry.in_channels,
                  .out_channels = geometry.out_channels,
                  .channel_stages = divide_up(geometry.in_channels, Tiling::stage_channels),
                  .plane_taps = strips.kernel.h * strips.kernel.w,
                  .positions = Tiling::columns + strips.halo,
                  .blocks = Divider(divide_up(geometry.out_channels, Tiling::block_channels)),
                  .stack = problem.demands.window.d,
                  .stacks = Divider(divide_up(strips.output.d, problem.demands.window.d))};
    for (int tap = 0; tap < tiling.plane_taps; ++tap) {
      tiling.shifts[tap] = static_cast<std::uint16_t>(tap / kernel.w * strips.dilation.h *
                                                          strips.grid.pitch.divisor() +
                                                      tap % kernel.w * strips.dilation.w);
    }
    tiling.groups = divide_up(tiling.plane_taps, Tiling::max_group_taps);
    tiling.group_taps = tiling.plane_taps / tiling.groups;
    tiling.long_groups = tiling.plane_taps % tiling.groups;
    const double teams = 1.0 * geometry.samples * tiling.stacks.divisor() * strips.runs_in_plane() *
                         tiling.blocks.divisor();
    if (teams > max_extent) continue;
    tiling.teams = static_cast<int>(teams);
    tiling.scratch_bytes =
        Tiling::header_bytes + std::max(slice_bytes, tiling.positions * Tiling::position_bytes);
    tiling.seconds = estimate_seconds(tiling, gpu);
    if (!best || tiling.seconds < best->seconds) best = tiling;
  }
  return best;
}

std::vector<std::byte> pack(const WgmmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const Index3 kernel = geometry.kernel();
  const Phase taps = phases_of(geometry).front();
  std::vector<Fragment> fragments;
  std::vector<float> floats;
  for (int out = 0; out < geometry.out_channels; out += Tiling::block_channels) {
    for (int plane = 0; plane < kernel.d; ++plane) {
      for (int in = 0; in < geometry.in_channels; in += Tiling::stage_channels) {
        for (int tap = 0; tap < tiling.plane_taps; ++tap) {
          append_step(fragments, floats, split, out, in,
                      taps[plane * tiling.plane_taps + tap].kernel_index);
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
