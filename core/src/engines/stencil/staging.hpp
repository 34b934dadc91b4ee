// What the two stencil kernels share: their arguments, and the staging of one input plane.
#pragma once

#include <cstdint>

#include "engines/stencil/tiling.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"
#include "kernel/storage.hpp"
#include "kernel/team.hpp"

namespace voxfuse::detail::stencil {

struct Arguments {
  Tiling tiling;
  const float* weights;
  Loader input;
  Program program;

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION Slice<float> slice_at(float* values, int sample,
                                                                  int block, Index3 box) const {
    const int first_channel = block * Tiling::block_channels;
    return {.values = values,
            .pitch = tiling.slice_pitch,
            .sample = sample,
            .first_channel = first_channel,
            .channels = lesser(Tiling::block_channels, tiling.channels - first_channel),
            .channel_block = block,
            .voxel_block = tiling.boxes.voxel_block(box, 0),
            .run = tiling.boxes.run(box, {})};
  }
};

/// Stages, for each channel of the slice, its halo in one plane of one channel of its group.
template <class M, class Team>
KOKKOS_FORCEINLINE_FUNCTION void load_plane(const Team& team, const Arguments& given,
                                            const Slice<float>& slice, float* tile, int plane,
                                            int in_channel) {
  constexpr int rows = Tiling::block_channels;
  const Arguments& arguments = M::reread(given);
  const Tiling& tiling = arguments.tiling;
  const TensorRef& tensor = arguments.input.tensor;
  const Index3 origin = slice.run.origin;
  const int group_channels = tiling.in_channels.divisor();
  with_storage<float>(tensor.storage, [&](auto tag) {
    using Element = const Stored<decltype(tag)>;
    for_each_item<M>(team, tiling.positions, [&](int position) {
      const Division place = tiling.tile_pitch(position);
      const std::int64_t offset =
          arguments.input.offset({plane, origin.h + tiling.first_tap.h + place.quotient,
                                  origin.w + tiling.first_tap.w + place.remainder});
      Stored<decltype(tag)> loaded[rows] = {};
      if (offset >= 0 && tiling.out_channels.divisor() == 1) {
        Element* first =
            tensor.at<Element>(slice.sample, slice.first_channel * group_channels + in_channel);
        visit_channels<M, rows>(first + offset, tensor.c * group_channels, slice.channels,
                                [&](int row, Element x) { loaded[row] = x; });
      } else if (offset >= 0) {
        VOXFUSE_UNROLL
        for (int row = 0; row < rows; ++row) {
          const int group =
              tiling.out_channels(slice.first_channel + lesser(row, slice.channels - 1)).quotient;
          loaded[row] =
              tensor.at<Element>(slice.sample, group * group_channels + in_channel)[offset];
        }
      }
      VOXFUSE_UNROLL
      for (int row = 0; row < rows; ++row)
        tile[row * tiling.positions + position] = widen<M>(loaded[row]);
    });
  });
}

}  // namespace voxfuse::detail::stencil
