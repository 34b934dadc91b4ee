// Copies a box of the input, with its halo and padding, to scratch. Rows are written in whole
// vectors and in rising order, so each overwrites what the one before it spilt.
#pragma once

#include "host/vector/prologue.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

/// Calls `body(source offset, target offset)` for each row of a run, or `zero(target offset)`.
template <class Body, class Zero>
VOXFUSE_INLINE void for_each_staged_row(const Staging& staging, int run, const Body& body,
                                        const Zero& zero) {
  const int rows = staging.row_count;
  const int pitch = staging.row_pitch;
  int target = run * staging.plane_count * rows * pitch;
  for (int plane = 0; plane < staging.plane_count; ++plane) {
    const std::int64_t first = staging.planes[plane];
    for (int row = 0; row < rows; ++row, target += pitch) {
      (first | staging.rows[row]) < 0 ? zero(target) : body(first + staging.rows[row], target);
    }
  }
}

VOXFUSE_INLINE void fill_with_zeros(float* target, int length) {
  // Hidden from the compiler, which would call memset for these few vectors.
  for (int column = 0; column < length; column += lanes) {
    store(target + column, 0);
    asm("" : "+r"(column));
  }
}

VOXFUSE_INLINE bool is_inside(const Staging& staging, int run) {
  const std::int64_t start = staging.run_starts[run];
  return start >= 0 &&
         start + std::int64_t{staging.run_length - 1} * staging.step < staging.input_width;
}

/// From an input whose columns are neighbours.
template <int Step, class Element>
[[gnu::flatten]] void stage_rows(const Staging& staging, int run, const Element* channel,
                                 const Affine<float>* by, float* target) {
  const VectorPrologue prologue(by, 1);
  const int length = staging.run_length;
  const int start = staging.run_starts[run];
  const int end = lesser(staging.input_width, start + (length - 1) * Step + 1);
  const bool mends_padding = !staging.pads_with_zeros && !is_inside(staging, run);
  const std::int64_t* const columns = staging.columns + run * length;
  // What was prefetched during the products may have left the second cache by now.
  const std::int64_t next_channel = staging.tensor.c;
  const auto copy = [&](std::int64_t source, int row) {
    const Element* const first = channel + source;
    const auto copy_edge = [&](int column, int position) {
      __builtin_prefetch(first + next_channel + greater(position, 0));
      Vec values = prologue.of_lanes(first + position, -position, end - position);
      if constexpr (Step == 2) {
        const int next = position + lanes;
        __builtin_prefetch(first + next_channel + greater(next, 0));
        values = every_other<0>(values, prologue.of_lanes(first + next, -next, end - next));
      }
      if (mends_padding) {
        values = prologue.of_gathered(
            first, [&](int lane) { return column + lane < length ? columns[column + lane] : -1; });
      }
      store(target + row + column, values);
    };
    int column = 0;
    int position = start;
    for (; position < 0 && column < length; column += lanes, position += Step * lanes) {
      copy_edge(column, position);
    }
    for (; position + Step * lanes <= end; column += lanes, position += Step * lanes) {
      __builtin_prefetch(first + next_channel + position);
      if (Step == 2) __builtin_prefetch(first + next_channel + position + lanes);
      const Vec values = load(first + position);
      store(target + row + column,
            prologue(Step == 1 ? values : every_other<0>(values, load(first + position + lanes))));
    }
    for (; column < length; column += lanes, position += Step * lanes) copy_edge(column, position);
  };
  for_each_staged_row(staging, run, copy, [&](int row) { fill_with_zeros(target + row, length); });
}

template <class Element>
[[gnu::flatten]] void stage_one_by_one(const Staging& staging, int run, const Element* channel,
                                       const Affine<float>* by, float* target) {
  const VectorPrologue prologue(by, 1);
  const int length = staging.run_length;
  const std::int64_t* const columns = staging.columns + run * length;
  const auto copy = [&](std::int64_t source, int row) {
    for (int column = 0; column < length; column += lanes) {
      store(target + row + column, prologue.of_gathered(channel + source, [&](int lane) {
        return column + lane < length ? columns[column + lane] : -1;
      }));
    }
  };
  for_each_staged_row(staging, run, copy, [&](int row) { fill_with_zeros(target + row, length); });
}

/// Up to a vector of channels from an input whose channels are neighbours.
template <class Element>
[[gnu::flatten]] void stage_transposed(const Staging& staging, int run, const Element* first,
                                       int channels, const Affine<float>* by, float* target) {
  const VectorPrologue prologue(by, channels);
  const int length = staging.run_length;
  const int pitch = staging.channel_pitch;
  const std::int64_t* const columns = staging.columns + run * length;
  const auto copy = [&](std::int64_t source, int row) {
    for (int column = 0; column < length; column += lanes) {
      Vec square[lanes];
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        const std::int64_t offset = column + i < length ? columns[column + i] : -1;
        square[i] =
            offset < 0 ? Vec(0) : prologue(load_lanes(first + (source + offset), 0, channels));
      }
      transpose(square);
      VOXFUSE_UNROLL_ALL
      for (int i = 0; i < lanes; ++i) {
        if (i < channels) store(target + (i * pitch + row + column), square[i]);
      }
    }
  };
  for_each_staged_row(staging, run, copy, [&](int row) {
    for (int i = 0; i < channels; ++i) fill_with_zeros(target + (i * pitch + row), length);
  });
}

inline void stage(const Staging& staging) {
  const TensorRef& tensor = staging.tensor;
  const bool by_rows = tensor.w == 1 && staging.step <= 2;
  const bool by_channels = !by_rows && tensor.c == 1 && staging.channels > 1;
  with_elements(tensor, [&](const auto* elements) {
    for (int channel = 0; channel < staging.channels; channel += by_channels ? lanes : 1) {
      const auto* const source = elements + (staging.first + channel * tensor.c);
      float* const target = staging.target + channel * staging.channel_pitch;
      const Affine<float>* const by = staging.prologue ? staging.prologue + channel : nullptr;
      for (int run = 0; run < staging.run_count; ++run) {
        if (by_channels) {
          stage_transposed(staging, run, source, lesser(staging.channels - channel, lanes), by,
                           target);
        } else if (!by_rows) {
          stage_one_by_one(staging, run, source, by, target);
        } else if (staging.step == 1) {
          stage_rows<1>(staging, run, source, by, target);
        } else {
          stage_rows<2>(staging, run, source, by, target);
        }
      }
    }
  });
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
