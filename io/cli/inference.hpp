#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "computation.hpp"
#include "onnx/model/ports.hpp"

namespace voxfuse::cli {

using io::detail::onnx::Model;
using io::detail::onnx::Shapes;

struct NetworkOutput {
  std::string name;
  Shape shape;
  bool holds_indices = false;
};

struct TimedPass {
  std::string node;
  std::string pass;
  double milliseconds = 0;
};

/// Whether it can be translated for inputs of these shapes. Needs a `Runtime`.
[[nodiscard]] bool takes_shapes(const Model& model, const Shapes& inputs, Precision precision);

/// A model's network with its inputs and outputs, in one precision and the settings' layout.
class Inference {
 public:
  /// Plans the network, and allocates no input or output.
  Inference(const Model& model, const Shapes& inputs, Precision precision,
            const PlanSettings& settings);

  /// Takes an array for each input, and allocates the outputs, all NaN.
  void bind(Arrays inputs);
  /// Executes without waiting.
  void start();
  /// Each pass's median time over several runs.
  [[nodiscard]] std::vector<TimedPass> profile(int runs);

  [[nodiscard]] const std::vector<NetworkOutput>& outputs() const;
  [[nodiscard]] const DeviceArray& result(const std::string& output) const;
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] double flops() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  [[nodiscard]] std::size_t constant_bytes() const;
  /// Of the inputs and the outputs, without ghost cells.
  [[nodiscard]] std::size_t tensor_bytes() const;
  [[nodiscard]] std::size_t peak_bytes() const {
    return workspace_bytes() + constant_bytes() + tensor_bytes();
  }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace voxfuse::cli
