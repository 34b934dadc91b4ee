// What the engines expect a layer to take between two inner tensors, before any partition is
// planned.
#pragma once

#include <map>
#include <utility>
#include <voxfuse/detail/network_base.hpp>

#include "engines/device.hpp"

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

  /// Beyond the time that moving its input and output takes.
  [[nodiscard]] double seconds(const Geometry& geometry) const;
  /// Of a pass that reads and writes a tensor of this shape.
  [[nodiscard]] double pass_seconds(const Shape& shape) const;
  /// Whether the best engine that applies a prologue beats the best after such a pass. It may be a
  /// little slower where it `saves_copy` of a large input.
  [[nodiscard]] bool prologue_pays(const Geometry& geometry, bool is_large, bool saves_copy) const;

 private:
  /// With a prologue, among the engines that apply it.
  [[nodiscard]] double least_seconds(const Geometry& geometry, bool has_prologue) const;

  const Device& device_;
  const NetworkOptions& options_;
  ElementType arithmetic_;
  ElementType inner_;
  bool channels_last_;
  mutable std::map<std::pair<Geometry, bool>, double> known_;
};

}  // namespace voxfuse::detail
