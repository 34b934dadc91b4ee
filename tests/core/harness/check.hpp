// Runs a problem on every engine and judges it against the reference.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/harness/difference.hpp"
#include "core/harness/planned.hpp"
#include "core/harness/setup.hpp"
#include "core/reference/problem.hpp"

namespace voxfuse::test {

struct Judging {
  /// Each is judged alone, so that large values cannot hide the error of small ones.
  std::vector<Part> parts{Part{}};
  /// Allows 4 times the error of the reference in float32, if that is more than the bound.
  bool ill_conditioned = false;
};

using Setups = std::vector<Setup>;

/// Whether it is a fault for the engine to decline. Engines may take more than this.
[[nodiscard]] bool is_meant_for(const std::string& engine, const Problem& problem);

/// With no convolution there is no engine to choose, only a space.
[[nodiscard]] std::vector<Target> targets_for(const Problem& problem);

/// The bound on the error of each part, in the default mode.
[[nodiscard]] std::vector<double> bounds_for(const Problem& problem, const Tensors& tensors,
                                             const Array& expected, const Judging& judging);

/// A few bright voxels may hold all of a field's error, so one evaluation can be lucky.
inline constexpr int field_trials = 3;

/// Whether plain float32 meets the bound with room to spare, and on too many elements for luck.
/// Each further trial scales the input a little, so that the roundings fall anew.
[[nodiscard]] bool is_well_conditioned(const Problem& problem, Tensors tensors, int trials = 1);

/// Checks the result under each setup, on every engine that takes the problem. Each output of a
/// bare convolution is also held to the local bound.
void check(const Problem& problem, const Tensors& tensors, const Setups& setups = {Setup{}},
           const Judging& judging = {});
/// With the values of `draw_tensors`.
void check(const Problem& problem, const Setups& setups = {Setup{}});

/// Checks the plan of each engine, and then each that a tighter workspace limit brings out. So the
/// fused schedules run even where the cost model prefers another.
void check_schedules(const Problem& problem, const Tensors& tensors, const Judging& judging = {},
                     const Setup& setup = {});
/// With the values of `draw_tensors`.
void check_schedules(const Problem& problem);

/// The portable engine's plan on the host, which is the same whatever GPU there is.
[[nodiscard]] std::unique_ptr<Planned> host_plan(const Problem& problem, const Tensors& tensors,
                                                 const Setup& setup = {});

/// Checks that `host_plan` can do with a quarter of the convolution's result as its workspace, that
/// it then launches this many kernels, and that its description has each of `words`.
void check_fusion(const Problem& problem, std::size_t kernels,
                  const std::vector<std::string>& words);

/// Stored and recomputed, the two ways to get past a norm.
[[nodiscard]] Setups both_intermediates();

/// Calls `body` with a plan on each engine that takes the problem. An engine may decline only what
/// it is not meant for. A failure in `body` prints the problem, the setup and the plan.
void for_each_plan(const Problem& problem, const Tensors& tensors, const Setup& setup,
                   const std::function<void(Planned&, const Target&)>& body);

/// Executes the plan once and checks it against the reference for `tensors`.
void check_execution(const Planned& plan, const Problem& problem, const Tensors& tensors);

/// Checks that `action` throws a voxfuse::Error for `argument`, with each of `words` in its text.
void check_refusal(const std::function<void()>& action, const std::string& argument,
                   const std::vector<std::string>& words = {});

}  // namespace voxfuse::test
