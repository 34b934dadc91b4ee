#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// Its convolution's result, if stored, takes `stored_bytes`.
Problem large_norm_max() { return norm_max(Operator::conv3d, {2, 3, 10, 18, 34}); }
constexpr std::size_t stored_bytes = sizeof(float) * 2 * 16 * 8 * 16 * 32;

/// Between them, these need every kind of pass.
std::vector<Problem> varied_problems() {
  Problem strided = small_layer(Operator::conv_transpose3d, {{.op = "avg_pool3d", .kernel_size = 2},
                                                             {.op = "softmax", .over = "dhw"},
                                                             {.op = "sum", .over = "n"}});
  strided.stride = 2;
  Problem residual = small_layer(Operator::conv3d, {{.op = "add", .by = "skip"}});
  residual.head = {{.op = "batch_norm"}};
  residual.operands = {{"skip", {2, 6, 5, 7, 19}}};
  residual.inputs = {"skip"};
  return {transpose_355({1, 20, 2, 5, 9}, 20), large_norm_max(), strided, residual,
          small_layer(Operator::none, {{.op = "group_norm", .num_groups = 2}})};
}

void for_each_varied_plan(const std::function<void(Planned&, const Tensors&)>& body) {
  for (const Problem& problem : varied_problems()) {
    const Tensors tensors = draw_tensors(problem);
    for (const Setup& setup : both_intermediates()) {
      for_each_plan(problem, tensors, setup,
                    [&](Planned& plan, const Target& /*target*/) { body(plan, tensors); });
    }
  }
}

TEST_CASE("A plan reports its shape, work, engine and workspace", "[plan]") {
  const Problem problem = large_norm_max();
  for_each_plan(problem, draw_tensors(problem), {}, [](Planned& plan, const Target& target) {
    CHECK(plan.output_shape() == Extents{2, 8, 16, 32});
    CHECK(plan.flops() == 2.0 * (2 * 16 * 8 * 16 * 32) * (3 * 27));
    for (const char* word : {target.engine.c_str(), "pass", "tile", "workspace"}) {
      CHECK_THAT(plan.describe(), contains(word));
    }
  });
}

TEST_CASE("A plan counts its copies of the weights and the operands", "[plan]") {
  Problem problem = small_layer(Operator::conv3d);
  const std::size_t alone = host_plan(problem, draw_tensors(problem))->constant_bytes();
  CHECK(alone >= sizeof(float) * 6 * 3 * 27);
  problem.tail = {{.op = "add", .by = "field"}};
  problem.operands["field"] = {6, 5, 7, 19};
  CHECK(host_plan(problem, draw_tensors(problem))->constant_bytes() >=
        alone + sizeof(float) * 6 * 5 * 7 * 19);
  problem.inputs = {"field"};
  CHECK(host_plan(problem, draw_tensors(problem))->constant_bytes() == alone);
}

TEST_CASE("A transposed convolution counts one product for each input and tap", "[plan]") {
  Problem problem = transpose_355({2, 4, 3, 5, 7}, 6);
  problem.stride = 2;
  problem.groups = 2;
  CHECK(make_plan(problem, draw_tensors(problem))->flops() == 2.0 * (2 * 4 * 3 * 5 * 7) * (3 * 75));
}

TEST_CASE("Recomputing needs less workspace than the convolution's result", "[plan]") {
  const Problem problem = large_norm_max();
  const Tensors tensors = draw_tensors(problem);
  for_each_plan(problem, tensors, {.intermediate = Reuse::store}, [](Planned& plan, const Target&) {
    CHECK(plan.workspace_bytes() >= stored_bytes);
  });
  for_each_plan(
      problem, tensors, {.intermediate = Reuse::recompute},
      [](Planned& plan, const Target&) { CHECK(plan.workspace_bytes() < stored_bytes / 2); });
}

