#include "core/harness/check.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <voxfuse/error.hpp>

#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {

bool is_meant_for(const std::string& engine, const Problem& problem) {
  if (engine == "pointwise") {
    const auto is_all = [](const auto& numbers, std::int64_t number) {
      return std::ranges::count(numbers, number) == std::ssize(numbers);
    };
    return is_all(problem.kernel, 1) && is_all(problem.stride, 1) && is_all(problem.padding, 0) &&
           !problem.padding_end && is_all(problem.output_padding, 0) && problem.groups == 1 &&
           problem.precision != Precision::float64 && problem.out_channels <= 16 &&
           in_channels(problem) <= 256;
  }
  if (engine == "stencil") {
    const bool is_plain =
        std::ranges::max(problem.stride) == 1 && std::ranges::max(problem.dilation) == 1;
    const std::int64_t size = problem.kernel[2];
    return is_plain && problem.precision != Precision::float64 && problem.kernel[1] == size &&
           (size == 3 || size == 5 || size == 7) && in_channels(problem) / problem.groups <= 16;
  }
  if (engine.starts_with("tiled")) {
    const std::int64_t stride = std::ranges::max(problem.stride);
    const std::int64_t width = problem.kernel[2];
    const bool is_common = problem.precision != Precision::float64 && stride <= 2 &&
                           std::ranges::max(problem.dilation) == 1 &&
                           std::ranges::max(problem.kernel) <= 5 &&
                           (stride == 1 || (width > 1 && width < 5));
    return is_common &&
           (engine == "tiled" ||
            (stride == 1 && problem.kernel[1] >= 3 && width % 2 == 1 &&
             in_channels(problem) / problem.groups >= 8 && in_channels(problem) <= 128 &&
             std::ranges::count(problem.tail, "softmax", &Step::op) == 0));
  }
  if (engine == "simd") {
    return std::ranges::max(problem.stride) <= 8 && std::ranges::max(problem.kernel) <= 16;
  }
  if (engine == "winograd") {
    const auto has_filter = [&](std::size_t axis) {
      return (problem.kernel[axis] == 3 || problem.kernel[axis] == 5) &&
             problem.dilation[axis] == 1;
    };
    return problem.precision != Precision::float64 && std::ranges::max(problem.stride) == 1 &&
           has_filter(0) && has_filter(1) && in_channels(problem) <= 256 &&
           std::ranges::count(problem.tail, "softmax", &Step::op) == 0;
  }
  if (engine != "mma" && engine != "pipelined") return engine.empty() || engine == "portable";
  constexpr std::int64_t mma_terms = 512;
  constexpr std::int64_t widest_span = 7;  // the halo of a wider one may not fit in team scratch
  constexpr std::int64_t widest_strided_span = 3;
  const std::int64_t stride = *std::max_element(problem.stride.begin(), problem.stride.end());
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const std::int64_t span = problem.dilation[axis] * (problem.kernel[axis] - 1) + 1;
    if (span > (stride == 1 ? widest_span : widest_strided_span)) return false;
  }
  if (problem.precision == Precision::float64 || stride > 2) return false;
  if (engine == "pipelined") {
    constexpr std::int64_t most_blocks = 256;  // each has its own tables
    return problem.groups <= most_blocks && problem.out_channels <= 16 * most_blocks;
  }
  return terms_per_output(problem) <= mma_terms;
}

std::vector<Target> targets_for(const Problem& problem) {
  std::vector<Target> targets = all_targets();
  if (problem.op == Operator::none) {
    std::erase_if(targets, [](const Target& target) { return target.engine != "portable"; });
    for (Target& target : targets) target.engine.clear();
  }
  return targets;
}

