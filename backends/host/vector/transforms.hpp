// Winograd's transforms along d and h. Lanes run along w, so they need no shuffles.
#pragma once

#include "host/vector/elements.hpp"
#include "host/vector/machine.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

template <int Points, int Outputs>
struct Filter {
  static constexpr int points = Points;
  static constexpr int outputs = Outputs;
  static constexpr float a = inner_point;
  static constexpr float b = outer_point;

  /// Each point's input, by the product of (x - p) over all other finite points p.
  VOXFUSE_INLINE static void spread(Vec (&x)[Points]) {
    if constexpr (Points == 4) {
      const Vec middle = x[1];
      x[0] = x[2] - x[0];
      x[3] = x[3] - middle;
      x[1] = x[2] + middle;
      x[2] = x[2] - middle;
    } else if constexpr (Points == 6) {
      const Vec even_a = x[4] - b * b * x[2];
      const Vec odd_a = x[3] - b * b * x[1];
      const Vec even_b = x[4] - a * a * x[2];
      const Vec odd_b = x[3] - a * a * x[1];
      x[0] = (x[4] - (a * a + b * b) * x[2]) + a * a * b * b * x[0];
      x[5] = (x[5] - (a * a + b * b) * x[3]) + a * a * b * b * x[1];
      x[1] = even_a + a * odd_a;
      x[2] = even_a - a * odd_a;
      x[3] = even_b + b * odd_b;
      x[4] = even_b - b * odd_b;
    }
  }

  /// Output j weighs each finite point by its j-th power, and the last also takes infinity.
  VOXFUSE_INLINE static void collect(const Vec (&x)[Points], Vec (&y)[Outputs]) {
    if constexpr (Points == 1) {
      y[0] = x[0];
    } else if constexpr (Points == 4) {
      y[0] = x[0] + (x[1] + x[2]);
      y[1] = x[3] + (x[1] - x[2]);
    } else {
      const Vec even_a = x[1] + x[2];
      const Vec odd_a = x[1] - x[2];
      const Vec even_b = x[3] + x[4];
      const Vec odd_b = x[3] - x[4];
      y[0] = x[0] + even_a + even_b;
      if constexpr (Outputs == 2) {
        y[1] = (x[5] + a * odd_a) + b * odd_b;
      } else {
        y[1] = a * odd_a + b * odd_b;
        y[2] = a * a * even_a + b * b * even_b;
        y[3] = (x[5] + a * a * a * odd_a) + b * b * b * odd_b;
      }
    }
  }

  /// The mean square of a point's weights in the outputs.
  static constexpr float gain(int point) {
    if (point == 0) return 1.0F / Outputs;
    if (point == Points - 1) return gain(0);
    if (Points == 4) return 1;
    const float square = point <= 2 ? a * a : b * b;
    return (Outputs == 2 ? 1 + square : (1 + square) * (1 + square * square)) / Outputs;
  }

  /// What rounding errors in proportion to each point's value add to the square of an output.
  VOXFUSE_INLINE static Vec energy(const Vec (&x)[Points]) {
    if constexpr (Points == 1) return x[0] * x[0];
    Vec total = gain(0) * (x[0] * x[0] + x[Points - 1] * x[Points - 1]);
    VOXFUSE_UNROLL_ALL
    for (int i = 1; i < Points - 1; i += 2) total += gain(i) * (x[i] * x[i] + x[i + 1] * x[i + 1]);
    return total;
  }
};

template <class Body>
VOXFUSE_INLINE void with_filter(Filtering filtering, const Body& body) {
  if (filtering.points == 1) return body(Filter<1, 1>{});
  if (filtering.points == 4) return body(Filter<4, 2>{});
  filtering.outputs == 2 ? body(Filter<6, 2>{}) : body(Filter<6, 4>{});
}

template <class D, class H>
void transform_input_as(const InputTransform& shared) {
  const InputTransform job = shared;  // which no store can alias
  for (int plane = 0; plane < job.planes; ++plane) {
    for (int column = 0; column < job.columns; column += lanes) {
      const float* const source = job.staged + (plane * job.staged_plane_pitch + column);
      constexpr bool pivots = has_pivot(D::points, H::points);
      const auto middle_of = [&](int d) {
        const float* const first = source + job.plane_offsets[d];
        return load(first + job.row_offsets[(H::points - 1) / 2]) +
               load(first + job.row_offsets[H::points / 2]);
      };
      const Vec pivot =
          pivots ? 0.25F * (middle_of((D::points - 1) / 2) + middle_of(D::points / 2)) : 0;
      Vec across[H::points][D::points];
      VOXFUSE_UNROLL_ALL
      for (int d = 0; d < D::points; ++d) {
        const float* first = source + job.plane_offsets[d];
        asm("" : "+r"(first));
        Vec line[H::points];
        VOXFUSE_UNROLL_ALL
        for (int h = 0; h < H::points; ++h) line[h] = load(first + job.row_offsets[h]) - pivot;
        H::spread(line);
        VOXFUSE_UNROLL_ALL
        for (int h = 0; h < H::points; ++h) across[h][d] = line[h];
      }
      float* target = job.target + (plane * job.columns + column);
      VOXFUSE_UNROLL_ALL
      for (auto& line : across) {
        D::spread(line);
        VOXFUSE_UNROLL_ALL
        for (const Vec& value : line) {
          store(target, value);
          target += job.point_pitch;
          asm("" : "+r"(target));
        }
      }
      if (pivots) store(target, pivot);
    }
  }
}

