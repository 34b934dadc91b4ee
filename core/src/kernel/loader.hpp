// How every engine finds its input: padding is decided here and nowhere else.
#pragma once

#include <voxfuse/convolution.hpp>

#include "kernel/program.hpp"

namespace voxfuse::detail {

inline constexpr int in_zero_padding = -1;

/// The coordinate that supplies position `index` of a padded axis, or `in_zero_padding`.
/// Positions beyond any valid padding, which no output uses, read as zero too.
KOKKOS_FORCEINLINE_FUNCTION int source_of(int index, int extent, PaddingMode mode) {
  const auto inside = [&](int i) {
    return static_cast<unsigned>(i) < static_cast<unsigned>(extent);
  };
  if (inside(index)) return index;
  if (mode == PaddingMode::zeros) return in_zero_padding;
  if (mode == PaddingMode::replicate) return index < 0 ? 0 : extent - 1;
  if (mode == PaddingMode::reflect) {
    index = index < 0 ? -index : 2 * (extent - 1) - index;
  } else {
    index += index < 0 ? extent : -extent;
  }
  return inside(index) ? index : in_zero_padding;
}

/// A norm's apply step and its activation, which an engine runs on each input value as it loads it.
/// With y = (x + shift) * scale + offset, it gives y if y > 0, and else y * slope. Zero padding
/// stays zero.
struct Prologue {
  /// One row of channels for each sample, with `affine_padding` entries after the last. Or null.
  const Affine<float>* table = nullptr;
  std::int64_t pitch = 0;  ///< from one row to the next

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION const Affine<float>* at(int sample, int channel) const {
    return table + (stride_times(sample, pitch) + channel);
  }
};

/// What a prologue makes of one value.
KOKKOS_FORCEINLINE_FUNCTION float after_prologue(float x, const Affine<float>& by) {
  const float y = (x + by.shift) * by.scale + by.offset;
  return y > 0 ? y : y * by.slope;
}

struct Loader {
  TensorRef tensor{};
  Index3 extents{};
  PaddingMode mode = PaddingMode::zeros;
  Prologue prologue{};  ///< only for an engine that `applies_prologue`

  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION int source_plane(int d) const {
    return source_of(d, extents.d, mode);
  }

  /// The offset of a position within its plane; negative in zero padding.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset_in_plane(int h, int w) const {
    const int row = source_of(h, extents.h, mode);
    const int column = source_of(w, extents.w, mode);
    return (row | column) < 0 ? in_zero_padding
                              : stride_times(row, tensor.h) + stride_times(column, tensor.w);
  }

  /// The offset of a position within its channel; negative in zero padding.
  [[nodiscard]] KOKKOS_FORCEINLINE_FUNCTION std::int64_t offset(Index3 position) const {
    const int plane = source_plane(position.d);
    const std::int64_t in_plane = offset_in_plane(position.h, position.w);
    return plane < 0 || in_plane < 0 ? in_zero_padding : stride_times(plane, tensor.d) + in_plane;
  }
};

}  // namespace voxfuse::detail
