// Stages the mma engine's tile: loads it, takes its scale, and splits it in place.
#pragma once

#include <cstdint>

#include "cuda/mma/entry.hpp"
#include "cuda/mma/tiling.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// Where a line of the tile comes from.
struct alignas(16) LineSource {
  const void* first;
  int channels;  ///< that exist; none in a plane of zero padding
};

/// A team's share of the work.
struct TeamPlace {
  int sample;
  int group;
  int block;   ///< its first
  Index3 box;  ///< its first
  int stack;   ///< within the sample
};

__device__ __forceinline__ TeamPlace place_of(const MmaTiling& tiling, int number) {
  const Boxes& boxes = tiling.boxes;
  const int block = tiling.block_teams.peel(number) * tiling.team_blocks;
  const int before = number;
  const Index3 box = boxes.peel(number);
  const int stack = before - number * tiling.stacks;
  const int group = tiling.groups.peel(number);
  return {number, group, block, box, stack};
}

struct TileRequest {
  Index3 origin;  ///< in the padded input
  int lines;
  const LineSource* sources;
};

using LineValues = float[MmaTiling::entry_channels];

/// Leaves a two-byte element in the lower half, unconverted, so that no load waits for another.
template <class Element>
__device__ __forceinline__ float load_unconverted(const Element* global) {
  if constexpr (sizeof(Element) == 2) {
    std::uint32_t bits;
    asm volatile("ld.global.nc.L1::evict_first.u16 %0, [%1];" : "=r"(bits) : "l"(global));
    return __uint_as_float(bits);
  } else {
    return load_once(global);
  }
}

/// One position of up to `Batch` lines. `Element` matters only by its size.
template <Entry Format, class Element, int Batch>
__device__ __forceinline__ void load_lines(const TensorRef& tensor, const LineSource* sources,
                                           int lines, std::int64_t offset,
                                           LineValues (&values)[Batch]) {
#pragma unroll
  for (int line = 0; line < Batch; ++line) {
    if (line > 0 && line >= lines) break;
    const LineSource source = sources[line];
    const int channels = offset < 0 ? 0 : source.channels;
    const auto* value = static_cast<const Element*>(source.first);
#pragma unroll
    for (int channel = 0; channel < channels_in(Format); ++channel) {
      M::advance(value, channel == 0 ? offset : tensor.c);
      if (channel < channels) values[line][channel] = load_unconverted(value);
    }
  }
}

/// The same where the four channels of a line are one aligned packet.
template <class Element, int Batch>
__device__ __forceinline__ void load_packets(const LineSource* sources, int lines,
                                             std::int64_t offset, LineValues (&values)[Batch]) {
  using Four = Packet<Element, MmaTiling::entry_channels>;
  Four packets[Batch] = {};
#pragma unroll
  for (int line = 0; line < Batch; ++line) {
    if (line > 0 && line >= lines) break;
    const LineSource source = sources[line];
    if (offset >= 0 && source.channels > 0) {
      packets[line] = M::load<Four>(static_cast<const Element*>(source.first) + offset);
    }
  }
#pragma unroll
  for (int line = 0; line < Batch; ++line) packets[line].template unpack<M>(values[line]);
}

template <Entry Format, class Element, int Batch>
__device__ __forceinline__ void widen_lines(LineValues (&values)[Batch]) {
#pragma unroll
  for (LineValues& line : values) {
#pragma unroll
    for (int channel = 0; channel < channels_in(Format); ++channel) {
      const auto bits = static_cast<std::uint16_t>(__float_as_uint(line[channel]));
      line[channel] = widen<M>(same_bits<Element>(bits));
    }
  }
}

