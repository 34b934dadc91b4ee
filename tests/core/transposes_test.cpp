// Large tensors whose fastest axis is neither w nor c go through a row-major copy.
#include <algorithm>
#include <utility>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

Setup both_left() { return {.input = Layout::left, .output = Layout::left}; }

Problem large_layer(Extents input = {5, 3, 9, 31, 33}, Steps tail = {}) {
  return {.input = std::move(input),
          .out_channels = 4,
          .kernel = {1, 1, 3},
          .padding = {0, 0, 1},
          .tail = std::move(tail)};
}

/// Also checks the result.
std::ptrdiff_t transposes_of(const Problem& problem, const Setup& setup) {
  const Tensors tensors = draw_tensors(problem);
  check(problem, tensors, {setup});
  return std::ranges::count(host_plan(problem, tensors, setup)->execute(tensors).events.kernels,
                            "voxfuse::transpose");
}

TEST_CASE("LayoutLeft is transposed in and out, whatever its extents and type", "[layouts]") {
  const Problem problem =
      with_precision(large_layer(GENERATE(Extents{5, 3, 9, 31, 33}, Extents{1, 3, 21, 31, 70},
                                          Extents{130, 1, 2, 23, 22}, Extents{2, 41, 40, 41})),
                     GENERATE(Precision::float32, Precision::float64, Precision::bfloat16));
  CHECK(transposes_of(problem, both_left()) == 2);
}

TEST_CASE("A transposed output holds the value before a norm, and may have lost axes",
          "[layouts]") {
  Setup setup = both_left();
  setup.intermediate = Reuse::store;
  const Problem normalised = large_layer({5, 3, 9, 31, 33}, {{.op = "instance_norm"}});
  CHECK(transposes_of(normalised, setup) == 2);
  CHECK(transposes_of(large_layer({15, 2, 9, 31, 33}, {{.op = "max", .over = "c"}}), setup) == 2);
  const std::string description =
      host_plan(normalised, draw_tensors(normalised), setup)->describe();
  CHECK_THAT(description, contains("transpose the input"));
  CHECK_THAT(description, contains("transpose the output"));
}

TEST_CASE("An output that is not laid out like the input is still right", "[layouts]") {
  CHECK(transposes_of(large_layer(), {.input = Layout::left}) == 1);
  CHECK(transposes_of(large_layer(), {.output = Layout::left}) == 0);
  CHECK(transposes_of(large_layer(), {.output = Layout::left, .output_planned = true}) == 1);
}

TEST_CASE("Nothing is transposed that is small or can be reached directly", "[layouts]") {
  CHECK(transposes_of(small_layer(Operator::conv3d), both_left()) == 0);
  const Layout layout = GENERATE(Layout::right, Layout::channels_last, Layout::ghost_cells);
  CHECK(transposes_of(large_layer(), {.input = layout, .output = layout}) == 0);
}

TEST_CASE("A workspace limit gives up one transposition after the other", "[layouts]") {
  Setup setup = both_left();
  setup.lent_bytes = element_count(large_layer().input) * sizeof(float);
  CHECK(transposes_of(large_layer(), setup) == 1);
  setup.lent_bytes = 0;
  CHECK(transposes_of(large_layer(), setup) == 0);
}

}  // namespace
}  // namespace voxfuse::test
