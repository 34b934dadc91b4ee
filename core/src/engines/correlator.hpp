// What a network needs of a way to compute the gradient of a convolution's weight.
#pragma once

#include <string>

#include "graph/geometry.hpp"
#include "kernel/loader.hpp"

namespace voxfuse::detail {

struct CorrelationProblem {
  Geometry geometry;  ///< never transposed
  ElementType arithmetic;
  bool may_round;       ///< the factors, as the math mode allows
  ElementType outputs;  ///< as the two are stored
  ElementType inputs;
  bool outputs_have_channels_last = false;
  bool inputs_have_channels_last = false;
};

/// It has chosen its tiles for one problem. The weights are few and the voxels many, so teams share
/// each sum, and a second pass adds their parts in order.
class Correlator {
 public:
  virtual ~Correlator() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual int parts() const = 0;
  /// An estimate, or 0 where the layouts hardly matter.
  [[nodiscard]] virtual double seconds() const { return 0; }
  /// Enqueues the pass that writes the sums, as [part][weight in PyTorch's order].
  virtual void launch(const TensorRef& outputs, const Loader& inputs, void* sums) const = 0;
};

}  // namespace voxfuse::detail