TEST_CASE("A plan stays within a workspace limit, or is refused", "[plan]") {
  const Problem problem = large_norm_max();
  const Tensors tensors = draw_tensors(problem);
  constexpr std::size_t limit = stored_bytes / 2;
  for (const Setup& setup : {Setup{.workspace_limit = limit}, Setup{.lent_bytes = limit}}) {
    for_each_plan(problem, tensors, setup, [&](Planned& plan, const Target& /*target*/) {
      CHECK(plan.workspace_bytes() <= limit);
      check_execution(plan, problem, tensors);
    });
  }
  for_each_plan(problem, tensors, {}, [&](Planned& /*unlimited*/, const Target& target) {
    for (const Setup& setup : {Setup{.workspace_limit = 17}, Setup{.lent_bytes = 17}}) {
      check_refusal([&] { (void)make_plan(problem, tensors, target, setup); }, "workspace", {"17"});
    }
  });
}

TEST_CASE("A lent workspace of exactly the reported size is enough", "[plan]") {
  for (const Problem& problem : varied_problems()) {
    const Tensors tensors = draw_tensors(problem);
    for (const Setup& setup : both_intermediates()) {
      for_each_plan(problem, tensors, setup, [&](Planned& own, const Target& target) {
        Setup lending = setup;
        lending.lent_bytes = own.workspace_bytes();
        const auto plan = make_plan(problem, tensors, target, lending);
        check_execution(*plan, problem, tensors);
        if (own.workspace_bytes() == 0) return;
        CHECK(plan->planning_events().allocations.size() <
              own.planning_events().allocations.size());
      });
    }
  }
}

TEST_CASE("A plan runs on new inputs and keeps nothing from earlier ones", "[plan]") {
  for (const Problem& problem : varied_problems()) {
    const Tensors first = draw_tensors(problem);
    Tensors spoilt = first;
    spoilt["input"] = filled(problem.input, std::numeric_limits<double>::quiet_NaN());
    Tensors second = draw_tensors(problem, 1);
    for (auto& [name, array] : second) {
      if (name != "input" && !problem.inputs.contains(name)) array = first.at(name);
    }
    for_each_plan(problem, first, {}, [&](Planned& plan, const Target& /*target*/) {
      check_execution(plan, problem, first);
      check_execution(plan, problem, spoilt);
      check_execution(plan, problem, second);
    });
  }
}

TEST_CASE("Results are bit-identical from run to run", "[plan]") {
  for_each_varied_plan([](Planned& plan, const Tensors& tensors) {
    const Array first = plan.execute(tensors).output;
    for (int run = 0; run < 5; ++run) {
      const bool identical = plan.execute(tensors).output.values == first.values;
      CHECK(identical);
    }
  });
}

