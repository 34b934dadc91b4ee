// Adds a block to the pool windows that it touches: first down their rows, then along w.
#pragma once

#include "host/vector/reductions.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Joins each `size` neighbours of a row in place. Two vectors past its end must be free.
template <class Join>
VOXFUSE_INLINE void pool_along_row(float* row, int width, int size, Vec neutral, const Join& join) {
  for (; size % 2 == 0; size /= 2, width = divide_up(width, 2)) {
    for (int column = 0; column < width; column += 2 * lanes) {
      const Vec low = first_lanes(load(row + column), width - column, neutral);
      const Vec high = first_lanes(load(row + column + lanes), width - column - lanes, neutral);
      store(row + column / 2, join(every_other<0>(low, high), every_other<1>(low, high)));
    }
  }
  if (size == 1) return;
  for (int first = 0, output = 0; first < width; first += size, ++output) {
    Vec total = row[first];
    for (int i = first + 1; i < lesser(first + size, width); ++i) total = join(total, row[i]);
    row[output] = total.all[0];
  }
}

template <class Join>
void pool_channel(const Pooling& pooling, const Block& block, int channel, Vec neutral,
                  const Join& join) {
  const Index3 size{pooling.d.size.divisor(), pooling.h.size.divisor(), pooling.w.size.divisor()};
  const Division first_plane = pooling.d.size(block.origin.d);
  const Index3 first{first_plane.quotient, pooling.h.size(block.origin.h).quotient,
                     pooling.w.size(block.origin.w).quotient};
  const Index3 extents = block.extents;
  const Index3 windows{lesser(divide_up(extents.d, size.d), pooling.d.outputs - first.d),
                       lesser(divide_up(extents.h, size.h), pooling.h.outputs - first.h),
                       lesser(divide_up(extents.w, size.w), pooling.w.outputs - first.w)};
  // Scaling each value keeps a mean in range where the sum is not.
  const Vec scale = pooling.reducer == Reducer::sum ? pooling.scale.as<float>() : 1;
  const int pitch = block.row_pitch;
  const std::int64_t stride = pooling.target.w;
  float* const joined = block.spare;
  for (int d = 0; d < windows.d; ++d) {
    const int planes = lesser(size.d, extents.d - d * size.d);
    for (int h = 0; h < windows.h; ++h) {
      const int rows = lesser(size.h, extents.h - h * size.h);
      const float* const corner =
          block.values + (channel * block.pitch + (d * size.d * extents.h + h * size.h) * pitch);
      for (int plane = 0; plane < planes; ++plane) {
        for (int row = 0; row < rows; ++row) {
          const float* const values = corner + (plane * extents.h + row) * pitch;
          if (plane + row == 0) {
            update(joined, pitch, [&](Vec, int i) { return load(values + i) * scale; });
          } else {
            update(joined, pitch, [&](Vec x, int i) { return join(x, load(values + i) * scale); });
          }
        }
      }
      pool_along_row(joined, extents.w, size.w, neutral, join);
      float* const target = pooling.target.at<float>(block.sample, block.first_channel + channel,
                                                     {first.d + d, first.h + h, first.w});
      // A stack of single planes gathers its windows in the target.
      if (first_plane.remainder != 0) {
        update(joined, windows.w, [&](Vec x, int i) {
          return join(x, gather(target, [&](int lane) {
                        return lesser(i + lane, windows.w - 1) * stride;
                      }));
        });
      }
      store_row(joined, windows.w, target, stride);
    }
  }
}

inline void pool_block(const Pooling& pooling, const Block& block) {
  with_join(pooling.reducer, [&](Vec neutral, auto join) {
    for (int channel = 0; channel < block.channels; ++channel) {
      pool_channel(pooling, block, channel, neutral, join);
    }
  });
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
