#include "cuda/thin/weights.hpp"

#include <algorithm>

namespace voxfuse::detail::cuda {
namespace {

std::size_t fragment_count(const ThinTiling& tiling) {
  return std::size_t{2} * warp_size * divide_up(tiling.eights, 2) * ThinTiling::kernel_planes *
         tiling.blocks * tiling.groups.divisor();
}

std::size_t wide_count(const ThinTiling& tiling) {
  return std::size_t{2} * warp_size * tiling.eights * ThinTiling::kernel_planes * tiling.blocks *
         tiling.groups.divisor();
}

/// `floats` are a block's, as [term][kernel plane][channel].
void add_wide(std::vector<Fragment>& fragments, const ThinTiling& tiling, const float* floats) {
  const std::size_t first = fragments.size();
  fragments.resize(first + std::size_t{2} * warp_size * tiling.eights * ThinTiling::kernel_planes);
  for (int row = 0; row < tiling.terms * ThinTiling::kernel_planes; ++row) {
    const int term = row / ThinTiling::kernel_planes;
    const int pair = term / 8 * ThinTiling::kernel_planes + row % ThinTiling::kernel_planes;
    for (int channel = 0; channel < ThinTiling::block_channels; ++channel) {
      const WideWeight weight = split_wide(*floats++);
      for (int part = 0; part < 2; ++part) {
        const int lane = (2 * pair + part) * warp_size + channel / 2 * 4 + term % 8 / 2;
        fragments[first + lane].pairs[term % 2 * 2 + channel % 2] =
            part == 0 ? weight.hi : weight.lo;
      }
    }
  }
}

/// Likewise. `scales` are the inverse ones of the block's channels.
void add_fragments(std::vector<Fragment>& fragments, const ThinTiling& tiling, const float* floats,
                   const float* scales) {
  for (int plane = 0; plane < ThinTiling::kernel_planes; ++plane) {
    for (int step = 0; step < divide_up(tiling.eights, 2); ++step) {
      const std::size_t first = fragments.size();
      fragments.resize(first + std::size_t{2} * warp_size);
      for (int term = 16 * step; term < std::min(16 * step + 16, tiling.terms); ++term) {
        for (int channel = 0; channel < ThinTiling::block_channels; ++channel) {
          const int index = (term * ThinTiling::kernel_planes + plane) * ThinTiling::block_channels;
          std::uint32_t halves[2];
          split_weight(floats[index + channel] / scales[channel], halves[0], halves[1]);
          const int lane = channel / 2 * 4 + term % 8 / 2;
          for (int part = 0; part < 2; ++part) {
            fragments[first + part * warp_size + lane].pairs[term % 16 / 8 * 2 + channel % 2] |=
                halves[part] << (term % 2 * 16U);
          }
        }
      }
    }
  }
}

}  // namespace

std::vector<std::byte> term_offsets(const ThinTiling& tiling, const Geometry& geometry) {
  const Phase taps = phases_of(geometry).front();
  const int plane_taps = tiling.terms / tiling.in_channels;
  std::vector<int> offsets;
  for (int slot = 0; slot < ThinTiling::max_terms; ++slot) {
    // Unused slots have zero weights, and read what a neighbouring lane reads anyway.
    const int term = std::min(slot, tiling.terms - 1);
    const Index3 offset = taps[term % plane_taps].offset;
    const int row = term / plane_taps * tiling.tile.rows.divisor() + offset.h - tiling.first_tap.h;
    offsets.push_back(row * tiling.tile.pitch.divisor() + offset.w - tiling.first_tap.w);
  }
  std::vector<std::byte> table;
  append_table(table, offsets);
  return table;
}

std::vector<std::byte> pack(const ThinTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const std::vector<float> inverse_scales = split.inverse_scales();
  const Phase taps = phases_of(geometry).front();
  const int plane_taps = tiling.terms / tiling.in_channels;
  std::vector<Fragment> fragments;
  std::vector<Fragment> wide;
  for (int group = 0; group < geometry.groups; ++group) {
    for (int first = 0; first < tiling.out_channels; first += ThinTiling::block_channels) {
      std::vector<float> floats;
      for (int row = 0; row < tiling.terms * ThinTiling::kernel_planes; ++row) {
        const int term = row / ThinTiling::kernel_planes;
        const Tap& tap = taps[row % ThinTiling::kernel_planes * plane_taps + term % plane_taps];
        for (int out = first;
             out < std::min(first + ThinTiling::block_channels, tiling.out_channels); ++out) {
          floats.push_back(static_cast<float>(
              weights[geometry.weight_index(group, out, term / plane_taps, tap.kernel_index)]));
        }
        floats.resize(round_up(floats.size(), ThinTiling::block_channels));
      }
      add_wide(wide, tiling, floats.data());
      add_fragments(fragments, tiling, floats.data(),
                    &inverse_scales[group * tiling.out_channels + first]);
    }
  }

  std::vector<std::byte> packed;
  append_table(packed, fragments);
  append_table(packed, wide);
  append_table(packed, inverse_scales);
  append_table(packed, std::vector{split.input_exponents_of(0, geometry.in_channels)});
  return packed;
}

ThinTables tables_at(const ThinTiling& tiling, const Geometry& geometry, PackedAt packed) {
  TableCursor tables(packed.weights);
  return {.fragments = tables.take<Fragment>(fragment_count(tiling)),
          .wide = tables.take<Fragment>(wide_count(tiling)),
          .term_offsets = TableCursor(packed.tables).take<int>(0),
          .inverse_scales = tables.take<float>(SplitWeights::scale_count(geometry)),
          .input_exponents = tables.take<ExponentRange>(1)};
}

}  // namespace voxfuse::detail::cuda
