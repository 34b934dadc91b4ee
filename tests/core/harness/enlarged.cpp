#include "core/harness/enlarged.hpp"

#include <algorithm>
#include <cmath>
#include <voxfuse/error.hpp>

#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

constexpr std::size_t depth_axis = 2;

/// The problem that the reference computes.
Problem small_problem(const Enlarged& enlarged) {
  Problem small = enlarged.problem;
  for (std::size_t axis = 0; axis < small.input.size(); ++axis) {
    const std::int64_t period = enlarged.period.at(axis);
    small.input[axis] = std::min(small.input[axis], 3 * period + small.input[axis] % period);
  }
  if (enlarged.stretches_depth) small.input[depth_axis] = enlarged.period[depth_axis];
  return small;
}

Tensors periodic_tensors(const Enlarged& enlarged, const Problem& small) {
  Tensors tensors = draw_tensors(small);
  const Array drawn = tensors.at("input");
  for_each_index(small.input, [&](Extents index, std::size_t position) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] %= enlarged.period[axis];
    const double value = enlarged.input ? enlarged.input(index, drawn.at(index)) : drawn.at(index);
    tensors["input"].values[position] = rounded(value, small.precision);
  });
  return tensors;
}

/// `block` is the input or the result of the small problem, and `shape` that of the large one's.
Repeated repeated(const Enlarged& enlarged, const Problem& small, const Array& block,
                  const Extents& shape) {
  Repeated result{.block = block};
  for (std::size_t axis = 0; axis < result.axes.size(); ++axis) {
    const auto extent = static_cast<int>(shape.at(axis));
    const auto block_extent = static_cast<int>(block.shape.at(axis));
    RepeatedAxis& along = result.axes[axis] = {extent, block_extent, extent};
    if (extent == block_extent) continue;
    if (enlarged.stretches_depth && axis == depth_axis) {
      along.stretch = extent / block_extent;
    } else {
      const std::int64_t more_periods =
          (enlarged.problem.input[axis] - small.input[axis]) / enlarged.period[axis];
      along.period = static_cast<int>((extent - block_extent) / more_periods);
    }
  }
  return result;
}

/// Nothing if the engine declines, as it may.
std::unique_ptr<Planned> large_plan(const Enlarged& enlarged, const Tensors& tensors,
                                    const Target& target, const Setup& setup) {
  try {
    return make_plan(enlarged.problem, tensors, target, setup);
  } catch (const Error& error) {
    if (std::string(error.what()).ends_with("cannot allocate")) throw ShortOfMemory(error.what());
    const bool may_decline = enlarged.may_decline.contains(target.engine) ||
                             !is_meant_for(target.engine, enlarged.problem);
    // An engine that needs a copy of the input declines where the limit has no room for one.
    if (!may_decline || (error.argument() != "engine" && error.argument() != "workspace")) {
      FAIL_CHECK("refused: " << error.what());
    }
    return nullptr;
  }
}

}  // namespace

void check_enlarged(const Enlarged& enlarged, const Setups& setups) {
  const Problem& problem = enlarged.problem;
  INFO(to_json(problem));
  const Problem small = small_problem(enlarged);
  const Tensors tensors = periodic_tensors(enlarged, small);
  Array expected = reference(small, tensors);
  const double strict_bound =
      bounds_for(small, tensors, expected, {.ill_conditioned = enlarged.ill_conditioned}).front();
  const double blocks = static_cast<double>(element_count(problem.input)) /
                        static_cast<double>(element_count(small.input));
  for (double& value : expected.values) value *= std::pow(blocks, enlarged.power_of_blocks);
  const Repeated input = repeated(enlarged, small, tensors.at("input"), problem.input);

  for (const Setup& setup : setups) {
    const double bound = setup.math == Math::fp32 ? strict_bound : error_bound(setup.math);
    for (const Target& target : targets_for(problem)) {
      if (target.on_host) continue;
      INFO(to_text(problem.precision) << ", " << to_text(target) << ", " << to_text(setup));
      try {
        const auto plan = large_plan(enlarged, tensors, target, setup);
        if (!plan) continue;
        INFO(plan->describe());
        const Comparison comparison =
            plan->compare_repeated(input, repeated(enlarged, small, expected, plan->output_shape()),
                                   element_tolerance(expected, bound));
        CHECK(comparison.error <= bound);
        CHECK(comparison.wrong == Comparison{}.wrong);
      } catch (const ShortOfMemory& shortage) {
        skip(to_json(problem) + ": " + shortage.what());
      }
    }
  }
}

}  // namespace voxfuse::test
