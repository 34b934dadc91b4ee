// What the engines expect a layer to take between two inner tensors, before any partition is
// planned.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <voxfuse/detail/network_base.hpp>

#include "engines/device.hpp"

namespace voxfuse::detail {

/// How a layer runs in the network whose weights are to be shared.
struct Precedent {
  bool is_transposed;
  std::string engine;
  WeightFormat format;
};
/// By the partitions' names.
using Precedents = std::map<std::string, Precedent>;

class Estimator {
 public:
  /// Keeps references to the device and the options.
  Estimator(const Device& device, const NetworkOptions& options, ElementType arithmetic,
            ElementType inner, bool channels_last, Precedents precedents = {})
      : device_(device),
        options_(options),
        arithmetic_(arithmetic),
        inner_(inner),
        channels_last_(channels_last),
        precedents_(std::move(precedents)) {}

  /// Beyond the time that moving its input and output takes.
  [[nodiscard]] double seconds(const Geometry& geometry) const;
  /// Of a pass that reads and writes a tensor of this shape.
  [[nodiscard]] double pass_seconds(const Shape& shape) const;
  /// Whether the best engine that applies a prologue beats the best after such a pass. It may be a
  /// little slower where it `saves_copy` of a large input.
  [[nodiscard]] bool prologue_pays(const Geometry& geometry, bool is_large, bool saves_copy) const;
  /// Whether a rewrite should make this layer: as in the precedents, or else if it `pays`.
  [[nodiscard]] bool has_layer(const std::string& name, bool is_transposed,
                               const std::function<bool()>& pays) const;

 private:
  /// With a prologue, among the engines that apply it.
  [[nodiscard]] double least_seconds(const Geometry& geometry, bool has_prologue) const;

  const Device& device_;
  const NetworkOptions& options_;
  ElementType arithmetic_;
  ElementType inner_;
  bool channels_last_;
  Precedents precedents_;
  mutable std::map<std::pair<Geometry, bool>, double> known_;
};

}  // namespace voxfuse::detail
