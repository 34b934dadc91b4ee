// Brings a box of one factor of a weight's gradient into scratch, in pieces.
#pragma once

#include "cuda/correlation/factors.hpp"
#include "cuda/correlation/tiling.hpp"

namespace voxfuse::detail::cuda {

using Octet = Packet<BFloat16>;

/// The channels of one sample that a team reads.
struct ChannelRange {
  int sample;
  int first;
  int count;
};

template <int Pieces, class Element>
struct FactorStager {
  static constexpr int octet = MmaCorrelationTiling::octet;
  static constexpr int at_once = MmaCorrelationTiling::staged_at_once;
  using Part = Packet<Element>;
  struct Values {
    Part parts[octet / Part::count];
  };

  const FactorSource& source;
  const StagedFactor& factor;
  ChannelRange channels;

  __device__ __forceinline__ void run(int rank, Index3 origin, Octet* entries,
                                      int piece_entries) const {
#pragma unroll 1
    for (int cell = rank; cell < factor.pitch; cell += at_once * gpu_team_size) {
      std::int64_t offsets[at_once];
#pragma unroll
      for (int i = 0; i < at_once; ++i)
        offsets[i] = factor.offset_of(source.loader, cell + i * gpu_team_size, origin);
#pragma unroll 1
      for (int first = 0; first < factor.octets; first += at_once) {
        Values values[at_once * at_once];
#pragma unroll
        for (int i = 0; i < at_once * at_once; ++i)
          values[i] = load(offsets[i / at_once], (first + i % at_once) * octet);
#pragma unroll
        for (int i = 0; i < at_once * at_once; ++i) {
          const int own_cell = cell + i / at_once * gpu_team_size;
          const int own_octet = first + i % at_once;
          if (own_cell < factor.pitch && own_octet < factor.octets) {
            store(values[i], entries + (factor.first + own_octet * factor.pitch + own_cell),
                  piece_entries);
          }
        }
      }
    }
  }

  [[nodiscard]] __device__ __forceinline__ Values load(std::int64_t offset, int channel) const {
    Values values{};
    if (offset < 0 || channel >= channels.count) return values;
    const TensorRef& tensor = source.loader.tensor;
    const Element* from =
        tensor.at<const Element>(channels.sample, channels.first + channel) + offset;
    if (source.has_packets) {
#pragma unroll
      for (int i = 0; i < octet / Part::count; ++i)
        values.parts[i] = M::load<Part>(from + i * Part::count);
      return values;
    }
#pragma unroll
    for (int i = 0; i < octet; ++i, from += tensor.c) {
      if (channel + i >= channels.count) break;
      if constexpr (Part::in_pairs) {
        values.parts[0].words[i / 2] |= std::uint32_t{from->bits} << (i % 2 * 16U);
      } else {
        values.parts[i / Part::count].words[i % Part::count] = *from;
      }
    }
    return values;
  }

  __device__ __forceinline__ static void store(const Values& values, Octet* entry,
                                               [[maybe_unused]] int piece_entries) {
    if constexpr (Pieces == 1) {
      *entry = same_bits<Octet>(values.parts[0]);
    } else {
      float wide[octet];
      std::uint32_t pieces[octet][Pieces];
#pragma unroll
      for (int i = 0; i < octet / Part::count; ++i)
        values.parts[i].template unpack<M>(wide + i * Part::count);
#pragma unroll
      for (int i = 0; i < octet; ++i) cut_into_pieces(wide[i], pieces[i]);
#pragma unroll
      for (int piece = 0; piece < Pieces; ++piece) {
        Octet packed;
#pragma unroll
        for (int i = 0; i < octet; i += 2)
          packed.words[i / 2] = pieces[i][piece] >> 16U | pieces[i + 1][piece];
        entry[piece * piece_entries] = packed;
      }
    }
  }
};

}  // namespace voxfuse::detail::cuda
