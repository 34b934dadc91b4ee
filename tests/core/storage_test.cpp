// Tensors stored in two bytes. In `Math::fp32` only the output is rounded, and only once.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/random_problem.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Precision each_two_byte_type() { return GENERATE(Precision::float16, Precision::bfloat16); }

/// Float32's error tips few values over to the next number. Rounding twice would tip a quarter.
void check_rounds_once(const Problem& problem, const Tensors& tensors, const Setups& setups) {
  check(problem, tensors, setups);
  const Array expected = reference(problem, tensors);
  for (const Setup& setup : setups) {
    for_each_plan(problem, tensors, setup, [&](Planned& plan, const Target& /*target*/) {
      const Array output = plan.execute(tensors).output;
      std::size_t tipped = 0;
      for (std::size_t i = 0; i < expected.values.size(); ++i) {
        if (output.values.at(i) != rounded(expected.values[i], problem.precision)) ++tipped;
      }
      CHECK(tipped <= 1 + expected.values.size() / 30);
    });
  }
}

TEST_CASE("Two-byte tensors in narrow, wide, grouped and strided layers", "[storage]") {
  const Precision type = each_two_byte_type();
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  for (const int channels : {1, 3, 17, 40}) {
    Problem problem{.op = op,
                    .input = {2, channels, 3, 9, 35},
                    .out_channels = 34,
                    .padding = 1,
                    .precision = type};
    check_rounds_once(problem, draw_tensors(problem),
                      {{}, {.input = Layout::channels_last, .output = Layout::channels_last}});
    check(problem, {{.math = Math::fp16}, {.input = Layout::ghost_cells, .math = Math::bf16}});
    problem.stride = 2;
    check(problem);
    problem.stride = 1;
    problem.out_channels = problem.groups = channels;
    check(problem);
  }
}

TEST_CASE("What passes hand to each other is not rounded", "[storage]") {
  const Precision type = each_two_byte_type();
  const std::vector<Steps> tails{
      {{.op = "instance_norm"}, {.op = "leaky_relu"}},
      {{.op = "group_norm", .num_groups = 2}, {.op = "add", .by = "skip"}, {.op = "gelu"}},
      {{.op = "avg_pool3d", .kernel_size = 2}},
      {{.op = "avg_pool3d", .kernel_size = 3, .stride = 1}},
      {{.op = "softmax", .over = "d"}},
      {{.op = "sum", .over = "c"}},
      {{.op = "mean", .over = "dhw"}}};
  for (const Operator op : {Operator::conv3d, Operator::none}) {
    for (const Steps& tail : tails) {
      Problem problem = with_precision(small_layer(op, tail), type);
      if (tail.size() == 3) {
        problem.operands["skip"] = {2, 6, 5, 7, 19};
        problem.inputs = {"skip"};
      }
      check_rounds_once(problem, draw_tensors(problem), both_intermediates());
    }
  }
}

TEST_CASE("A value beyond float16's range may pass before a norm", "[storage]") {
  Problem problem = with_precision(
      small_layer(Operator::conv3d, {{.op = "group_norm", .num_groups = 2}}), Precision::float16);
  Tensors tensors = with_input_times(problem, 0x1p12);
  for (double& weight : tensors["weight"].values) weight *= 0x1p12;
  check(problem, tensors, {{.intermediate = Reuse::store}, {.math = Math::tf32}});
}

TEST_CASE("In fp16 and bf16, the value before a norm lives in the output", "[storage]") {
  const Precision type = each_two_byte_type();
  const Problem problem = with_precision(
      tiled_layer(Operator::conv3d, {{.op = "instance_norm"}, {.op = "leaky_relu"}}), type);
  const Tensors tensors = draw_tensors(problem);
  const Setup setup{.intermediate = Reuse::store,
                    .math = type == Precision::float16 ? Math::fp16 : Math::bf16};
  check(problem, tensors, {setup});
  const auto plan = host_plan(problem, tensors, setup);
  CHECK(plan->workspace_bytes() < element_count(plan->output_shape()));
}

TEST_CASE("Two-byte tensors keep NaN and infinity, and overflow to infinity", "[storage]") {
  const Problem problem = with_precision(small_layer(Operator::conv3d), each_two_byte_type());
  check(problem, with_spoilt_voxels(problem, GENERATE(infinity, not_a_number)));

  const Problem huge = with_precision(small_layer(Operator::none, {{.op = "multiply", .by = 1e5}}),
                                      Precision::float16);
  const Tensors tensors = draw_tensors(huge);
  Array expected = reference(huge, tensors);
  for (double& value : expected.values) value = rounded(value, huge.precision);
  REQUIRE(std::ranges::max(expected.values) == infinity);
  for_each_plan(huge, tensors, {}, [&](Planned& plan, const Target& /*target*/) {
    CHECK(plan.execute(tensors).output.values == expected.values);
  });
}

TEST_CASE("Constants of any type suit tensors of any type", "[storage]") {
  const Problem problem = with_precision(norm_max(Operator::conv3d), each_two_byte_type());
  const Tensors tensors = draw_tensors(problem);
  check(problem, tensors, {{.constant_precision = Precision::float64}});
  check(with_precision(problem, Precision::float64), tensors,
        {{.operands = Layout::left, .constant_precision = problem.precision}});
}

TEST_CASE("Random problems in two bytes", "[storage]") {
  constexpr std::uint64_t seeds = 300;
  std::uint64_t checked = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    INFO("seed " << seed);
    const Problem problem =
        with_precision(seed % 2 == 0 ? random_problem(seed, 5) : random_fusable_problem(seed),
                       seed / 2 % 2 == 0 ? Precision::float16 : Precision::bfloat16);
    const Tensors tensors = draw_tensors(problem, seed);
    // Leaves out results that the type cannot hold, and those that float32 gets wrong.
    Array plain = reference(problem, tensors, Precision::float32);
    for (double& value : plain.values) value = rounded(value, problem.precision);
    const double bound = 0.6 * contract_bound(problem.precision);
    if (!contract_breach(plain, reference(problem, tensors), bound).empty()) continue;
    const auto layout = static_cast<Layout>(seed % 5);
    check(problem, tensors,
          {{.input = layout,
            .output = layout,
            .operands = layout,
            .intermediate = static_cast<Reuse>(seed % 3)}});
    ++checked;
  }
  CHECK(checked > seeds * 3 / 4);
}

}  // namespace
}  // namespace voxfuse::test
