// The KernelBench problems that use a 3D convolution, shrunk. kernelbench_small.json is the output
// of `perf/shrink.py perf/cases/kernelbench.json`.
#include <array>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "core/harness/check.hpp"
#include "kernelbench_file.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using nlohmann::json;

PerAxis triple_of(const json& value) {
  const auto [d, h, w] = value.get<std::array<std::int64_t, 3>>();
  return {d, h, w};
}

/// Refuses a field that it does not know, as the reference would not see it either.
void read_field(Step& step, const std::string& key, const json& value) {
  if (key == "op") {
    value.get_to(step.op);
  } else if (key == "by" && value.is_number()) {
    step.by = value.get<double>();
  } else if (key == "by") {
    step.by = value.get<std::string>();
  } else if (key == "over") {
    for (const json& axis : value) step.over += axis.get<std::string>();
  } else if (key == "keepdim") {
    value.get_to(step.keepdim);
  } else if (key == "negative_slope") {
    value.get_to(step.negative_slope);
  } else if (key == "min" || key == "max") {
    (key == "min" ? step.min : step.max) = value.get<double>();
  } else if (key == "kernel_size") {
    step.kernel_size = triple_of(value);
  } else if (key == "num_groups") {
    value.get_to(step.num_groups);
  } else if (key == "weight" || key == "bias") {
    value.get_to(key == "weight" ? step.weight : step.bias);
  } else if (key == "eps") {
    value.get_to(step.eps);
  } else if (key == "save") {
    value.get_to(step.save);
  } else if (key != "training" || !value.get<bool>()) {
    throw std::invalid_argument("this test does not read a step's " + key);
  }
}

Steps steps_of(const json& list) {
  Steps steps;
  for (const json& fields : list) {
    Step& step = steps.emplace_back();
    for (const auto& field : fields.items()) read_field(step, field.key(), field.value());
  }
  return steps;
}

Problem problem_of(const json& listed) {
  Problem problem{.op = listed.at("op") == "conv3d" ? Operator::conv3d : Operator::conv_transpose3d,
                  .input = listed.at("input").get<Extents>(),
                  .out_channels = listed.at("out_channels").get<std::int64_t>(),
                  .kernel = triple_of(listed.at("kernel")),
                  .stride = triple_of(listed.at("stride")),
                  .padding = triple_of(listed.at("padding")),
                  .output_padding = triple_of(listed.at("output_padding")),
                  .dilation = triple_of(listed.at("dilation")),
                  .groups = listed.at("groups").get<std::int64_t>(),
                  .bias = listed.at("bias").get<bool>(),
                  .head = steps_of(listed.value("head", json::array())),
                  .tail = steps_of(listed.at("tail"))};
  if (listed.contains("operands")) listed.at("operands").get_to(problem.operands);
  if (problem.operands.contains("skip")) problem.inputs.insert("skip");
  return problem;
}

TEST_CASE("All 42 KernelBench problems meet the accuracy contract", "[kernelbench]") {
  std::ifstream file(VOXFUSE_KERNELBENCH_FILE);
  const json cases = json::parse(file);
  CHECK(cases.size() == 42);
  for (const json& listed : cases) {
    const auto name = listed.at("name").get<std::string>();
    INFO(name);
    const Problem problem = problem_of(listed);
    Tensors tensors = draw_tensors(problem);
    // As in the benchmark, the input is in [0, 1).
    for (double& x : tensors["input"].values) x = std::abs(x);
    check(problem, tensors, {Setup{}}, {.ill_conditioned = name == "l2_023"});
  }
}

}  // namespace
}  // namespace voxfuse::test
