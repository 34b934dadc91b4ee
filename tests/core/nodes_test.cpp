// Each kind of node by itself.
#include <cmath>
#include <numeric>
#include <string>

#include "core/harness/check.hpp"
#include "core/harness/networked.hpp"
#include "core/reference/random_problem.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

/// In rows, with gaps and with channels last, and in each type.
void check_move(const Extents& shape, const Move& move) {
  for (const Precision precision : {Precision::float32, Precision::float64, Precision::float16}) {
    Model model(precision);
    model.output(model.move({model.input(shape)}, move));
    check(model);
    if (precision != Precision::float32) continue;
    check(model, {{.input = Layout::every_other, .output = Layout::ghost_cells}});
    check(model, {{.input = Layout::ghost_cells, .output = Layout::channels_last}});
  }
}

TEST_CASE("Resize in every mode, by sizes and by scales", "[nodes]") {
  Move move{.op = "resize",
            .coordinates = GENERATE("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                    "align_corners", "asymmetric", "tf_half_pixel_for_nn")};
  for (const char* rounding : {"", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}) {
    move.mode = *rounding == 0 ? "linear" : "nearest";
    if (*rounding != 0) move.rounding = rounding;
    move.scales = {};
    move.shape = {2, 3, 19, 1, 10};
    check_move({2, 3, 4, 5, 6}, move);
    move.scales = {1, 1, 2, 0.5, 1.75};
    move.shape = {};
    check_move({2, 3, 4, 7, 5}, move);
  }
}

TEST_CASE("Nearest Resize takes the voxels that ONNX Runtime and PyTorch take", "[nodes]") {
  struct Sample {
    const char* coordinates;
    const char* rounding;
    std::int64_t extent;
    float scale;            ///< or 0, for a resize by sizes
    std::string positions;  ///< one character each, counted from '0'
  };
  const std::vector<Sample> samples{
#include "core/reference/nearest_positions.inc"
  };
  for (const Sample& sample : samples) {
    CAPTURE(sample.coordinates, sample.rounding, sample.extent, sample.scale);
    Array ramp = filled({sample.extent}, 0);
    std::iota(ramp.values.begin(), ramp.values.end(), '0');
    Move move{.op = "resize",
              .shape = {std::ssize(sample.positions)},
              .mode = "nearest",
              .coordinates = sample.coordinates,
              .rounding = sample.rounding};
    if (sample.scale > 0) move.scales = {sample.scale};
    const std::vector<double> expected(sample.positions.begin(), sample.positions.end());
    CHECK(apply_move(move, {ramp}).values == expected);
    Model model;
    model.output(model.move({model.input(ramp)}, move));
    CHECK(run_model(model, {}, /*on_host=*/true).outputs.front().values == expected);
  }
}

TEST_CASE("Linear Resize by a third in float32 takes every third voxel alone", "[nodes]") {
  Array spikes = filled({1, 1, 30}, 1000);
  for (std::size_t i = 1; i < spikes.values.size(); i += 3) spikes.values[i] = 0;
  Model model;
  model.output(model.move(
      {model.input(spikes)},
      {.op = "resize", .shape = {1, 1, 10}, .scales = {1, 1, 1.F / 3}, .mode = "linear"}));
  CHECK(run_model(model, {}, /*on_host=*/true).outputs.front().values == std::vector(10, 0.0));
}

TEST_CASE("Resize of fewer axes, of channels, and of long rows", "[nodes]") {
  check_move({1, 2, 1500}, {.op = "resize", .scales = {1, 1, 2}, .mode = "linear"});
  check_move({2, 2, 70, 80}, {.op = "resize", .scales = {1, 1, 2, 2}, .mode = "linear"});
  check_move({2, 3, 4}, {.op = "resize", .shape = {4, 5, 4}, .mode = "nearest"});
}

TEST_CASE("Resize and pad of channels-last tensors, in quads or not", "[nodes]") {
  const std::int64_t channels = GENERATE(6, 8);
  const Move move = GENERATE(
      Move{.op = "resize", .scales = {1, 1, 7, 2, 1.5}, .mode = "linear"},
      Move{.op = "resize", .scales = {1, 2, 1, 2, 2}, .mode = "nearest"},
      Move{.op = "pad", .mode = "zeros", .before = {0, 0, 1, 2, 0}, .after = {1, 0, 2, 0, 3}});
  Model model(GENERATE(Precision::float32, Precision::float64, Precision::float16));
  model.output(model.move({model.input({2, channels, 3, 4, 6})}, move));
  check(model, {{.input = Layout::channels_last, .output = Layout::channels_last}});
}

TEST_CASE("Resize keeps an infinity to the outputs that it reaches", "[nodes]") {
  Array values = filled({1, 1, 3, 3, 5}, 1);
  values.at({0, 0, 1, 1, 2}) = HUGE_VAL;
  Model model;
  model.output(model.move({model.input(values)}, {.op = "resize",
                                                  .shape = {1, 1, 5, 3, 9},
                                                  .mode = "linear",
                                                  .coordinates = "align_corners"}));
  check(model);
  check(model, {{.output = Layout::every_other}});
}

TEST_CASE("Pad in every mode, on every axis, wider than the value, and cropping", "[nodes]") {
  const std::string mode = GENERATE("zeros", "reflect", "replicate", "circular");
  check_move({2, 3, 1, 4, 6}, {.op = "pad",
                               .mode = mode,
                               .before = {1, 0, 2, 9, -2},
                               .after = {0, 2, 17, 1, 3},
                               .value = 0.5});
  check_move({3, 5}, {.op = "pad", .mode = mode, .before = {0, -1}, .after = {-1, -1}});
}

TEST_CASE("Gather along every axis, with repeats and in any order", "[nodes]") {
  for (int axis = -1; axis < 4; ++axis)
    check_move({3, 4, 3, 5, 6}, {.op = "gather", .axis = axis, .positions = {2, 0, 0, 1, 2, 2, 1}});
  check_move({7}, {.op = "gather", .positions = {6, 1, 3}});
  check_move({2, 3, 9}, {.op = "gather", .axis = 2, .positions = {4}});
}

TEST_CASE("Gathers along different axes share one pass", "[nodes]") {
  const auto passes = [](const std::vector<int>& axes) {
    Model model;
    int value = model.input({1, 3, 4, 5, 6});
    for (const int axis : axes)
      value = model.move({value}, {.op = "gather", .axis = axis, .positions = {2, 0, 1, 1}});
    model.output(value);
    return check(model).events.kernels.size();
  };
  CHECK(passes({4, 1, 2}) == 1);
  CHECK(passes({4, 1, 4}) == 2);
}

TEST_CASE("A pad moves into the next convolution if that can add it", "[nodes]") {
  const auto passes = [](Move pad, std::int64_t own_padding) {
    Model model;
    pad.op = "pad";
    pad.before = {0, 0, 1, 0, 2};
    if (pad.after.empty()) pad.after = {0, 0, 0, 2, 1};
    model.output(model.layer(model.move({model.input({1, 2, 3, 4, 5})}, pad),
                             {.out_channels = 3, .padding = own_padding}));
    return check(model).events.kernels.size();
  };
  for (const char* mode : {"zeros", "reflect", "replicate", "circular"})
    CHECK(passes({.mode = mode}, 0) == 1);
  CHECK(passes({.mode = "zeros"}, 1) == 1);
  CHECK(passes({.mode = "reflect"}, 1) == 2);
  CHECK(passes({.mode = "zeros", .value = 1}, 0) == 2);
  CHECK(passes({.mode = "zeros", .after = {0, 1, 0, 0, 0}}, 0) == 2);
  CHECK(passes({.mode = "reflect", .after = {0, 0, 3, 0, 0}}, 0) == 2);
}

TEST_CASE("Pads of one kind along different axes share one pass", "[nodes]") {
  const auto passes = [](const char* mode, const Extents& widths) {
    Model model;
    const int x = model.move(
        {model.input({1, 2, 4, 5})},
        {.op = "pad", .mode = "circular", .before = {0, 0, 2, 0}, .after = {0, 0, 1, 0}});
    model.output(model.move({x}, {.op = "pad", .mode = mode, .before = widths, .after = widths}));
    return check(model).events.kernels.size();
  };
  CHECK(passes("circular", {0, 0, 0, 3}) == 1);
  CHECK(passes("circular", {0, 0, 1, 3}) == 2);
  CHECK(passes("reflect", {0, 0, 0, 3}) == 2);
}

TEST_CASE("Slices along every axis", "[nodes]") {
  for (const int axis : {0, 1, 2, 3, -1}) {
    check_move({5, 5, 6, 7, 8}, {.op = "slice", .axis = axis, .start = 1, .count = 2, .step = 3});
    check_move({5, 5, 6, 7, 8}, {.op = "slice", .axis = axis, .start = 4, .count = 3, .step = -2});
  }
}

TEST_CASE("Concat and split cost no pass, along any axis and into an output", "[nodes]") {
  const int axis = GENERATE(0, 1, 2, 3, 4);
  Model model;
  const int x = model.input({2, 2, 3, 4, 18});
  const auto layer = [&](int source) {
    return model.layer(source, {.out_channels = 2, .padding = 1});
  };
  const int pointwise = model.layer(x, {.out_channels = 2, .kernel = 1});
  const int inner = model.move({layer(x), pointwise}, {.op = "concat", .axis = axis});
  const int part = model.move({inner}, {.op = "slice", .axis = axis, .start = 1, .count = 2});
  model.output(model.move({layer(part), layer(inner)}, {.op = "concat", .axis = axis}));
  for (const Layout layout : {Layout::right, Layout::left, Layout::ghost_cells}) {
    CHECK(check(model, {{.output = layout}}).events.kernels.size() == 4);
  }
}

TEST_CASE("Concat of inputs, constants and one value twice", "[nodes]") {
  Model model;
  const int x = model.input({1, 2, 4, 6, 8});
  const int y = model.steps(x, {{.op = "tanh"}});
  model.output(model.move({y, x, model.constant({1, 3, 4, 6, 8}), y}, {.op = "concat", .axis = 1}));
  check(model, {{.input = Layout::ghost_cells}});
}

TEST_CASE("A pixel shuffle is one copy", "[nodes]") {
  Model model;
  int x = model.layer(model.input({2, 2, 3, 4, 9}), {.out_channels = 16, .padding = 1});
  x = model.move({x}, {.op = "reshape", .shape = {2, 2, 2, 2, 2, 3, 4, 9}});
  x = model.move({x}, {.op = "transpose", .order = {0, 1, 5, 2, 6, 3, 7, 4}});
  model.output(model.move({x}, {.op = "reshape", .shape = {2, 2, 6, 8, 18}}));
  for (const bool channels_last : {false, true}) {
    CHECK(check(model, {{.output = Layout::ghost_cells}, channels_last}).events.kernels.size() ==
          2);
  }
}

TEST_CASE("Axes of one element come and go for free, on any strides", "[nodes]") {
  Model model;
  const int x =
      model.move({model.input({2, 3, 6, 7})}, {.op = "reshape", .shape = {2, 3, 1, 6, 7}});
  const int y = model.layer(x, {.out_channels = 4, .kernel = {1, 3, 3}});
  model.output(model.move({y}, {.op = "reshape", .shape = {2, 4, 4, 5}}));
  CHECK(check(model, {{.input = Layout::ghost_cells, .output = Layout::left}})
            .events.kernels.size() == 1);
}

TEST_CASE("Argmax with ties and NaN", "[nodes]") {
  Array values = filled({2, 5, 3, 4, 9}, 0);
  for (std::size_t i = 0; i < values.values.size(); ++i) {
    values.values[i] = i % 23 == 0 ? std::nan("") : static_cast<double>(i * i % 7);
  }
  for (const int axis : {0, 1, -1}) {
    for (const bool last : {false, true}) {
      Model model;
      model.output(model.move({model.input(values)},
                              {.op = "argmax", .axis = axis, .keepdim = last, .last = last}));
      check(model, {{.input = Layout::ghost_cells, .output = Layout::left}});
    }
  }
  check_move({300}, {.op = "argmax"});
}

TEST_CASE("A head of a mean or a flatten, and linear layers", "[nodes]") {
  Model model;
  const int x = model.layer(model.input({3, 2, 4, 4, 5}), {.out_channels = 6, .padding = 1});
  const int pooled = model.linear(model.steps(x, {{.op = "mean", .over = "dhw"}}), 4);
  model.output(model.steps(pooled, {{.op = "softmax", .over = "c"}}));
  model.output(model.linear(model.move({x}, {.op = "reshape", .shape = {3, 480}}), 5));
  model.output(model.linear(model.move({x}, {.op = "transpose", .order = {0, 2, 3, 4, 1}}), 7));
  model.output(model.linear(model.move({pooled}, {.op = "reshape", .shape = {12}}), 2));
  check(model, {.channels_last = GENERATE(false, true)});
}

TEST_CASE("Within a tail axes keep their names, and operands broadcast by position", "[nodes]") {
  Model model;
  const int x = model.input({2, 3, 4, 5, 6});
  const int y = model.steps(x, {{.op = "sum", .over = "ch", .save = "sums"},
                                {.op = "softmax", .over = "d"},
                                {.op = "add", .by = "sums"}});
  model.output(model.steps(y, {{.op = "multiply", .by = "other"}}, model.input({4, 1})));
  model.output(model.steps(x, {{.op = "max", .over = "ncdhw"}, {.op = "exp"}}));
  model.output(
      model.steps(model.constant({1, 3, 1, 1, 1}), {{.op = "subtract", .by = "other"}}, x));
  check(model);
}

TEST_CASE("A tail that drops axes means what it does in a plan", "[nodes]") {
  const auto drops = [](const Step& step) { return is_reduction(step) && !step.keepdim; };
  std::uint64_t pools = 0;
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    Problem problem = random_problem(seed, 5);
    const auto first = std::ranges::find_if(problem.tail, drops);
    if (problem.input.size() != 5 || !problem.head.empty() || problem.tail.end() - first < 2 ||
        !is_well_conditioned(problem, draw_tensors(problem, 1))) {
      continue;
    }
    problem.inputs = {};
    INFO("seed " << seed << ' ' << to_json(problem));
    Model model;
    model.output(model.layer(model.input(problem.input), problem));
    check(model);
    pools += std::count_if(first, problem.tail.end(),
                           [](const Step& step) { return step.op.ends_with("pool3d"); });
  }
  CHECK(pools > 0);

  Model model;
  const int pooled =
      model.steps(model.input({2, 3, 4, 6, 8}),
                  {{.op = "max", .over = "c"}, {.op = "avg_pool3d", .kernel_size = 2}});
  CHECK(model.shape(pooled) == Extents{2, 2, 3, 4});
  model.output(pooled);
  check(model);
}

}  // namespace
}  // namespace voxfuse::test
