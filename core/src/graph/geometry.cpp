#include "graph/geometry.hpp"

#include <algorithm>

namespace voxfuse::detail {
namespace {

struct AxisTap {
  int kernel_index;
  int offset;
};

using AxisPhase = std::vector<AxisTap>;

std::vector<AxisPhase> axis_phases(const AxisGeometry& axis, bool transposed) {
  std::vector<AxisPhase> phases(transposed ? std::min(axis.stride, axis.output) : 1);
  if (!transposed) {
    for (int k = 0; k < axis.kernel; ++k)
      phases[0].push_back({k, k * axis.dilation - axis.padding});
    return phases;
  }
  for (int phase = 0; phase < std::ssize(phases); ++phase) {
    for (int k = axis.kernel - 1; k >= 0; --k) {
      const int distance = phase + axis.padding - k * axis.dilation;
      if (distance % axis.stride == 0) phases[phase].push_back({k, distance / axis.stride});
    }
  }
  return phases;
}

Phase product(const AxisPhase& planes, const AxisPhase& rows, const AxisPhase& columns) {
  Phase taps;
  for (const AxisTap& d : planes) {
    for (const AxisTap& h : rows) {
      for (const AxisTap& w : columns) {
        taps.push_back(
            {{d.kernel_index, h.kernel_index, w.kernel_index}, {d.offset, h.offset, w.offset}});
      }
    }
  }
  return taps;
}

}  // namespace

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

std::vector<Phase> phases_of(const Geometry& geometry) {
  const auto along_h = axis_phases(geometry.axes[1], geometry.transposed);
  const auto along_w = axis_phases(geometry.axes[2], geometry.transposed);
  std::vector<Phase> phases;
  for (const AxisPhase& d : axis_phases(geometry.axes[0], geometry.transposed)) {
    for (const AxisPhase& h : along_h) {
      for (const AxisPhase& w : along_w) phases.push_back(product(d, h, w));
    }
  }
  return phases;
}

}  // namespace voxfuse::detail
