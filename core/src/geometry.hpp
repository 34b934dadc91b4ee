// A checked convolution, and its form as ordinary gathers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>
#include <voxfuse/convolution.hpp>

#include "kernel/indexing.hpp"

namespace voxfuse::detail {

struct AxisGeometry {
  int input = 1;
  int output = 1;
  int kernel = 1;
  int stride = 1;
  int padding = 0;  ///< before the data
  int dilation = 1;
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

  /// One field of all three axes: `along(&AxisGeometry::kernel)`.
  [[nodiscard]] Index3 along(int AxisGeometry::*field) const {
    return {axes[0].*field, axes[1].*field, axes[2].*field};
  }
  [[nodiscard]] Index3 input() const { return along(&AxisGeometry::input); }
  [[nodiscard]] Index3 output() const { return along(&AxisGeometry::output); }
  [[nodiscard]] Index3 kernel() const { return along(&AxisGeometry::kernel); }
  [[nodiscard]] Shape output_shape() const;
  [[nodiscard]] double flops() const;
  /// Where a weight lies in PyTorch's layout. `in_channel` counts within the group.
  [[nodiscard]] std::int64_t weight_index(int group, int out_channel, int in_channel,
                                          Index3 tap) const;
};

void check_input_shape(const Shape& input);

/// Checks every argument and throws an Error that names the one at fault.
Geometry make_geometry(const Convolution& convolution, const Shape& input);

struct AxisTap {
  int kernel_index;
  int offset;
};

/// Along one axis, output `first_output + i * output_step` is the sum over the taps of input
/// `i * input_step + offset`. A convolution has one phase; a transposed one has `stride` phases.
struct AxisPhase {
  int first_output = 0;
  int outputs = 0;
  int output_step = 1;
  int input_step = 1;
  std::vector<AxisTap> taps{};  ///< by rising offset
};

std::vector<AxisPhase> phases_of(const AxisGeometry& axis, bool transposed);

}  // namespace voxfuse::detail
