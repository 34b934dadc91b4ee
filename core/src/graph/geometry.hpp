// A checked convolution, and its form as ordinary gathers.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>
#include <voxfuse/convolution.hpp>

#include "tensor/extents.hpp"

namespace voxfuse::detail {

struct AxisGeometry {
  int input = 1;
  int output = 1;
  int kernel = 1;
  int stride = 1;
  int padding = 0;  ///< before the data
  int dilation = 1;

  auto operator<=>(const AxisGeometry&) const = default;
};

struct Geometry {
  bool transposed = false;
  bool batched = true;
  int samples = 0;
  int groups = 1;
  int in_channels = 0;   ///< of one group
  int out_channels = 0;  ///< of one group
  std::array<AxisGeometry, 3> axes{};
  PaddingMode padding_mode = PaddingMode::zeros;

  auto operator<=>(const Geometry&) const = default;

  /// One field of all three axes: `along(&AxisGeometry::kernel)`.
  [[nodiscard]] Index3 along(int AxisGeometry::*field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field};
  }
  [[nodiscard]] Index3 input() const { return along(&AxisGeometry::input); }
  [[nodiscard]] Index3 output() const { return along(&AxisGeometry::output); }
  [[nodiscard]] Index3 kernel() const { return along(&AxisGeometry::kernel); }
  /// Output voxels from one cell to the next, each cell holding one voxel of each phase.
  [[nodiscard]] Index3 output_step() const {
    return transposed ? along(&AxisGeometry::stride) : Index3{1, 1, 1};
  }
  [[nodiscard]] Index3 phase_counts() const { return phases_in(output(), output_step()); }
  [[nodiscard]] Index3 input_step() const {
    return transposed ? Index3{1, 1, 1} : along(&AxisGeometry::stride);
  }
  [[nodiscard]] Shape output_shape() const;
  [[nodiscard]] double flops() const;
  [[nodiscard]] std::int64_t weight_count() const {
    return kernel().volume() * groups * in_channels * out_channels;
  }
  /// Where a weight lies in PyTorch's layout. `in_channel` counts within the group.
  [[nodiscard]] std::int64_t weight_index(int group, int out_channel, int in_channel,
                                          Index3 tap) const;
};

inline const Tensor& weight_of(const Convolution& convolution) {
  return std::visit([](const auto& layer) -> const Tensor& { return layer.weight; }, convolution);
}

inline const Tensor& bias_of(const Convolution& convolution) {
  return std::visit([](const auto& layer) -> const Tensor& { return layer.bias; }, convolution);
}

void check_input_shape(const Shape& input);

/// Checks every argument and throws an Error that names the one at fault.
Geometry make_geometry(const Convolution& convolution, const Shape& input);

struct Correlation;
Geometry geometry_of(const Correlation& how, const Shape& outputs, const Shape& inputs);

struct Tap {
  Index3 kernel_index;
  Index3 offset;
};

/// A phase's voxel in cell `i` is the sum over its taps of the input at `i * input_step + offset`.
/// A convolution has one phase; a transposed one has one for each voxel of a cell.
using Phase = std::vector<Tap>;

/// The phases in row-major order, each with its taps by rising offset.
std::vector<Phase> phases_of(const Geometry& geometry);

}  // namespace voxfuse::detail
