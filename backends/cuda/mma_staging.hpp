// Stages the mma engine's tile: loads it, takes its scale, and splits it in place.
#pragma once

#include <cstdint>

#include "cuda/mma_tiling.hpp"
#include "cuda/split_tile.hpp"

namespace voxfuse::detail::cuda {

/// Where a line of the tile comes from.
struct alignas(16) LineSource {
  const float* first;
  int channels;  ///< that exist; none in a plane of zero padding
};

struct MmaHeader {
  Magnitudes by_warp[team_warps];
  LineSource lines[MmaTiling::max_lines];
};
static_assert(sizeof(MmaHeader) == MmaTiling::header_bytes);

struct TileRequest {
  int sample;
  int group;
  int stage;
  Index3 origin;  ///< in the padded input
  int lines;
};

__device__ __forceinline__ LineSource source_of_line(const MmaTiling& tiling, const Loader& input,
                                                     const TileRequest& request, int line) {
  const Division place = tiling.quads(line);
  const int plane = input.source_plane(request.origin.d + place.quotient);
  const int channel =
      (request.stage * tiling.quads.divisor() + place.remainder) * MmaTiling::entry_channels;
  if (line >= request.lines || plane == in_zero_padding) return {nullptr, 0};
  return {input.tensor.at<const float>(request.sample, request.group * tiling.in_channels + channel,
                                       {plane, 0, 0}),
          tiling.in_channels - channel};
}

template <class Team>
__device__ __forceinline__ Magnitudes load_tile(const Team& team, const MmaTiling& tiling,
                                                const Loader& input, const TileRequest& request,
                                                const MmaHeader& header, float4* tile) {
  constexpr int batch = MmaTiling::line_batch;
  Magnitudes magnitudes;
  for_each_item<M>(team, tiling.positions.divisor() * tiling.line_groups, [&](int item) {
    const Division position = tiling.tile_width(tiling.positions.peel(item));
    const std::int64_t offset = input.offset_in_plane(request.origin.h + position.quotient,
                                                      request.origin.w + position.remainder);
    float4* const entries = tile + tiling.entry({0, position.quotient, position.remainder});
#pragma unroll 1
    for (int first = item * batch; first < request.lines; first += tiling.line_groups * batch) {
      float values[batch][MmaTiling::entry_channels] = {};
#pragma unroll
      for (int line = 0; line < batch; ++line) {
        const LineSource source = header.lines[first + line];
        const int channels = offset < 0 ? 0 : source.channels;
        const float* value = source.first + offset;
#pragma unroll
        for (int channel = 0; channel < MmaTiling::entry_channels; ++channel) {
          if (channel < channels) values[line][channel] = __ldg(value + channel * input.tensor.c);
        }
      }
#pragma unroll
      for (int line = 0; line < batch; ++line) {
        const auto& [a, b, c, d] = values[line];
        magnitudes.include(a, b);
        magnitudes.include(c, d);
        if (first + line < request.lines)
          entries[(first + line) * tiling.line_pitch] = {a, b, c, d};
      }
    }
  });
  return magnitudes;
}

/// Call with the whole team. Begins and ends with a barrier.
template <class Team>
__device__ __forceinline__ TileScale stage_tile(const Team& team, const MmaTiling& tiling,
                                                const Loader& input, const TileRequest& request,
                                                ExponentRange allowed, MmaHeader& header,
                                                float4* tile) {
  const int thread = team.team_rank();
  if (thread < MmaTiling::max_lines) {
    header.lines[thread] = source_of_line(tiling, input, request, thread);
  }
  M::barrier(team);
  const Magnitudes magnitudes = load_tile(team, tiling, input, request, header, tile);
  const TileScale scale = team_scale(team, magnitudes, header.by_warp, allowed);
  if (!scale.splits) return scale;
  // Entries that only pad a line are split too; nothing reads them.
  const int entries = request.lines * tiling.line_pitch;
#pragma unroll 2
  for (int index = thread; index < entries; index += gpu_team_size) {
    const float4 values = tile[index];
    const SplitPair a = split(values.x, values.y, scale.factor);
    const SplitPair b = split(values.z, values.w, scale.factor);
    tile[index] = {__uint_as_float(a.hi), __uint_as_float(b.hi), __uint_as_float(a.lo),
                   __uint_as_float(b.lo)};
  }
  M::barrier(team);
  return scale;
}

}  // namespace voxfuse::detail::cuda