TEST_CASE("Weights and operands are replaced without planning again", "[plan]") {
  Problem problem = norm_max(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  problem.head = {{.op = "add", .by = "offset"}};
  problem.tail[1].bias = "shift";
  problem.operands["offset"] = {3, 1, 1, 1};
  problem.operands["shift"] = {16};
  const Tensors planned = draw_tensors(problem);
  Tensors other = draw_tensors(problem, 1);
  for (double& weight : other["weight"].values) weight *= 0x1p30;  // an old scale would not do
  other["weight"].values[5] *= 0x1p-60;                            // nor the old size

  for_each_plan(problem, planned, {}, [&](Planned& plan, const Target& /*target*/) {
    Tensors current = planned;
    for (const char* name : {"weight", "bias"}) current[name] = other.at(name);
    plan.set_weights(current);
    check_execution(plan, problem, current);

    for (const auto& operand : problem.operands) current[operand.first] = other.at(operand.first);
    plan.set_operands(problem, current);
    check_execution(plan, problem, current);

    for (const char* name : {"weight", "bias"}) current[name] = planned.at(name);
    plan.set_weights(current);
    check_execution(plan, problem, current);
  });
}

TEST_CASE("A refused replacement leaves the plan as it was", "[plan]") {
  const Problem problem = norm_max(Operator::conv3d);
  const Tensors tensors = draw_tensors(problem);
  const auto plan = make_plan(problem, tensors);

  Tensors wrong = draw_tensors(problem, 1);
  wrong["bias"] = filled({15}, 1);
  check_refusal([&] { plan->set_weights(wrong); }, "bias", {"15"});
  wrong = draw_tensors(problem, 1);
  wrong["weight"] = filled({16, 3, 3, 3, 2}, 1);
  check_refusal([&] { plan->set_weights(wrong); }, "weight", {"(16, 3, 3, 3, 2)"});
  wrong["multiplier"] = filled({1, 1, 1, 19}, 1);
  check_refusal([&] { plan->set_operands(problem, wrong); }, "tail");
  Problem other = problem;
  other.tail[2] = {.op = "tanh"};
  check_refusal([&] { plan->set_operands(other, draw_tensors(problem, 1)); }, "tail");
  other.tail = {};
  check_refusal([&] { plan->set_operands(other, tensors); }, "tail");

  check_execution(*plan, problem, tensors);
}

TEST_CASE("execute neither allocates nor fences, even the first time", "[tools]") {
  for_each_varied_plan([](Planned& plan, const Tensors& tensors) {
    for (int run = 0; run < 2; ++run) {
      const Events events = plan.execute(tensors).events;
      CHECK_FALSE(events.kernels.empty());
      CHECK(events.allocations == std::vector<std::string>{});
      CHECK(events.fences == std::vector<std::string>{});
    }
  });
}

TEST_CASE("Kernels and allocations are labelled", "[tools]") {
  for_each_varied_plan([](Planned& plan, const Tensors& tensors) {
    for (const std::string& label : plan.execute(tensors).events.kernels) {
      CHECK_THAT(label, Catch::Matchers::StartsWith("voxfuse::"));
    }
    const Events& planning = plan.planning_events();
    CHECK_FALSE(planning.allocations.empty());
    for (const auto* labels : {&planning.kernels, &planning.allocations}) {
      for (const std::string& label : *labels) {
        // Kokkos names its own scratch memory, and the kernels that fill and copy Views.
        if (!label.starts_with("Kokkos::")) {
          CHECK_THAT(label, Catch::Matchers::StartsWith("voxfuse::"));
        }
      }
    }
  });
}

TEST_CASE("The two headline layers stay on a tuned engine at other sizes", "[tuned]") {
  const std::vector<Target> targets = all_targets();
  if (std::none_of(targets.begin(), targets.end(),
                   [](const Target& target) { return target.engine == "mma"; })) {
    return skip("this build or this device has no tensor-core engine");
  }
  std::vector<Problem> problems{norm_max(Operator::conv3d, {128, 3, 16, 32, 32}),
                                norm_max(Operator::conv3d, {50, 3, 17, 33, 31}),
                                norm_max(Operator::conv3d, {32, 4, 24, 40, 48}, 24)};
  if (std::any_of(targets.begin(), targets.end(),
                  [](const Target& target) { return target.engine == "pipelined"; })) {
    problems.push_back(transpose_355({16, 32, 64, 64, 64}));
    problems.push_back(transpose_355({3, 32, 61, 67, 59}));
    problems.push_back(transpose_355({2, 40, 48, 48, 100}, 96));
  }
  for (const Problem& problem : problems) {
    Problem no_samples = problem;  // a plan needs no input values
    no_samples.input[0] = 0;
    const auto plan = make_plan(problem, draw_tensors(no_samples));
    INFO(to_json(problem) << '\n' << plan->describe());
    CHECK(plan->engine() != "portable");
    if (problem.tail.empty()) CHECK(plan->workspace_bytes() <= 64'000'000);
  }
}

}  // namespace
}  // namespace voxfuse::test
