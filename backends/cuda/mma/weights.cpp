#include "cuda/mma/weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

#include "cuda/ptx/instructions.hpp"
#include "cuda/split/drift.hpp"
#include "cuda/split/weights.hpp"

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

/// A term's weights for one input channel, by output channel. Plain loops over these become vector
/// instructions.
template <class T>
using PerOutput = std::array<T, MmaTiling::warp_channels>;

/// Writes the tables of one warp's channels.
class StepWriter {
 public:
  StepWriter(const Geometry& geometry, std::span<const double> weights, Entry format,
             const float* inverse_scales, int group, int first_out)
      : geometry_(geometry),
        format_(format),
        weights_(weights.data()),
        group_(group),
        first_out_(first_out),
        outputs_(std::min(geometry.out_channels - first_out, MmaTiling::warp_channels)),
        out_stride_(geometry.weight_index(0, 1, 0, {})),
        in_stride_(geometry.weight_index(0, 0, 1, {})) {
    for (int out = 0; out < outputs_; ++out) {
      scales_[out] = 1 / inverse_scales[group * geometry.out_channels + first_out + out];
    }
  }

  /// Term number `index` of the step whose tables these are. They start as zeros, and the floats
  /// may be null.
  void write(const MmaTerm& term, int first_in, int index, Fragment* fragments,
             float* floats) const {
    constexpr int channels = MmaTiling::entry_channels;
    const std::int64_t first =
        geometry_.weight_index(group_, first_out_, first_in, term.kernel_index);
    std::array<PerOutput<float>, channels> whole{};
    for (int in = 0; in < std::min(geometry_.in_channels - first_in, channels); ++in) {
      for (int out = 0; out < outputs_; ++out) {
        whole[in][out] = static_cast<float>(weights_[first + in * in_stride_ + out * out_stride_]);
      }
    }
    if (floats)
      std::memcpy(floats + index * channels * MmaTiling::warp_channels, &whole, sizeof(whole));

    std::array<PerOutput<std::uint32_t>, channels> hi;
    std::array<PerOutput<std::uint32_t>, channels> lo;
    for (int in = 0; in < channels; ++in) {
      for (int out = 0; out < MmaTiling::warp_channels; ++out) {
        split_weight(whole[in][out] * scales_[out], hi[in][out], lo[in][out]);
      }
    }
    // The columns of the table in entry.hpp.
    if (format_ == Entry::three) lo[3] = hi[2];
    if (format_ == Entry::two) std::copy_n(hi.begin(), 2, lo.begin() + 2);
    for (const auto* halves : {&hi, &lo}) {
      const auto& [a, b, c, d] = *halves;
      for (int row = 0; row < 8; ++row) {
        fragments[4 * row + index] = {{a[row] | b[row] << 16U, a[row + 8] | b[row + 8] << 16U,
                                       c[row] | d[row] << 16U, c[row + 8] | d[row + 8] << 16U}};
      }
      if (format_ == Entry::rounded) break;
      fragments += warp_size;
    }
  }

 private:
  const Geometry& geometry_;
  Entry format_;
  const double* weights_;
  int group_;
  int first_out_;
  int outputs_;
  std::int64_t out_stride_;
  std::int64_t in_stride_;
  PerOutput<float> scales_{};
};

/// The most terms that the tensor cores may sum at once.
int longest_chain(const MmaTiling& tiling, const Fragment* fragments) {
  constexpr int longest = MmaTiling::max_chain_steps;
  const int step_fragments = step_fragments_of(tiling.format);
  if (tiling.format == Entry::rounded) return longest * MmaTiling::step_terms;
  for (std::size_t stage = 0; stage + 1 < tiling.weight_steps(); stage += tiling.stage_steps) {
    for (const MmaTiling::PhaseTerms& phase : std::span(tiling.phase_terms, tiling.phases)) {
      const int steps = divide_up(int{phase.terms}, MmaTiling::step_terms);
      for (int done = 0; done < steps; done += longest) {
        const Fragment* const hi = fragments + (stage + phase.first_step + done) * step_fragments;
        if (drifts(hi, warp_size, step_fragments, std::min(steps - done, longest)))
          return safe_chain_steps * MmaTiling::step_terms;
      }
    }
  }
  return longest * MmaTiling::step_terms;
}

}  // namespace

std::vector<std::byte> term_offsets(const MmaTiling& tiling, const Geometry& geometry) {
  // A term that only fills a step has weights of zero. It reads what its neighbour reads.
  std::vector<int> offsets;
  for (const std::optional<MmaTerm>& term : stage_terms(tiling, geometry))
    offsets.push_back(term ? 16 * term->entry : offsets.back());
  offsets.resize(offsets.size() + MmaTiling::step_terms);
  std::vector<std::byte> table;
  append_table(table, offsets);
  return table;
}

std::vector<std::byte> pack(const MmaTiling& tiling, const Geometry& geometry,
                            std::span<const double> weights) {
  const SplitWeights split(geometry, weights);
  const std::vector<float> inverse_scales = split.inverse_scales();
  const std::vector<std::optional<MmaTerm>> terms = stage_terms(tiling, geometry);

  const int stage_channels = tiling.quads.divisor() * MmaTiling::entry_channels;
  std::vector<ExponentRange> input_exponents;
  input_exponents.reserve(tiling.stages);
  for (int stage = 0; stage < tiling.stages; ++stage) {
    input_exponents.push_back(split.input_exponents_of(stage * stage_channels, stage_channels));
  }
  std::vector<std::byte> small;
  append_table(small, inverse_scales);
  append_table(small, input_exponents);
  const std::size_t traits_at = small.size();
  append_table(small, std::vector<MmaWeightTraits>(1));

  // The two large tables are written in place, as copying them would take as long again.
  constexpr int step_floats =
      MmaTiling::step_terms * MmaTiling::entry_channels * MmaTiling::warp_channels;
  const int step_fragments = step_fragments_of(tiling.format);
  const bool has_floats = !split.halves_hold_all();
  const std::size_t fragment_bytes = tiling.weight_steps() * step_fragments * sizeof(Fragment);
  std::vector<std::byte> packed(
      fragment_bytes + small.size() +
      (has_floats ? tiling.weight_steps() * step_floats * sizeof(float) : 0));
  std::byte* const after_fragments = packed.data() + fragment_bytes;
  std::ranges::copy(small, after_fragments);
  auto* fragments = reinterpret_cast<Fragment*>(packed.data());
  auto* floats = has_floats ? reinterpret_cast<float*>(after_fragments + small.size()) : nullptr;
  for (int group = 0; group < geometry.groups; ++group) {
    for (int block = 0; block < tiling.blocks * tiling.channel_warps; ++block) {
      const StepWriter writer(geometry, weights, tiling.format, inverse_scales.data(), group,
                              block * MmaTiling::warp_channels);
      for (int stage = 0; stage < tiling.stages; ++stage) {
        for (std::size_t first = 0; first < terms.size(); first += MmaTiling::step_terms) {
          for (int index = 0; index < MmaTiling::step_terms; ++index) {
            const std::optional<MmaTerm>& term = terms[first + index];
            if (!term) continue;
            const int quad = stage * tiling.quads.divisor() + term->quad;
            writer.write(*term, quad * MmaTiling::entry_channels, index, fragments, floats);
          }
          fragments += step_fragments;
          if (floats) floats += step_floats;
        }
      }
    }
  }

  *reinterpret_cast<MmaWeightTraits*>(after_fragments + traits_at) = {
      longest_chain(tiling, reinterpret_cast<Fragment*>(packed.data())), has_floats};
  return packed;
}

}  // namespace voxfuse::detail::cuda
