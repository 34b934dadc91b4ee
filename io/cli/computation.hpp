#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/graph.hpp>
#include <voxfuse/named.hpp>
#include <voxfuse/options.hpp>

#include "cases/case_spec.hpp"
#include "device.hpp"
#include "onnx/model/ports.hpp"

namespace voxfuse::cli {

using onnx::Model;
using onnx::Shapes;

/// Tensors by name. A case has "input", "weight", "bias" if there is one, and the operands.
using Arrays = std::map<std::string, DeviceArray>;

/// The options that `run` and `bench` share.
struct PlanSettings {
  Math math = Math::fp32;
  Layout layout = Layout::row_major;
  std::string engine{};
  std::vector<std::string> without_engines{};
  Intermediate intermediate = Intermediate::cheapest;
  bool tune = false;
  bool describe = false;
};

/// A case's plan or a model's network, with whole inputs and outputs of one type, in the settings'
/// layout. A case's are named "input" and "output".
class Computation {
 public:
  /// Plans for the input among the arrays, and binds it.
  Computation(const CaseSpec& spec, const Arrays& arrays, const PlanSettings& settings);
  /// Plans, and allocates no input or output.
  Computation(const Model& model, const Shapes& inputs, ElementType type,
              const PlanSettings& settings);

  /// Throws unless the host has room for what `bind` and a run will fill.
  void check_room() const;
  /// Takes an array for each input. The outputs start as NaN, so that a value that is left out
  /// cannot pass as right.
  void bind(Arrays inputs);
  /// Executes without waiting.
  void start();
  /// Executes, waits, and returns the wall-clock milliseconds.
  double run();
  /// Each pass's median time over several runs. Of a model only.
  [[nodiscard]] std::vector<PassTime> profile(int runs);
  /// The median time to replace these weights of a model.
  [[nodiscard]] double replacing_milliseconds(const Arrays& weights, int runs);

  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  [[nodiscard]] const DeviceArray& output(const std::string& name = "output") const;
  /// Empty for a model.
  [[nodiscard]] std::string engine() const;
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] double flops() const;
  [[nodiscard]] double teraflops(double milliseconds) const;
  /// For a case, without what only a process's first plan pays.
  [[nodiscard]] double planning_milliseconds() const;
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

/// The case's result in float64, by the portable engine.
[[nodiscard]] DeviceArray compute_reference(const CaseSpec& spec, Arrays arrays);

}  // namespace voxfuse::cli
