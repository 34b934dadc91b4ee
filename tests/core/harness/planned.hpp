// A voxfuse::Plan behind plain data, so that tests compile without Kokkos.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/harness/repeated.hpp"
#include "core/harness/setup.hpp"
#include "core/reference/problem.hpp"

namespace voxfuse::test {

/// Labels that Kokkos Tools callbacks received.
struct Events {
  std::vector<std::string> kernels{};
  std::vector<std::string> allocations{};
  std::vector<std::string> fences{};
};

struct Execution {
  Array output{};  ///< an element that was not written holds `unwritten`
  /// Changed elements around the output or the lent workspace, and in or around the inputs.
  std::size_t stray_writes = 0;
  Events events{};  ///< of `execute` alone
};

/// Outputs start as this. It is not NaN, so it also shows where NaN is the right result.
inline constexpr double unwritten = -0x1.2345p+120;

class Planned {
 public:
  Planned() = default;
  Planned(const Planned&) = delete;
  Planned(Planned&&) = delete;
  Planned& operator=(const Planned&) = delete;
  Planned& operator=(Planned&&) = delete;
  virtual ~Planned() = default;

  /// Takes "input" and the operands in `Problem::inputs` from `tensors`.
  [[nodiscard]] virtual Execution execute(const Tensors& tensors) const = 0;
  /// Executes so many times on "input", and counts the results whose bits are not the first's.
  /// Only for a target that is not `on_host`.
  [[nodiscard]] virtual int count_differing_runs(const Tensors& tensors, int runs) const = 0;
  /// Executes and compares on the device. Throws `ShortOfMemory` if the tensors do not fit.
  [[nodiscard]] virtual Comparison compare_repeated(const Repeated& input, const Repeated& expected,
                                                    double tolerance) const = 0;
  virtual void set_weights(const Tensors& tensors) = 0;
  /// Passes the head and the tail of `problem`.
  virtual void set_operands(const Problem& problem, const Tensors& tensors) = 0;

  [[nodiscard]] virtual Extents output_shape() const = 0;
  [[nodiscard]] virtual std::size_t workspace_bytes() const = 0;
  [[nodiscard]] virtual std::size_t constant_bytes() const = 0;
  [[nodiscard]] virtual std::string engine() const = 0;
  [[nodiscard]] virtual double flops() const = 0;
  [[nodiscard]] virtual std::string describe() const = 0;
  [[nodiscard]] virtual const Events& planning_events() const = 0;
};

/// Throws what the library throws. The Views of the constants are overwritten with NaN once the
/// plan is made, so every test also shows that the plan copied them.
[[nodiscard]] std::unique_ptr<Planned> make_plan(const Problem& problem, const Tensors& tensors,
                                                 const Target& target = {},
                                                 const Setup& setup = {});

}  // namespace voxfuse::test
