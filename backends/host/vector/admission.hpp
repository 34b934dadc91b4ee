// Applies the rule of winograd/rule.hpp to a box. Lanes are tiles side by side along w.
#pragma once

#include "host/vector/transforms.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

inline void weigh(const Staging& staging, const float* scales, bool adds, StagedMass mass) {
  const int channels = staging.channels;
  const std::ptrdiff_t pitch = staging.channel_pitch;
  const float* const staged = staging.target;
  for (int at = 0; at < pitch; at += lanes) {
    winograd::Mass<Vec> sums{0, 0};
    if (adds) sums = {load(mass.magnitudes + at), load(mass.squares + at)};
    for (int channel = 0; channel < channels; ++channel) {
      const Vec x = scales[channel] * load(staged + (channel * pitch + at));
      sums += {magnitude(x), x * x};
    }
    store(mass.magnitudes + at, sums.magnitudes);
    store(mass.squares + at, sums.squares);
  }
}

/// Sums the taps of each output of a filter.
template <class F, class At>
VOXFUSE_INLINE winograd::Mass<Vec> window_of(int output, const At& at) {
  winograd::Mass<Vec> sums = at(output);
  VOXFUSE_UNROLL_ALL
  for (int tap = 1; tap <= F::points - F::outputs; ++tap) sums += at(output + tap);
  return sums;
}

/// `first` is where the tile is staged, and `wanted` says which of its outputs are voxels.
template <class D, class H>
VOXFUSE_INLINE Vec margin_of_tile(const Admission& job, int first, Index3 wanted) {
  using Mass = winograd::Mass<Vec>;
  Mass rows[H::outputs][D::points];
  Vec squared_error = 0;
  VOXFUSE_UNROLL_ALL
  for (int d = 0; d < D::points; ++d) {
    Mass line[H::points] = {};
    for (int tap = 0; tap < job.taps; ++tap) {
      const int start = first + job.tile.plane_offsets[d] + job.tap_offsets[tap];
      VOXFUSE_UNROLL_ALL
      for (int h = 0; h < H::points; ++h) {
        const int at = start + job.tile.row_offsets[h];
        line[h] += {load(job.mass.magnitudes + at), load(job.mass.squares + at)};
      }
    }
    Vec of_plane = 0;
    VOXFUSE_UNROLL_ALL
    for (int h = 0; h < H::points; ++h) of_plane += job.rule.row_shares[h] * line[h].squares;
    squared_error += job.rule.plane_shares[d] * of_plane;
    VOXFUSE_UNROLL_ALL
    for (int h = 0; h < H::outputs; ++h)
      rows[h][d] = window_of<H>(h, [&](int i) { return line[i]; });
  }
  winograd::TileTest<VectorMachine, Vec> test(job.rule, VectorMachine::sqrt(squared_error));
  for (int h = 0; h < wanted.h; ++h) {
    for (int d = 0; d < wanted.d; ++d)
      test.include(window_of<D>(d, [&](int i) { return rows[h][i]; }));
  }
  return test.margin();
}

template <class D, class H>
[[gnu::flatten]] bool admits_as(const Admission& job, Index3 extents) {
  Vec margin = 0;
  for_each_tile_row(D::outputs, H::outputs, extents, [&](int /*tile*/, Index3 at, Index3 size) {
    const int first =
        at.d / D::outputs * job.tile.staged_plane_pitch + at.h / H::outputs * job.row_pitch;
    for (int column = 0; column < size.w; column += lanes) {
      const Vec of_tiles = margin_of_tile<D, H>(job, first + column, size);
      margin = VectorMachine::min(margin, first_lanes(of_tiles, size.w - column, 0));
    }
  });
  return sum_of_lanes(margin) >= 0;
}

inline bool admits(const Admission& job, Index3 extents) {
  bool is_admitted = false;
  with_filter(job.tile.d, [&](auto d) {
    with_filter(job.tile.h,
                [&](auto h) { is_admitted = admits_as<decltype(d), decltype(h)>(job, extents); });
  });
  return is_admitted;
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
