#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>
#include <voxfuse/math.hpp>

#include "cases/case_spec.hpp"
#include "device.hpp"

namespace voxfuse::cli {

/// A case's tensors by name: "input", "weight", "bias" if there is one, and the operands.
using Arrays = std::map<std::string, DeviceArray>;

/// `voxfuse::Intermediate`, whose header needs Kokkos.
enum class Reuse { cheapest, store, recompute };

/// The options that `run` and `bench` share.
struct PlanSettings {
  Math math = Math::fp32;
  Layout layout = Layout::row_major;
  std::string engine{};
  std::vector<std::string> without_engines{};
  Reuse intermediate = Reuse::cheapest;
  bool tune = false;
  bool describe = false;
};

/// A case's plan with its input and output, in the input's precision and the settings' layout.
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
  [[nodiscard]] double flops() const;
  [[nodiscard]] double teraflops(double milliseconds) const;
  /// Without what only a process's first plan pays.
  [[nodiscard]] double planning_milliseconds() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// The accuracy contract's bound on the relative RMS error.
[[nodiscard]] double rms_bound(Precision precision, Math math);

/// The case's result in float64, by the portable engine.
[[nodiscard]] DeviceArray compute_reference(const io::detail::CaseSpec& spec, Arrays arrays);

}  // namespace voxfuse::cli
