#include "cuda/mma_tiling.hpp"

#include <algorithm>

#include "cuda/instructions.hpp"
#include "cuda/split_weights.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::cuda {
namespace {

constexpr int mma_teams_per_core = 4;

/// The kernel is bound by instruction issue, so this counts one thread's instructions.
double mma_seconds(const MmaTiling& tiling, int tile_planes, const Gpu& gpu) {
  constexpr double instructions_per_cycle = 0.6;
  const double load =
      200 + 14.0 * tile_planes * tiling.stage_channels * tiling.line_pitch / gpu_team_size;
  const double planes = 1.0 * tiling.strips.output.d / tiling.slabs.divisor();
  const double slices = planes * tiling.blocks;
  const double loads = tiling.stages == 1 ? 1 : slices * tiling.stages;
  const double team = loads * load + slices * (500 + tiling.stages * (150 + 42 * tiling.steps));
  const double rounds =
      std::max<double>(1.0 * tiling.teams / gpu.multiprocessors, mma_teams_per_core / 2.0);
  return rounds * team / instructions_per_cycle / Gpu::cycles_per_second;
}

struct Term {
  int channel;  ///< within the stage
  Index3 tap;
};

/// Four threads read four terms at once. Taking them from consecutive lines, which lie eight banks
/// apart, avoids conflicts; the lines left over come last.
std::vector<Term> stage_terms(const MmaTiling& tiling) {
  const Index3 kernel = tiling.strips.kernel;
  const int lines = kernel.d * tiling.stage_channels;
  std::vector<Term> terms;
  const auto add_lines = [&](int first, int end) {
    for (int tap = 0; tap < kernel.h * kernel.w; ++tap) {
      for (int line = first; line < end; ++line) {
        terms.push_back({line % tiling.stage_channels,
                         {line / tiling.stage_channels, tap / kernel.w, tap % kernel.w}});
      }
    }
  };
  add_lines(0, lines / 4 * 4);
  add_lines(lines / 4 * 4, lines);
  return terms;
}

std::vector<int> term_offsets(const MmaTiling& tiling, const std::vector<Term>& terms) {
  const Index3 dilation = tiling.strips.dilation;
  // Padding terms read a real value and have a weight of zero.
  std::vector<int> offsets(static_cast<std::size_t>(tiling.steps) * MmaTiling::step_terms);
  for (int index = 0; index < tiling.stage_terms; ++index) {
    const auto [channel, tap] = terms[index];
    const int line = tap.d * dilation.d * tiling.stage_channels + channel;
    const int shift = tap.h * dilation.h * tiling.strips.pitch.divisor() + tap.w * dilation.w;
    offsets[offset_slot(index)] = 4 * (line * tiling.line_pitch + shift);
  }
  return offsets;
}

}  // namespace

std::optional<MmaTiling> choose_mma_tiling(const Geometry& geometry, const Gpu& gpu) {
  const std::int64_t taps = geometry.kernel().volume();
  if (taps > MmaTiling::max_stage_terms) return std::nullopt;
  const int fixed_bytes = MmaTiling::header_bytes + 4 * MmaTiling::slice_floats;
  const int tile_words = (gpu.scratch_bytes - fixed_bytes) / 4;
  const int plane_halo = (geometry.axes[0].kernel - 1) * geometry.axes[0].dilation;
  std::optional<MmaTiling> best;
  for (const Strips& strips : strip_choices(geometry, MmaTiling::columns, tile_words)) {
    MmaTiling tiling{.strips = strips,
                     .in_channels = geometry.in_channels,
                     .out_channels = geometry.out_channels,
                     .blocks = divide_up(geometry.out_channels, MmaTiling::block_channels),
                     .line_pitch = round_up(MmaTiling::columns + strips.halo - 8, 32) + 8};
    const int lines = tile_words / tiling.line_pitch;
    const int most_channels =
        std::min(lines / (1 + plane_halo), MmaTiling::max_stage_terms / static_cast<int>(taps));
    if (most_channels == 0) continue;
    tiling.stages = divide_up(geometry.in_channels, most_channels);
    tiling.stage_channels = divide_up(geometry.in_channels, tiling.stages);
    tiling.stage_terms = tiling.stage_channels * static_cast<int>(taps);
    tiling.steps = divide_up(tiling.stage_terms, MmaTiling::step_terms);
    const int most_planes = tiling.stages == 1 ? lines / tiling.stage_channels - plane_halo : 1;
    for (int planes = 1; planes <= std::min(most_planes, strips.output.d); ++planes) {
      tiling.slabs = Divider(divide_up(strips.output.d, planes));
      tiling.team_planes = divide_up(strips.output.d, tiling.slabs.divisor());
      const double teams = 1.0 * geometry.samples * tiling.slabs.divisor() * strips.runs_in_plane();
      if (teams > max_extent) continue;
      tiling.teams = static_cast<int>(teams);
      const int tile_planes = tiling.team_planes + plane_halo;
      tiling.scratch_bytes =
          fixed_bytes + 4 * tile_planes * tiling.stage_channels * tiling.line_pitch;
      tiling.seconds = mma_seconds(tiling, tile_planes, gpu);
      if (!best || tiling.seconds < best->seconds) best = tiling;
    }
  }
  return best;
}

std::vector<std::byte> pack(const MmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const std::vector<Term> terms = stage_terms(tiling);
  std::vector<Fragment> fragments;
  std::vector<float> floats;
  const auto append_step = [&](int first_out, int first_in, int first_term) {
    SplitWeight step[MmaTiling::step_terms][MmaTiling::block_channels];
    for (int i = 0; i < MmaTiling::step_terms; ++i) {
      for (int out = 0; out < MmaTiling::block_channels; ++out) {
        if (first_term + i < tiling.stage_terms) {
          const auto [channel, tap] = terms[first_term + i];
          step[i][out] = split.at(first_out + out, first_in + channel, tap);
        }
        floats.push_back(step[i][out].whole);
      }
    }
    for (int lane = 0; lane < warp_size; ++lane) {
      Fragment& fragment = fragments.emplace_back();
      for (int i = 0; i < 4; ++i) {
        const SplitWeight& weight =
            step[lane % 4 + i / 2 * 4][channel_of_row(lane / 4 + i % 2 * 8)];
        fragment.pairs[i] = weight.lo | weight.hi << 16U;  // meets the input's (hi, lo)
      }
    }
  };
  for (int block = 0; block < tiling.blocks; ++block) {
    for (int stage = 0; stage < tiling.stages; ++stage) {
      for (int step = 0; step < tiling.steps; ++step) {
        append_step(block * MmaTiling::block_channels, stage * tiling.stage_channels,
                    step * MmaTiling::step_terms);
      }
    }
  }
  std::vector<std::byte> packed;
  append_table(packed, fragments);
  append_table(packed, floats);
  append_table(packed, term_offsets(tiling, terms));
  append_table(packed, split.inverse_scales(tiling.blocks * MmaTiling::block_channels));
  append_table(packed, std::vector{split.input_exponents()});
  return packed;
}

}  // namespace voxfuse::detail::cuda