inline void transform_input(const InputTransform& job) {
  // The inputs' transform does not depend on the number of outputs.
  const auto plain = [](Filtering axis) { return Filtering{axis.points, 2}; };
  with_filter(plain(job.d), [&](auto d) {
    with_filter(plain(job.h), [&](auto h) { transform_input_as<decltype(d), decltype(h)>(job); });
  });
}

/// One channel's sums over a slice.
struct ChannelEnergy {
  Vec energy = 0;
  Vec squares = 0;
};

/// One vector of one tile.
template <class D, class H, bool Whole>
VOXFUSE_INLINE void collect_tile(const float* products, std::ptrdiff_t point_pitch, int width,
                                 Index3 wanted, float* target, std::ptrdiff_t row_pitch,
                                 std::ptrdiff_t plane_pitch, ChannelEnergy& channel) {
  Vec across[D::outputs][H::points];
  Vec energy = 0;
  VOXFUSE_UNROLL_ALL
  for (int h = 0; h < H::points; ++h) {
    Vec line[D::points];
    VOXFUSE_UNROLL_ALL
    for (Vec& value : line) {
      value = load(products);
      products += point_pitch;
      asm("" : "+r"(products));
    }
    energy += H::gain(h) * D::energy(line);
    Vec outputs[D::outputs];
    D::collect(line, outputs);
    VOXFUSE_UNROLL_ALL
    for (int d = 0; d < D::outputs; ++d) across[d][h] = outputs[d];
  }
  const Vec level = has_pivot(D::points, H::points) ? load(products) : 0;
  const auto of_voxels = [&](Vec x) { return Whole ? x : first_lanes(x, width, 0); };
  channel.energy += static_cast<float>(wanted.d * wanted.h) * of_voxels(energy + level * level);
  Vec squares = 0;
  VOXFUSE_UNROLL_ALL
  for (int d = 0; d < D::outputs; ++d) {
    if (d >= wanted.d) break;
    Vec outputs[H::outputs];
    H::collect(across[d], outputs);
    VOXFUSE_UNROLL_ALL
    for (int h = 0; h < H::outputs; ++h) {
      if (h >= wanted.h) break;
      if (has_pivot(D::points, H::points)) outputs[h] += level;
      store(target + d * plane_pitch + h * row_pitch, outputs[h]);
      squares += outputs[h] * outputs[h];
    }
  }
  channel.squares += of_voxels(squares);
}

/// Calls `body(number, first voxel, extents)` for each row of tiles.
template <class Body>
VOXFUSE_INLINE void for_each_tile_row(int planes, int rows, Index3 extents, const Body& body) {
  for (int d = 0, number = 0; d < extents.d; d += planes) {
    for (int h = 0; h < extents.h; h += rows, ++number) {
      body(number, Index3{d, h, 0},
           Index3{lesser(extents.d - d, planes), lesser(extents.h - h, rows), extents.w});
    }
  }
}

template <class D, class H>
bool transform_output_as(const OutputTransform& job, const VectorSlice& slice) {
  constexpr float white_noise = 4.8F;  // the root of the energy over the outputs, at 6 x 6 points
  constexpr float most_ratio = white_noise * winograd::most_cancellation;
  const int row_pitch = slice.row_pitch;
  const int plane_pitch = slice.extents.h * row_pitch;
  const int point_pitch = job.point_pitch;
  for (int channel = 0; channel < slice.channels; ++channel) {
    ChannelEnergy sums;
    for_each_tile_row(D::outputs, H::outputs, slice.extents, [&](int tile, Index3 at, Index3 size) {
      const float* products = job.products + (channel * job.channel_pitch + job.tile_starts[tile]);
      float* target =
          slice.values + (channel * slice.pitch + at.d * plane_pitch + at.h * row_pitch);
      int column = 0;
      for (; column + lanes <= size.w; column += lanes) {
        collect_tile<D, H, true>(products + column, point_pitch, lanes, size, target + column,
                                 row_pitch, plane_pitch, sums);
      }
      if (column < size.w) {
        collect_tile<D, H, false>(products + column, point_pitch, size.w - column, size,
                                  target + column, row_pitch, plane_pitch, sums);
      }
    });
    if (sum_of_lanes(sums.energy) > most_ratio * most_ratio * sum_of_lanes(sums.squares))
      return false;
  }
  return true;
}

inline bool transform_output(const OutputTransform& job, const VectorSlice& slice) {
  bool is_sound = false;
  with_filter(job.d, [&](auto d) {
    with_filter(job.h, [&](auto h) {
      is_sound = transform_output_as<decltype(d), decltype(h)>(job, slice);
    });
  });
  return is_sound;
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
