// Whatever is not an element of a staged tensor holds NaN, and must neither be used nor changed.
#include <array>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

constexpr std::array layouts{Layout::right, Layout::left, Layout::channels_last,
                             Layout::ghost_cells, Layout::every_other};

Setups every_pair_of_layouts() {
  Setups setups;
  for (const Layout input : layouts) {
    for (const Layout output : layouts) setups.push_back({.input = input, .output = output});
  }
  return setups;
}

/// Each layout for everything at once, under both ways past a norm.
Setups every_layout() {
  Setups setups;
  for (const Layout layout : layouts) {
    for (Setup setup : both_intermediates()) {
      setup.input = setup.output = setup.operands = layout;
      setups.push_back(setup);
    }
  }
  return setups;
}

Problem layer_with_operands(Operator op) {
  Problem problem = small_layer(op, {{.op = "multiply", .by = "scale"},
                                     {.op = "add", .by = "field"},
                                     {.op = "group_norm", .num_groups = 2, .weight = "gain"},
                                     {.op = "layer_norm", .over = "hw", .bias = "plane"},
                                     {.op = "add", .by = "skip"}});
  problem.operands = {{"scale", {6, 1, 1, 1}},
                      {"field", {6, 5, 1, 19}},
                      {"gain", {6}},
                      {"plane", {7, 19}},
                      {"skip", {2, 6, 5, 7, 19}}};
  problem.inputs = {"skip"};
  return problem;
}

TEST_CASE("Any layout of the input with any layout of the output", "[layouts]") {
  Problem problem = small_layer(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  check(problem, every_pair_of_layouts());
  problem.stride = {1, 2, 2};
  check(with_precision(problem, Precision::float64), every_pair_of_layouts());
}

TEST_CASE("Any layout with many channels and aligned extents", "[layouts]") {
  check({.input = {1, 16, 2, 4, 32}, .out_channels = 64, .kernel = {1, 3, 3}, .padding = {0, 1, 1}},
        every_layout());
}

TEST_CASE("Channels-last with whole quads of channels, in groups and in two bytes", "[layouts]") {
  check({.input = {2, 24, 3, 6, 19},
         .out_channels = 40,
         .padding = 1,
         .groups = GENERATE(1, 2, 4),
         .precision = GENERATE(Precision::float32, Precision::float16, Precision::bfloat16)},
        {{.input = Layout::channels_last, .output = Layout::channels_last}});
}

TEST_CASE("Padding modes read the View, not its ghost cells", "[layouts]") {
  Problem problem = small_layer(Operator::conv3d);
  problem.padding_mode = GENERATE("reflect", "replicate", "circular");
  check(problem, every_layout());
}

TEST_CASE("Any layout of an unbatched input and of a grouped weight", "[layouts]") {
  check({.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d),
         .input = {4, 4, 5, 9},
         .out_channels = 6,
         .kernel = {2, 3, 4},
         .groups = GENERATE(1, 2)},
        every_layout());
}

TEST_CASE("Any layout of an output that has lost axes", "[layouts]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check(norm_max(op), every_layout());
  check(small_layer(op, {{.op = "max", .over = "dw"}}), every_layout());
}

TEST_CASE("Any layout of the operands", "[layouts]") {
  check(layer_with_operands(GENERATE(Operator::conv3d, Operator::conv_transpose3d, Operator::none)),
        every_layout());
}

TEST_CASE("An output layout given to the planner", "[layouts]") {
  Setups setups = every_layout();
  for (Setup& setup : setups) setup.output_planned = true;
  check(small_layer(Operator::conv3d), setups);
  check(small_layer(Operator::conv3d, {{.op = "instance_norm"}, {.op = "relu"}}), setups);
}

TEST_CASE("Constants in host memory, or of the other type", "[layouts]") {
  const Problem problem =
      layer_with_operands(GENERATE(Operator::conv3d, Operator::conv_transpose3d));
  const Tensors floats = draw_tensors(problem);
  for (const bool on_host : {false, true}) {
    Setup setup{.operands = Layout::left, .constants_on_host = on_host};
    check(problem, floats, {setup});
    setup.constant_precision = Precision::float64;
    check(problem, floats, {setup});
    setup.constant_precision = Precision::float32;
    check(with_precision(problem, Precision::float64), floats, {setup});
  }
}

}  // namespace
}  // namespace voxfuse::test
