// The reference and the judge are tested too, on values that can be worked out on paper.
#include <cmath>
#include <limits>
#include <vector>

#include "core/harness/check.hpp"
#include "core/reference/reference.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Numbers = std::vector<double>;

Array row(const Numbers& values) {
  return {{1, 1, 1, 1, static_cast<std::int64_t>(values.size())}, values};
}

/// The row (1, 2, 3) under the kernel (10, 1).
Numbers result_of(Problem problem) {
  problem.input = {1, 1, 1, 1, 3};
  problem.kernel = {1, 1, 2};
  problem.bias = false;
  return reference(problem, {{"input", row({1, 2, 3})}, {"weight", row({10, 1})}}).values;
}

TEST_CASE("The reference convolves, pads and transposes", "[reference]") {
  const PerAxis one{0, 0, 1};
  CHECK(result_of({}) == Numbers{12, 23});
  CHECK(result_of({.dilation = {1, 1, 2}}) == Numbers{13});
  CHECK(result_of({.padding = one}) == Numbers{1, 12, 23, 30});
  CHECK(result_of({.padding = one, .padding_mode = "reflect"}) == Numbers{21, 12, 23, 32});
  CHECK(result_of({.padding = one, .padding_mode = "replicate"}) == Numbers{11, 12, 23, 33});
  CHECK(result_of({.padding = one, .padding_mode = "circular"}) == Numbers{31, 12, 23, 31});
  CHECK(result_of({.op = Operator::conv_transpose3d}) == Numbers{10, 21, 32, 3});
  CHECK(result_of({.op = Operator::conv_transpose3d, .stride = {1, 1, 2}, .output_padding = one}) ==
        Numbers{10, 1, 20, 2, 30, 3, 0});
}

TEST_CASE("The reference applies steps", "[reference]") {
  CHECK(result_of({.tail = {{.op = "instance_norm", .eps = 0}}}) == Numbers{-1, 1});
  CHECK(
      result_of({.tail = {{.op = "avg_pool3d", .kernel_size = {1, 1, 2}, .padding = {0, 0, 1}}}}) ==
      Numbers{6, 11.5});
  CHECK(result_of({.tail = {{.op = "max", .over = "w", .keepdim = true},
                            {.op = "subtract", .by = "conv"}}}) == Numbers{11, 0});
}

TEST_CASE("The judge applies both rules of the contract", "[reference]") {
  const Array ones = filled({1000}, 1);
  CHECK(contract_breach(filled({1000}, 1 + 1.9e-6), ones, 2e-6).empty());
  CHECK_THAT(contract_breach(filled({1000}, 1 + 2.1e-6), ones, 2e-6), contains("error 2.1e-06"));
  Array one_off = ones;
  one_off.values[7] += 2.1e-5;
  CHECK_THAT(contract_breach(one_off, ones, 2e-6), contains("[7]"));
  CHECK(contract_breach(one_off, ones, 2e-6, [](const Extents& at) { return at[0] != 7; }).empty());
  CHECK_THAT(contract_breach(filled({10, 100}, 1), ones, 2e-6), contains("shape"));
  CHECK_FALSE(contract_breach(filled({3}, 3e-5), filled({3}, 0), 2e-6).empty());
}

TEST_CASE("The judge tells numbers, NaN, the infinities and unwritten apart", "[reference]") {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const Numbers kinds{1, infinity, -infinity, std::nan(""), unwritten};
  for (const double& actual : kinds) {
    for (const double& expected : kinds) {
      CAPTURE(actual, expected);
      CHECK(contract_breach(row({1, actual}), row({1, expected}), 2e-6).empty() ==
            (&actual == &expected));
    }
  }
}

}  // namespace
}  // namespace voxfuse::test
