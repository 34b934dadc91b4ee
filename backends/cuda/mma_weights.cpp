#include "cuda/mma_weights.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "cuda/instructions.hpp"
#include "cuda/split_weights.hpp"

namespace voxfuse::detail::cuda {
namespace {

struct MmaTerm {
  Index3 kernel_index;
  int quad;
  int entry;
};

/// Four threads read the four terms of a step at once. They meet different banks if the entries
/// differ modulo 4, so this deals the terms from four such piles.
std::vector<MmaTerm> ordered_terms(const MmaTiling& tiling, const Phase& phase) {
  std::array<std::vector<MmaTerm>, MmaTiling::step_terms> piles;
  for (const Tap& tap : phase) {
    const Index3 first = tiling.first_tap;
    const int entry =
        tiling.entry({tap.offset.d - first.d, tap.offset.h - first.h, tap.offset.w - first.w});
    for (int quad = 0; quad < tiling.quads.divisor(); ++quad) {
      const MmaTerm term{tap.kernel_index, quad, entry + quad * tiling.line_pitch};
      piles[term.entry % piles.size()].push_back(term);
    }
  }
  std::vector<MmaTerm> terms;
  for (std::size_t round = 0; terms.size() < phase.size() * tiling.quads.divisor(); ++round) {
    for (const std::vector<MmaTerm>& pile : piles) {
      if (round < pile.size()) terms.push_back(pile[round]);
    }
  }
  return terms;
}

/// The terms of one stage. A phase's last step is filled up with none.
std::vector<std::optional<MmaTerm>> stage_terms(const MmaTiling& tiling, const Geometry& geometry) {
  std::vector<std::optional<MmaTerm>> terms;
  for (const Phase& phase : phases_of(geometry)) {
    for (const MmaTerm& term : ordered_terms(tiling, phase)) terms.emplace_back(term);
    terms.resize(round_up(terms.size(), MmaTiling::step_terms));
  }
  return terms;
}

using TermWeights = std::array<SplitWeight, MmaTiling::entry_channels>;

// The columns of the table in mma_entry.hpp. Channels that do not exist are zero.
std::uint32_t leading_half(const TermWeights& term, int /*width*/, int position) {
  return term[position].hi;
}

std::uint32_t correcting_half(const TermWeights& term, int width, int position) {
  if (position < width) return term[position].lo;
  return term[width == 3 ? 2 : position - 2].hi;
}

struct MmaTables {
  int width;
  std::vector<Fragment> fragments{};
  std::vector<float> floats{};

  void append_step(const SplitWeights& weights, std::span<const std::optional<MmaTerm>> terms,
                   int group, int first_out, int first_in) {
    constexpr int channels = MmaTiling::entry_channels;
    TermWeights step[MmaTiling::warp_channels][MmaTiling::step_terms];
    for (int index = 0; index < MmaTiling::step_terms; ++index) {
      const std::optional<MmaTerm>& term = terms[index];
      for (int in = 0; in < channels; ++in) {
        for (int out = 0; out < MmaTiling::warp_channels; ++out) {
          if (term) {
            step[out][index][in] = weights.at(
                group, first_out + out, first_in + term->quad * channels + in, term->kernel_index);
          }
          floats.push_back(step[out][index][in].whole);
        }
      }
    }
    for (const auto half_of : {leading_half, correcting_half}) {
      for (int lane = 0; lane < warp_size; ++lane) {
        Fragment& fragment = fragments.emplace_back();
        for (int i = 0; i < 4; ++i) {
          const TermWeights& term = step[lane / 4 + i % 2 * 8][lane % 4];
          fragment.pairs[i] = half_of(term, width, i / 2 * 2) | half_of(term, width, i / 2 * 2 + 1)
                                                                    << 16U;
        }
      }
    }
  }
};

}  // namespace

std::vector<std::byte> pack(const MmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const std::vector<std::optional<MmaTerm>> terms = stage_terms(tiling, geometry);
  const int stage_channels = tiling.quads.divisor() * MmaTiling::entry_channels;
  MmaTables tables{channels_in(tiling.format)};
  for (int group = 0; group < geometry.groups; ++group) {
    for (int block = 0; block < tiling.blocks * tiling.channel_warps; ++block) {
      for (int stage = 0; stage < tiling.stages; ++stage) {
        for (std::size_t first = 0; first < terms.size(); first += MmaTiling::step_terms) {
          tables.append_step(split, std::span(terms).subspan(first), group,
                             block * MmaTiling::warp_channels, stage * stage_channels);
        }
      }
    }
  }
  const std::array<std::optional<MmaTerm>, MmaTiling::step_terms> none{};
  tables.append_step(split, none, 0, 0, 0);

  // A term that only fills a step has weights of zero. It reads what its neighbour reads.
  std::vector<int> offsets;
  offsets.reserve(terms.size() + none.size());
  for (const std::optional<MmaTerm>& term : terms) {
    offsets.push_back(term ? 16 * term->entry : offsets.back());
  }
  offsets.resize(terms.size() + none.size());

  std::vector<std::byte> packed;
  append_table(packed, tables.fragments);
  append_table(packed, tables.floats);
  append_table(packed, offsets);
  append_table(packed, split.inverse_scales());
  append_table(packed, std::vector{split.input_exponents()});
  return packed;
}

}  // namespace voxfuse::detail::cuda