std::vector<double> bounds_for(const Problem& problem, const Tensors& tensors,
                               const Array& expected, const Judging& judging) {
  std::vector<double> bounds(judging.parts.size(), contract_bound(problem.precision));
  if (judging.ill_conditioned) {
    REQUIRE(problem.precision == Precision::float32);
    const Array plain = reference(problem, tensors, Precision::float32);
    for (std::size_t part = 0; part < bounds.size(); ++part) {
      bounds[part] =
          std::max(bounds[part], 4 * relative_error(plain, expected, judging.parts[part]));
    }
  }
  return bounds;
}

bool is_well_conditioned(const Problem& problem, Tensors tensors, int trials) {
  constexpr std::size_t fewest_elements = 16;
  for (int trial = 0; trial < trials; ++trial) {
    const Array expected = reference(problem, tensors);
    const Array plain = reference(problem, tensors, Precision::float32);
    if (expected.values.size() < fewest_elements || !(relative_error(plain, expected) > 0) ||
        !contract_breach(plain, expected, contract_bound(Precision::float32) / 5).empty()) {
      return false;
    }
    for (double& x : tensors.at("input").values) x = rounded(x * 1.0001, Precision::float32);
  }
  return true;
}

namespace {

std::unique_ptr<Planned> plan_unless_declined(const Problem& problem, const Tensors& tensors,
                                              const Target& target, const Setup& setup) {
  try {
    return make_plan(problem, tensors, target, setup);
  } catch (const Error& error) {
    // It fuses no lines and few reductions, and the setup may leave no room for the stored values.
    const auto reduces = [](const Step& step) {
      return !step.over.empty() || step.op.ends_with("pool3d");
    };
    const bool lacks_room =
        error.argument() == "workspace" ||
        (error.argument() == "engine" && setup.intermediate == Reuse::recompute);
    const bool needs_room =
        lacks_room && target.engine == "pipelined" && std::ranges::any_of(problem.tail, reduces);
    if (!needs_room && (error.argument() != "engine" || is_meant_for(target.engine, problem))) {
      FAIL_CHECK("refused: " << error.what());
    }
    return nullptr;
  }
}

void judge(const Execution& execution, const Array& expected, const std::vector<Part>& parts,
           const std::vector<double>& bounds) {
  CHECK(execution.stray_writes == 0);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    const std::string breach =
        contract_breach(execution.output, expected, bounds[part], parts[part]);
    if (!breach.empty())
      FAIL_CHECK("part " << part + 1 << " of " << parts.size() << ": " << breach);
  }
}

/// For each output of a bare convolution, the sum of the magnitudes of its terms.
std::optional<Array> magnitudes_of(const Problem& problem, Tensors tensors) {
  if (problem.op == Operator::none || !problem.head.empty() || !problem.tail.empty()) {
    return std::nullopt;
  }
  for (auto& named : tensors) {
    for (double& value : named.second.values) value = std::abs(value);
  }
  return reference(problem, tensors);
}

/// Nothing if no schedule needs less workspace than `plan`.
std::unique_ptr<Planned> leaner_plan(const Planned& plan, const Problem& problem,
                                     const Tensors& tensors, const Target& target, Setup setup) {
  if (plan.workspace_bytes() == 0) return nullptr;
  setup.workspace_limit = plan.workspace_bytes() - 1;
  try {
    return make_plan(problem, tensors, target, setup);
  } catch (const Error& error) {
    if (error.argument() != "workspace") throw;
    return nullptr;
  }
}

}  // namespace

void for_each_plan(const Problem& problem, const Tensors& tensors, const Setup& setup,
                   const std::function<void(Planned&, const Target&)>& body) {
  INFO(to_json(problem));
  const std::vector<Target> targets = targets_for(problem);
  REQUIRE_FALSE(targets.empty());
  for (const Target& target : targets) {
    INFO(to_text(problem.precision) << ", " << to_text(target) << ", " << to_text(setup));
    const auto plan = plan_unless_declined(problem, tensors, target, setup);
    if (!plan) continue;
    INFO(plan->describe());
    CHECK(plan->engine() == target.engine);
    // Caught here, an exception is reported with the problem, and the other engines still run.
    CHECK_NOTHROW(body(*plan, target));
  }
}

