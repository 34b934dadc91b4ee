// Moves a slice from and to a tensor of any strides and element type.
#pragma once

#include "host/vector/elements.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

VOXFUSE_INLINE int rows_of(const VectorSlice& slice) { return slice.extents.d * slice.extents.h; }

/// The values of one channel, padding included.
VOXFUSE_INLINE int length_of(const VectorSlice& slice) { return rows_of(slice) * slice.row_pitch; }

VOXFUSE_INLINE VectorSlice with_values(VectorSlice slice, float* values) {
  slice.values = values;
  return slice;
}

VOXFUSE_INLINE bool moves_by_channels(const TensorRef& tensor, const VectorSlice& slice) {
  return tensor.c == 1 && tensor.w > 1 && slice.channels > 1;
}

/// Calls `body(row of the slice, offset in the tensor)` for the rows of every `step`-th channel.
template <class Body>
VOXFUSE_INLINE void for_each_row(const VectorSlice& shared, const TensorRef& strides, int step,
                                 const Body& body) {
  const VectorSlice slice = shared;  // these two no store can alias
  const TensorRef tensor = strides;
  const std::int64_t first = slice.sample * tensor.n + tensor.offset(slice.origin);
  for (int channel = 0; channel < slice.channels; channel += step) {
    float* row = slice.values + channel * slice.pitch;
    for (int d = 0; d < slice.extents.d; ++d) {
      std::int64_t offset = first + (slice.first_channel + channel) * tensor.c + d * tensor.d;
      for (int h = 0; h < slice.extents.h; ++h, row += slice.row_pitch, offset += tensor.h) {
        body(row, offset);
      }
    }
  }
}

/// Of at most a vector of channels.
template <class Element>
void load_transposed(const VectorSlice& slice, const TensorRef& tensor, const Element* elements) {
  const int width = slice.extents.w;
  for_each_row(slice, tensor, lanes, [&](float* row, std::int64_t offset) {
    for (int column = 0; column < width; column += lanes) {
      Vec square[lanes];
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        const std::int64_t voxel = offset + lesser(column + i, width - 1) * tensor.w;
        square[i] = load_lanes(elements + voxel, 0, slice.channels);
      }
      transpose(square);
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        if (i < slice.channels) store(row + i * slice.pitch + column, square[i]);
      }
    }
  });
}

template <class Element>
void store_transposed(const VectorSlice& slice, const TensorRef& tensor, Element* elements) {
  const int width = slice.extents.w;
  const int channels = slice.channels;
  for_each_row(slice, tensor, lanes, [&](const float* row, std::int64_t offset) {
    for (int column = 0; column < width; column += lanes) {
      Vec square[lanes];
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        square[i] = load(row + lesser(i, channels - 1) * slice.pitch + column);
      }
      transpose(square);
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        if (column + i >= width) break;
        store_lanes(elements + (offset + (column + i) * tensor.w), channels, square[i]);
      }
    }
  });
}

template <class Element>
[[gnu::flatten]] void load_rows(const VectorSlice& slice, const TensorRef& tensor,
                                const Element* elements) {
  constexpr int ahead = 1024;  // about the next slice
  const int width = slice.extents.w;
  const std::int64_t stride = tensor.w;
  for_each_row(slice, tensor, 1, [&](float* row, std::int64_t offset) {
    const Element* const source = elements + offset;
    int column = 0;
    if (stride == 1) {
      for (; column + lanes <= width; column += lanes) {
        __builtin_prefetch(source + column + ahead);
        store(row + column, load(source + column));
      }
      __builtin_prefetch(source + column + ahead);
      if (column < width) store(row + column, load_lanes(source + column, 0, width - column));
    } else if (stride == 0) {
      const Vec value = load_lanes(source, 0, 1).all[0];
      for (; column < width; column += lanes) store(row + column, value);
    } else {
      for (; column < width; column += lanes) {
        store(row + column,
              gather(source, [&](int lane) { return lesser(column + lane, width - 1) * stride; }));
      }
    }
  });
}

template <class Element>
VOXFUSE_INLINE void store_row(const float* row, int width, Element* target, std::int64_t stride) {
  int column = 0;
  if (stride == 1) {
    for (; column + lanes <= width; column += lanes) store(target + column, load(row + column));
    if (column < width) store_lanes(target + column, width - column, load(row + column));
  } else {
    for (; column < width; column += lanes) {
      scatter(target + column * stride, stride, width - column, load(row + column));
    }
  }
}

template <class Element>
[[gnu::flatten]] void store_rows(const VectorSlice& slice, const TensorRef& tensor,
                                 Element* elements) {
  const int width = slice.extents.w;
  const std::int64_t stride = tensor.w;
  for_each_row(slice, tensor, 1, [=](const float* row, std::int64_t offset) {
    store_row(row, width, elements + offset, stride);
  });
}

/// These two take at most a vector of channels.
inline void load_slice(const VectorSlice& slice, const TensorRef& tensor) {
  with_elements(tensor, [&](const auto* elements) {
    if (moves_by_channels(tensor, slice)) return load_transposed(slice, tensor, elements);
    load_rows(slice, tensor, elements);
  });
}

inline void store_slice(const VectorSlice& slice, const TensorRef& tensor) {
  with_elements(tensor, [&](auto* elements) {
    if (moves_by_channels(tensor, slice)) return store_transposed(slice, tensor, elements);
    store_rows(slice, tensor, elements);
  });
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
