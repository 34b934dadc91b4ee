// Adds a slice to the pool windows that it touches: first down their rows, then along w.
#pragma once

#include "host/vector/reductions.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Of the first `count` lanes of two vectors.
template <class Join>
VOXFUSE_INLINE Vec join_pairs(Vec low, Vec high, int count, Vec neutral, const Join& join) {
  if (count < 2 * lanes) {
    low = first_lanes(low, count, neutral);
    high = first_lanes(high, count - lanes, neutral);
  }
  return join(every_other<0>(low, high), every_other<1>(low, high));
}

/// Joins each `size` neighbours of a row in place. Two vectors past its end must be free.
template <class Join>
VOXFUSE_INLINE void pool_along_row(float* row, int width, int size, Vec neutral, const Join& join) {
  for (; size % 2 == 0; size /= 2, width = divide_up(width, 2)) {
    for (int column = 0; column < width; column += 2 * lanes) {
      store(row + column / 2, join_pairs(load(row + column), load(row + column + lanes),
                                         width - column, neutral, join));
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
void pool_channel(const Pooling& pooling, const VectorSlice& slice, int channel, Vec neutral,
                  const Join& join) {
  const Index3 size{pooling.d.size.divisor(), pooling.h.size.divisor(), pooling.w.size.divisor()};
  const Division first_plane = pooling.d.size(slice.origin.d);
  const Index3 first{first_plane.quotient, pooling.h.size(slice.origin.h).quotient,
                     pooling.w.size(slice.origin.w).quotient};
  const Index3 extents = slice.extents;
  const Index3 windows{lesser(divide_up(extents.d, size.d), pooling.d.outputs - first.d),
                       lesser(divide_up(extents.h, size.h), pooling.h.outputs - first.h),
                       lesser(divide_up(extents.w, size.w), pooling.w.outputs - first.w)};
  // Scaling each value keeps a mean in range where the sum is not.
  const Vec scale = pooling.reducer == Reducer::sum ? pooling.scale.as<float>() : 1;
  const int pitch = slice.row_pitch;
  const std::int64_t stride = pooling.target.w;
  float* const joined = slice.spare;
  for (int d = 0; d < windows.d; ++d) {
    const int planes = lesser(size.d, extents.d - d * size.d);
    for (int h = 0; h < windows.h; ++h) {
      const int rows = lesser(size.h, extents.h - h * size.h);
      const float* const corner =
          slice.values + (channel * slice.pitch + (d * size.d * extents.h + h * size.h) * pitch);
      const int halved = size.w % 2 == 0 ? 2 : 1;
      for (int column = 0; column < extents.w; column += 2 * lanes) {
        const int left = extents.w - column;
        const int second = left > lanes ? lanes : 0;
        Vec low = neutral;
        Vec high = neutral;
        for (int plane = 0; plane < planes; ++plane) {
          const float* values = corner + (plane * extents.h * pitch + column);
          for (int row = 0; row < rows; ++row, values += pitch) {
            low = join(low, load(values) * scale);
            high = join(high, load(values + second) * scale);
          }
        }
        if (halved == 2) {
          store(joined + column / 2, join_pairs(low, high, left, neutral, join));
        } else {
          store(joined + column, low);
          store(joined + column + lanes, high);
        }
      }
      pool_along_row(joined, divide_up(extents.w, halved), size.w / halved, neutral, join);
      float* const target = pooling.target.at<float>(slice.sample, slice.first_channel + channel,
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

inline void pool_slice(const Pooling& pooling, const VectorSlice& slice) {
  with_join(pooling.reducer, [&](Vec neutral, auto join) {
    for (int channel = 0; channel < slice.channels; ++channel) {
      pool_channel(pooling, slice, channel, neutral, join);
    }
  });
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