void check(const Problem& problem, const Tensors& tensors, const Setups& setups,
           const Judging& judging) {
  const Array expected = reference(problem, tensors);
  const std::vector<double> strict_bounds = bounds_for(problem, tensors, expected, judging);
  const std::optional<Array> magnitudes = magnitudes_of(problem, tensors);
  for (const Setup& setup : setups) {
    std::vector<double> bounds = strict_bounds;
    double local_bound =
        problem.precision == Precision::float32 ? 4e-6 : contract_bound(problem.precision);
    if (setup.math != Math::fp32) {
      const bool in_bfloat16 = problem.precision == Precision::bfloat16;
      local_bound = error_bound(in_bfloat16 ? Math::bf16 : setup.math);
      bounds.assign(bounds.size(), local_bound);
    }
    for_each_plan(problem, tensors, setup, [&](Planned& plan, const Target& /*target*/) {
      const Execution execution = plan.execute(tensors);
      judge(execution, expected, judging.parts, bounds);
      if (!magnitudes) return;
      const std::string breach =
          local_breach(execution.output, expected, *magnitudes, local_bound, problem.precision);
      if (!breach.empty()) FAIL_CHECK(breach);
    });
  }
}

void check(const Problem& problem, const Setups& setups) {
  check(problem, draw_tensors(problem), setups);
}

void check_schedules(const Problem& problem, const Tensors& tensors, const Judging& judging,
                     const Setup& setup) {
  const Array expected = reference(problem, tensors);
  const std::vector<double> bounds = bounds_for(problem, tensors, expected, judging);
  for_each_plan(problem, tensors, setup, [&](Planned& cheapest, const Target& target) {
    judge(cheapest.execute(tensors), expected, judging.parts, bounds);
    for (auto plan = leaner_plan(cheapest, problem, tensors, target, setup); plan;
         plan = leaner_plan(*plan, problem, tensors, target, setup)) {
      INFO("with less workspace: " << plan->describe());
      judge(plan->execute(tensors), expected, judging.parts, bounds);
    }
  });
}

void check_schedules(const Problem& problem) { check_schedules(problem, draw_tensors(problem)); }

std::unique_ptr<Planned> host_plan(const Problem& problem, const Tensors& tensors,
                                   const Setup& setup) {
  return make_plan(problem, tensors,
                   {.on_host = true, .engine = problem.op == Operator::none ? "" : "portable"},
                   setup);
}

void check_fusion(const Problem& problem, std::size_t kernels,
                  const std::vector<std::string>& words) {
  const Tensors tensors = draw_tensors(problem);
  Problem alone = problem;
  alone.tail.clear();
  const std::size_t elements = element_count(host_plan(alone, tensors)->output_shape());
  INFO(to_json(problem));
  const auto plan = host_plan(problem, tensors, {.workspace_limit = elements * sizeof(float) / 4});
  INFO(plan->describe());
  CHECK(plan->execute(tensors).events.kernels.size() == kernels);
  for (const std::string& word : words) CHECK_THAT(plan->describe(), contains(word));
}

Setups both_intermediates() {
  return {{.intermediate = Reuse::store}, {.intermediate = Reuse::recompute}};
}

void check_execution(const Planned& plan, const Problem& problem, const Tensors& tensors) {
  judge(plan.execute(tensors), reference(problem, tensors), {Part{}},
        {contract_bound(problem.precision)});
}

void check_refusal(const std::function<void()>& action, const std::string& argument,
                   const std::vector<std::string>& words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    INFO(message);
    CHECK(error.argument() == argument);
    for (const std::string& word : words) CHECK_THAT(message, contains(word));
    return;
  }
  FAIL_CHECK("accepted, but should be refused for its " << argument);
}

}  // namespace voxfuse::test
