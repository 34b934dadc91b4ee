#include "geometry.hpp"

#include <algorithm>

namespace voxfuse::detail {

Shape Geometry::output_shape() const {
  Shape shape;
  if (batched) shape.push_back(samples);
  shape.push_back(std::int64_t{groups} * out_channels);
  for (const AxisGeometry& axis : axes) shape.push_back(axis.output);
  return shape;
}

double Geometry::flops() const {
  const Index3 voxels = transposed ? input() : output();
  return 2.0 * samples * groups * in_channels * out_channels *
         static_cast<double>(kernel().volume()) * static_cast<double>(voxels.volume());
}

std::int64_t Geometry::weight_index(int group, int out_channel, int in_channel, Index3 tap) const {
  const std::int64_t pair =
      transposed ? (std::int64_t{group} * in_channels + in_channel) * out_channels + out_channel
                 : (std::int64_t{group} * out_channels + out_channel) * in_channels + in_channel;
  return ((pair * axes[0].kernel + tap.d) * axes[1].kernel + tap.h) * axes[2].kernel + tap.w;
}

std::vector<AxisPhase> phases_of(const AxisGeometry& axis, bool transposed) {
  if (!transposed) {
    AxisPhase phase{.outputs = axis.output, .input_step = axis.stride};
    for (int k = 0; k < axis.kernel; ++k) {
      phase.taps.push_back({k, k * axis.dilation - axis.padding});
    }
    return {phase};
  }
  std::vector<AxisPhase> phases;
  for (int first = 0; first < std::min(axis.stride, axis.output); ++first) {
    AxisPhase phase{.first_output = first,
                    .outputs = (axis.output - first - 1) / axis.stride + 1,
                    .output_step = axis.stride};
    for (int k = axis.kernel - 1; k >= 0; --k) {
      const int distance = first + axis.padding - k * axis.dilation;
      if (distance % axis.stride == 0) phase.taps.push_back({k, distance / axis.stride});
    }
    phases.push_back(std::move(phase));
  }
  return phases;
}

}  // namespace voxfuse::detail