template <Entry Format, int Batch, class Team>
__device__ __forceinline__ Magnitudes load_tile(const Team& team, const MmaTiling& tiling,
                                                const Loader& input, const TileRequest& request,
                                                float4* tile) {
  const int share = tiling.group_lines;
  Magnitudes magnitudes;
  for_each_item<M>(team, tiling.positions.divisor() * tiling.line_groups, [&](int item) {
    const Division position = tiling.tile_width(tiling.positions.peel(item));
    const std::int64_t offset = input.offset_in_plane(request.origin.h + position.quotient,
                                                      request.origin.w + position.remainder);
    float4* const entries = tile + tiling.entry({0, position.quotient, position.remainder});
    const int end = min((item + 1) * share, request.lines);
#pragma unroll 1
    for (int first = item * share; first < end; first += Batch) {
      LineValues values[Batch] = {};
      const TensorRef& tensor = input.tensor;
      if (channels_in(Format) == MmaTiling::entry_channels && tiling.loads_packets) {
        with_storage<float>(tensor.storage, [&](auto tag) {
          load_packets<Stored<decltype(tag)>>(request.sources + first, end - first, offset, values);
        });
      } else if (tensor.storage == Storage::native) {
        load_lines<Format, float>(tensor, request.sources + first, end - first, offset, values);
      } else {
        load_lines<Format, Float16>(tensor, request.sources + first, end - first, offset, values);
        tensor.storage == Storage::float16 ? widen_lines<Format, Float16>(values)
                                           : widen_lines<Format, BFloat16>(values);
      }
#pragma unroll
      for (int line = 0; line < Batch; ++line) {
        if (line > 0 && first + line >= end) break;
        const auto& [a, b, c, d] = values[line];
        magnitudes.include(a, b);
        if constexpr (channels_in(Format) == 3) magnitudes.include(c);
        if constexpr (channels_in(Format) == 4) magnitudes.include(c, d);
        entries[(first + line) * tiling.line_pitch] = {a, b, c, d};
      }
    }
  });
  return magnitudes;
}

/// Stages the input of the boxes from `first_box` on. Call with the whole team; begins and ends
/// with a barrier. `header` has room for the warps' magnitudes and a `LineSource` for each line.
template <Entry Format, int Batch, class Team>
__device__ __forceinline__ TileScale stage_tile(const Team& team, const MmaTiling& tiling,
                                                const Loader& input, const TeamPlace& place,
                                                int first_box, int stage, ExponentRange allowed,
                                                void* header, float4* tile) {
  auto* const by_warp = static_cast<Magnitudes*>(header);
  auto* const sources = reinterpret_cast<LineSource*>(by_warp + team_warps);
  const int boxes = min(tiling.tile_boxes, tiling.boxes.stack_end(place.box) - first_box);
  const int box_planes = tiling.box.d * tiling.input_step.d;
  const TileRequest request{{first_box * box_planes + tiling.first_tap.d,
                             place.box.h * tiling.box.h * tiling.input_step.h + tiling.first_tap.h,
                             place.box.w * tiling.box.w * tiling.input_step.w + tiling.first_tap.w},
                            (boxes * box_planes + tiling.plane_halo) * tiling.quads.divisor(),
                            sources};
  const int thread = team.team_rank();
  if (thread < request.lines) {
    const Division line = tiling.quads(thread);
    const int plane = input.source_plane(request.origin.d + line.quotient);
    const int channel =
        (stage * tiling.quads.divisor() + line.remainder) * MmaTiling::entry_channels;
    const TensorRef& tensor = input.tensor;
    const std::int64_t offset = stride_times(place.sample, tensor.n) +
                                stride_times(place.group * tiling.in_channels + channel, tensor.c) +
                                stride_times(max(plane, 0), tensor.d);
    sources[thread] = {static_cast<const char*>(tensor.data) + offset * stored_bytes<float>(tensor),
                       plane == in_zero_padding ? 0 : tiling.in_channels - channel};
  }
  M::barrier(team);
  const Magnitudes magnitudes = load_tile<Format, Batch>(team, tiling, input, request, tile);
  const TileScale scale = team_scale(team, magnitudes, by_warp, allowed);
  if (!scale.splits()) return scale;
  // Entries that only pad a line are split too; nothing reads them.
  const int entries = request.lines * tiling.line_pitch;
#pragma unroll 2
  for (int index = thread; index < entries; index += gpu_team_size) {
    tile[index] = split_entry<Format>(tile[index], scale.factor);
  }
  M::barrier(team);
  return scale;
}

}  // namespace voxfuse::detail::cuda
