#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <voxfuse/math.hpp>

#include "cases/case_spec.hpp"
#include "device.hpp"

namespace voxfuse::cli {

/// A case's tensors by name: "input", "weight", "bias" if there is one, and the operands.
using Arrays = std::map<std::string, DeviceArray>;

/// The options that `run` and `bench` share.
struct PlanSettings {
  Math math = Math::fp32;
  std::string engine{};
  std::string intermediate = "cheapest";
  bool describe = false;
};

/// A case's plan with its input and output, in the input's precision.
class Computation {
 public:
  Computation(const io::detail::CaseSpec& spec, const Arrays& arrays, const PlanSettings& settings);

  /// Executes the plan, waits for it, and returns the wall-clock milliseconds.
  double run();
  /// Executes without waiting.
  void start();

  /// All NaN before the first run, so that a value that the plan leaves out cannot pass as right.
  [[nodiscard]] const DeviceArray& output() const;
  [[nodiscard]] std::string engine() const;
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The output and all that the plan allocates.
  [[nodiscard]] std::size_t own_bytes() const;
  [[nodiscard]] double teraflops(double milliseconds) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The case's result in float64, by the portable engine.
[[nodiscard]] DeviceArray compute_reference(const io::detail::CaseSpec& spec, Arrays arrays);

}  // namespace voxfuse::cli
