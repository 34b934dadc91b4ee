// What the engines expect a layer to take between two inner tensors, before any stage is planned.
#pragma once

#include <voxfuse/detail/network_base.hpp>

#include "device.hpp"

namespace voxfuse::detail {

class Estimator {
 public:
  /// Keeps references to the device and the options.
  Estimator(const Device& device, const NetworkOptions& options, ElementType arithmetic,
            ElementType inner, bool channels_last)
      : device_(device),
        options_(options),
        arithmetic_(arithmetic),
        inner_(inner),
        channels_last_(channels_last) {}

  [[nodiscard]] double seconds(const Geometry& geometry) const;
  /// Of a pass that reads and writes a tensor of this shape.
  [[nodiscard]] double pass_seconds(const Shape& shape) const;
  /// Whether the best engine that applies a prologue beats the others after such a pass.
  [[nodiscard]] bool prologue_pays(const Geometry& geometry) const;

 private:
  struct Best {
    double applying;
    double other;
  };

  [[nodiscard]] Best best_for(const Geometry& geometry, bool has_prologue) const;

  const Device& device_;
  const NetworkOptions& options_;
  ElementType arithmetic_;
  ElementType inner_;
  bool channels_last_;
};

}  // namespace voxfuse::detail
