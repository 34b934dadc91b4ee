// The opt-in math modes. Each is judged by its own bound.
#include <limits>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

TEST_CASE("Every mode keeps its bound on narrow, wide and strided layers", "[modes]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  const Setups modes{{.math = Math::tf32}, {.math = Math::fp16}, {.math = Math::bf16}};
  for (const int channels : {1, 3, 17, 40}) {
    Problem problem{.op = op, .input = {2, channels, 4, 9, 35}, .out_channels = 20, .padding = 1};
    check(problem, modes);
    problem.stride = 2;
    check(problem, {modes.front()});
  }
  check(transpose_355({1, 32, 2, 5, 40}), modes);
  check(norm_max(op, {2, 3, 9, 18, 34}), {{.intermediate = Reuse::recompute, .math = Math::tf32}});
}

TEST_CASE("tf32 keeps float32's range, and NaN its place", "[modes]") {
  const Problem problem = small_layer(Operator::conv3d);
  Tensors tensors = draw_tensors(problem);
  const double unit = GENERATE(0x1p66, 0x1p-66);
  for (double& x : tensors["input"].values) x *= unit;
  for (double& x : tensors["bias"].values) x *= unit;
  check(problem, tensors, {{.math = Math::tf32}});
  tensors["input"].values[300] = std::numeric_limits<double>::quiet_NaN();
  check(problem, tensors, {{.math = Math::tf32}});
}

TEST_CASE("Only the tensor-core engines round, and never doubles", "[modes]") {
  const Problem problem = with_precision(small_layer(Operator::conv3d),
                                         GENERATE(Precision::float32, Precision::float64));
  const Tensors tensors = draw_tensors(problem);
  const Array expected = reference(problem, tensors);
  for_each_plan(problem, tensors, {.math = Math::tf32}, [&](Planned& plan, const Target& target) {
    const double error = relative_error(plan.execute(tensors).output, expected);
    const bool has_tensor_cores =
        target.engine.ends_with("mma") || target.engine == "thin" || target.engine == "pipelined";
    CHECK((error > contract_bound(problem.precision)) == has_tensor_cores);
  });
}

}  // namespace
}  // namespace voxfuse::test
