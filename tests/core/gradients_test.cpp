// Reverse mode. In double it is held to the forward pass, and in other types to itself in double.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <numeric>

#include "core/harness/check.hpp"
#include "core/harness/differentiated.hpp"
#include "core/reference/fields.hpp"
#include "core/reference/random_problem.hpp"

namespace voxfuse::test {
namespace {

double inner_product(const Array& left, const Array& right) {
  return std::inner_product(left.values.begin(), left.values.end(), right.values.begin(), 0.0);
}

/// The dot-product test: along a direction v, <v, gradient> is the slope of <dy, outputs>.
void check_against_differences(const Differentiated& both, const Graph& graph) {
  constexpr double step = 1e-7;
  Network<> backward = network_of(gradients(graph, both.options));
  both.set_weights(backward, both.values);
  const Tensors found = both.run(backward, both.values);
  Network<> forward = network_of(graph);
  std::array<Tensors, 2> moved{both.values, both.values};
  double predicted = 0;
  double size = 0;
  for (std::uint64_t seed = 100; const std::string& name : both.options.of) {
    const Array direction = coarse_noise(both.values.at(name).shape, ++seed);
    for (std::size_t i = 0; i < direction.values.size(); ++i) {
      moved[0][name].values[i] -= step * direction.values[i];
      moved[1][name].values[i] += step * direction.values[i];
    }
    const Array& gradient = found.at(name + ".grad");
    predicted += inner_product(direction, gradient);
    size += inner_product(gradient, gradient);
  }
  double rise = 0;
  double rounding = 0;
  for (const int side : {0, 1}) {
    both.set_weights(forward, moved[side]);
    for (const auto& [name, output] : both.run(forward, moved[side])) {
      rise += (side == 0 ? -1 : 1) * inner_product(output, both.values.at(name + ".grad"));
      rounding += 1e-14 * std::sqrt(inner_product(output, output));
    }
  }
  CHECK(std::abs(rise / (2 * step) - predicted) <= 1e-6 * std::sqrt(size) + rounding / step);
}

Model layer_model(Problem problem, const Array& input = {}) {
  if (problem.input.size() == 4) problem.input.insert(problem.input.begin(), 1);
  Model model(Precision::bfloat16);  // whose values all types hold
  const int x = input.values.empty() ? model.input(problem.input) : model.input(input);
  model.output(model.layer(x, problem));
  return model;
}

Problem random_layer(std::uint64_t seed) {
  Problem problem = random_problem(seed, 0);
  problem.head = {};
  return problem;
}

/// Each leaves one engine beside the portable one.
std::vector<NetworkOptions> with_each_engine() {
  const std::vector<std::string> names = engine_names(Kokkos::DefaultExecutionSpace());
  std::vector<NetworkOptions> all;
  for (const std::string& name : names) {
    std::vector<std::string>& others = all.emplace_back().without_engines = names;
    std::erase_if(others, [&](const std::string& one) { return one == name || one == "portable"; });
  }
  return all;
}

/// The sizes of the terms of each sum are the gradients for the sizes of the factors.
void check_local_bound(const Model& model, const Tensors& replaced, Layout layout,
                       const std::vector<NetworkOptions>& settings) {
  Differentiated exact(model, Precision::float64);
  Differentiated single(model, Precision::float32, layout);
  for (const auto& [name, array] : replaced) exact.values[name] = single.values[name] = array;
  Network<> network =
      network_of(gradients(exact.graph(), exact.options), {.without_engines = {"simd"}});
  const Tensors expected = exact.run(network, exact.values);
  for (auto& entry : exact.values) {
    for (double& value : entry.second.values) value = std::abs(value);
  }
  exact.set_weights(network, exact.values);
  const Tensors sizes = exact.run(network, exact.values);
  for (const NetworkOptions& options : settings) {
    CAPTURE(options.without_engines);
    for (const auto& [name, got] : single.gradients(options)) {
      INFO(name);
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < got.values.size(); ++i) {
        const double wanted = expected.at(name).values[i];
        const double bound = local_error_bound(Math::fp32) * sizes.at(name).values[i] + 1e-36;
        const bool is_right = std::isfinite(wanted) ? std::abs(got.values[i] - wanted) <= bound
                                                    : !std::isfinite(got.values[i]);
        wrong += is_right ? 0 : 1;
      }
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("The gradients of random geometries", "[gradients][correlation]") {
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    const Problem problem = random_layer(seed);
    INFO("seed " << seed << ' ' << to_json(problem));
    const Model model = layer_model(problem);
    const auto layout = static_cast<Layout>(seed % 5);
    const Differentiated exact(model, Precision::float64, layout);
    check_against_differences(exact, exact.graph());
    check_local_bound(model, {}, layout,
                      seed % 4 == 0 ? with_each_engine() : std::vector<NetworkOptions>(1));
    const Precision half = seed % 2 == 0 ? Precision::float16 : Precision::bfloat16;
    check_gradients(Differentiated(model, half, layout).gradients(), exact.gradients(),
                    error_bound(Math::fp16, to_type(half)));
  }
}

TEST_CASE("A weight's gradient over many boxes and blocks of channels",
          "[gradients][correlation]") {
  const Problem problem = GENERATE(
      Problem{.input = {2, 21, 5, 9, 18}, .out_channels = 35, .padding = 1},
      Problem{
          .input = {1, 2, 9, 27, 143}, .out_channels = 2, .padding = 1, .padding_mode = "circular"},
      Problem{.input = {3, 4, 11, 37, 63}, .out_channels = 4, .stride = 2, .groups = 4},
      Problem{.input = {1, 1, 1, 2, 4300}, .kernel = {1, 1, 4200}});
  INFO(to_json(problem));
  const Model model = layer_model(problem);
  const Differentiated exact(model, Precision::float64);
  check_against_differences(exact, exact.graph());
  check_local_bound(model, {}, Layout::ghost_cells, {{}, {.without_engines = {"simd"}}});
}

TEST_CASE("A weight's gradient of wide layers in each type and mode", "[gradients][correlation]") {
  const Problem problem =
      GENERATE(Problem{.input = {2, 24, 3, 5, 9}, .out_channels = 40, .padding = 1},
               Problem{.input = {1, 48, 4, 6, 7}, .out_channels = 48, .stride = 2, .groups = 3},
               Problem{.input = {1, 40, 4, 5, 6}, .out_channels = 40, .padding = 1, .groups = 40},
               Problem{.input = {1, 8, 5, 6, 7}, .out_channels = 8, .kernel = 5, .padding = 2},
               Problem{.input = {1, 520, 2, 3, 7}, .out_channels = 16, .kernel = 1});
  INFO(to_json(problem));
  const Model model = layer_model(problem);
  // Unlike the coarse noise, these need all of a float's digits.
  Tensors fine = Differentiated(model, Precision::float64).values;
  for (const char* name : {"in1", "out0.grad"}) {
    for (double& value : fine.at(name).values) value = rounded(value / 1.7, Precision::float32);
  }
  const auto found = [&](Precision precision, Layout layout, Math math) {
    Differentiated both(model, precision, layout);
    both.options.of = {"weight0"};
    if (precision == Precision::float32 || precision == Precision::float64) both.values = fine;
    return both.gradients({.math = math});
  };
  const Tensors exact = found(Precision::float64, Layout::right, Math::fp32);
  Differentiated coarse(model, Precision::float64);
  coarse.options.of = {"weight0"};
  const Tensors exact_of_coarse = coarse.gradients();
  for (const Layout layout : {Layout::right, Layout::channels_last}) {
    for (const Math math : {Math::fp32, Math::tf32})
      check_gradients(found(Precision::float32, layout, math), exact, error_bound(math));
    for (const Precision half : {Precision::float16, Precision::bfloat16})
      check_gradients(found(half, layout, Math::fp32), exact_of_coarse,
                      error_bound(Math::fp32, to_type(half)));
  }
}

TEST_CASE("A weight's gradient of millions of terms of one sign", "[gradients][correlation]") {
  const Extents shape{1, 1, 130, 128, 128};
  const Model model = layer_model({.input = shape, .out_channels = 1, .kernel = 1});
  Array bright = coarse_noise(shape, 3);
  for (double& value : bright.values) value = rounded(value / 1.7 + 1, Precision::float32);
  check_local_bound(model, {{"in1", bright}, {"out0.grad", bright}}, Layout::right, {{}});
}

TEST_CASE("An infinity keeps its sign in a weight's gradient", "[gradients][correlation]") {
  const Extents shape{1, 3, 2, 3, 5};
  Differentiated both(layer_model({.input = shape, .out_channels = 3, .kernel = 1}),
                      Precision::float32);
  const std::array<double, 3> inputs{-HUGE_VAL, 2, 0};
  const std::array<double, 3> outputs{-3, -HUGE_VAL, 0};
  for (std::size_t channel = 0; channel < 3; ++channel) {
    both.values.at("in1").values[channel * 30] = inputs[channel];
    both.values.at("out0.grad").values[channel * 30] = outputs[channel];
  }
  for (const Math math : {Math::fp32, Math::tf32}) {
    const std::vector<double> found = both.gradients({.math = math}).at("weight0.grad").values;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const double term = outputs[i / 3] * inputs[i % 3];
      CHECK(std::isnan(found[i]) == std::isnan(term));
      CHECK((std::isinf(term) ? found[i] == term : !std::isinf(found[i])));
    }
  }
}

TEST_CASE("Gradients stay local on fields, and where they are tiny and sparse", "[gradients]") {
  const Problem problem{.input = {1, 8, 6, 9, 19}, .out_channels = 8, .padding = 1};
  for (const std::string_view name : field_names) {
    INFO(name);
    const Array field = draw_field(problem, name).at("input");
    Array tiny = field;
    for (double& value : tiny.values) value = rounded(1e-20 * value, Precision::float32);
    check_local_bound(layer_model(problem), {{"in1", field}, {"out0.grad", tiny}}, Layout::right,
                      with_each_engine());
  }
}

TEST_CASE("A weight's gradient where the scale changes from box to box",
          "[gradients][correlation]") {
  const Problem problem{.input = {2, 12, 7, 19, 70}, .out_channels = 12, .padding = 1};
  const Model model = layer_model(problem);
  const double spread = GENERATE(0, 60);  // of the exponents of neighbours
  Tensors values{{"in1", coarse_noise(problem.input, 1)},
                 {"out0.grad", coarse_noise(problem.input, 2)}};
  for (double rate = 1e-4; auto& entry : values) {
    for (double place = 0; double& value : entry.second.values) {
      const double wave = std::sin(++place * rate);
      const double exponent = -30 * wave * wave - spread * std::abs(std::sin(place * 1e3));
      value = wave > 0.9 ? 0 : rounded(value / 1.7 * std::exp2(exponent / 2), Precision::float32);
    }
    rate *= 1.7;
  }
  // In the first and the last plane, where some taps never read them.
  if (GENERATE(false, true)) values.at("in1").values[0] = values.at("in1").values.back() = NAN;
  check_local_bound(model, values, GENERATE(Layout::right, Layout::channels_last),
                    {{}, {.without_engines = {"mma"}}});
}

TEST_CASE("The parts of a concatenation are not copied for a weight's gradient", "[gradients]") {
  Model model;
  const int first = model.input({2, 4, 4, 5, 8});
  const int both =
      model.move({first, model.steps(first, {{.op = "relu"}})}, {.op = "concat", .axis = 1});
  model.output(model.layer(
      both, {.op = GENERATE(Operator::conv3d, Operator::conv_transpose3d), .out_channels = 3}));
  const Differentiated exact(model, Precision::float64);
  check_against_differences(exact, exact.graph());
  const std::string passes = network_of(gradients(exact.graph(), exact.options)).describe();
  CHECK(passes.find(": correlate") != passes.rfind(": correlate"));
}

TEST_CASE("NaN reaches only the weights whose sums have it", "[gradients][correlation]") {
  const std::int64_t width = GENERATE(5, 17, 33);
  const Model model = layer_model({.input = {1, 2, 4, 5, width}, .out_channels = 2});
  Array input = model.nodes()[0].value;
  input.values.back() = NAN;
  Differentiated both(model, Precision::float32);
  both.values["in1"] = input;
  const std::vector<double> found = both.gradients().at("weight0.grad").values;
  CHECK(std::ranges::count_if(found, [](double x) { return std::isnan(x); }) == 2);
  CHECK(std::isnan(found.back()));
}

TEST_CASE("The gradients of random graphs", "[gradients]") {
  const std::vector<NetworkOptions> engines = with_each_engine();
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    INFO("seed " << seed);
    const Model model = random_model(seed, Precision::float32);
    const Differentiated exact(model, Precision::float64);
    check_against_differences(exact, exact.graph());
    Differentiated single(model, Precision::float32, static_cast<Layout>(seed % 5));
    NetworkOptions options = engines[seed % engines.size()];
    options.channels_last = seed % 3 == 0;
    const Tensors expected = exact.gradients();
    check_gradients(single.gradients(options), expected, 1e-5);

    single.options.keeps = {"out0"};
    single.options.saves_channels_last =
        seed % 2 == 0 &&
        std::ranges::all_of(split_gradients(single.graph(), single.options).saved,
                            [](const auto& port) { return port.spec.shape.size() == 5; });
    const ForwardAndBackward split = split_gradients(single.graph(), single.options);
    Tensors known = single.run(network_of(split.forward), single.values);
    CHECK(known.size() == split.saved.size() + 1);
    known.merge(single.values);
    check_gradients(single.run(network_of(split.backward), known), expected, 1e-5);
  }
}

TEST_CASE("The gradients of random tails", "[gradients]") {
  std::uint64_t checked = 0;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Problem problem = seed % 3 == 0 ? random_fusable_problem(seed) : random_problem(seed, 5);
    if (problem.input.size() != 5 || !problem.head.empty() ||
        !is_well_conditioned(problem, draw_tensors(problem, 1))) {
      continue;
    }
    problem.inputs = {};
    INFO("seed " << seed << ' ' << to_json(problem));
    Model model;
    model.output(model.layer(model.input(problem.input), problem));
    const Differentiated exact(model, Precision::float64);
    check_against_differences(exact, exact.graph());
    ++checked;
  }
  CHECK(checked > 150);
}

TEST_CASE("A norm's gradient at any scale", "[gradients]") {
  const double scale = GENERATE(1e20, 1e-20);
  Model model;
  Array input = coarse_noise({2, 4, 3, 5, 7}, 7);
  for (double& value : input.values) value = rounded(value * scale, Precision::float32);
  model.output(model.steps(model.input(input), {{.op = "group_norm", .num_groups = 2, .eps = 0}}));
  check_gradients(Differentiated(model, Precision::float32).gradients(),
                  Differentiated(model, Precision::float64).gradients(), 2e-6);
}

TEST_CASE("The gradients of functions, products and computed indices", "[gradients]") {
  using enum Function;
  Model model;
  Array positive = coarse_noise({2, 3, 4, 4}, 1);
  for (double& value : positive.values) value += 1.2;
  model.input(positive);
  model.input(Extents{3, 1, 4});
  model.output(0);
  const Differentiated both(model, Precision::float64);
  for (int kind = 0; kind <= static_cast<int>(where) + 3; ++kind) {
    INFO(kind);
    Graph graph;
    const Graph::Value x = graph.input("in1", both.graph().inputs()[0].spec);
    const Graph::Value y = graph.input("in2", both.graph().inputs()[1].spec);
    const auto function = static_cast<Function>(std::min(kind, static_cast<int>(where)));
    std::vector operands{x};
    if (function > is_nan) operands.push_back(y);
    if (function == where) operands = {graph.apply(y, Tail{}.relu()), x, y};
    Graph::Value result = graph.compute(function, operands);
    const int further = kind - static_cast<int>(where);
    if (further == 1) result = graph.matmul(x, graph.matmul(graph.transpose(y, {0, 2, 1}), y));
    if (further == 2)
      result = graph.apply(x, Tail{}.add(graph.take(x, graph.argmax(x, 1, {true}), 2)));
    if (further == 3) {
      const Resize twice{.sizes = {2, 3, 8, 8}, .mode = Resize::Mode::cubic};
      result = graph.gather(graph.slice(graph.resize(x, twice), 2, 7, 4, -2), 3, {5, 5, 0, 5});
    }
    graph.output("out0", result);
    check_against_differences(both, graph);
  }
}

TEST_CASE("New weights reach a network of gradients", "[gradients]") {
  Model model;
  const int first = model.layer(model.input({1, 2, 4, 5, 6}), {.out_channels = 4, .padding = 1});
  model.output(model.layer(model.norm(first, 2, {{.op = "relu"}}), {.out_channels = 2}));
  Differentiated both(model, Precision::float64);
  for (const Graph::Port& port : both.graph().weights())
    both.values[port.name] = coarse_noise(extents_in(port.spec.shape), 9);
  check_against_differences(both, both.graph());
}

TEST_CASE("Saved values are written once, and so have fixed strides", "[gradients]") {
  Model model;
  const int first = model.layer(model.input({1, 2, 6, 7, 8}), {.out_channels = 4, .padding = 1});
  model.output(model.layer(model.norm(first, 2, {{.op = "gelu"}}), {.out_channels = 2}));
  Differentiated both(model, Precision::float32);
  both.options.keeps = {"out0"};
  const ForwardAndBackward split = split_gradients(both.graph(), both.options);
  REQUIRE(split.saved.size() == 1);
  const NetworkOptions rows{.channels_last = false};
  const Network<> forward = network_of(split.forward, rows);
  const auto passes_of = [](const Network<>& network) {
    const std::string text = network.describe();
    return std::stoi(text.substr(text.rfind("  pass ") + 7));
  };
  CHECK(passes_of(forward) == passes_of(network_of(both.graph(), rows)));

  const Staged x(both.values.at("in1"), Layout::right, Precision::float32, false);
  const Staged y(both.values.at("out0.grad"), Layout::right, Precision::float32, false);
  const Staged saved(filled(extents_in(split.saved[0].spec.shape), 0), Layout::channels_last,
                     Precision::float32, false);
  check_refusal(
      [&] {
        forward.execute({{"in1", x.tensor()}},
                        {{"out0", y.tensor()}, {split.saved[0].name, saved.tensor()}});
      },
      "outputs", {"must have the strides"});
}

TEST_CASE("Statistics and weights' gradients stay float32 among halves", "[gradients]") {
  Model model;
  const int first = model.layer(model.input({2, 2, 9, 10, 12}), {.out_channels = 8, .padding = 1});
  const int normed = model.norm(first, GENERATE(0, 2), {{.op = "leaky_relu"}});
  model.output(model.layer(normed, {.out_channels = 4}));
  Differentiated exact(model, Precision::float64);
  Differentiated both(model, Precision::float16, Layout::right, Precision::float32);
  // The last bias then has a gradient beyond float16.
  for (Differentiated* one : {&exact, &both}) {
    for (double& value : one->values.at("out0.grad").values) value = 64 * (value + 2);
  }
  both.options.keeps = {"out0"};
  both.options.mixes_types = true;
  const ForwardAndBackward split = split_gradients(both.graph(), both.options);
  REQUIRE(split.saved.size() == 2);
  CHECK(split.saved[0].spec.type == ElementType::float16);
  CHECK(split.saved[1].spec.type == ElementType::float32);
  const NetworkOptions options{.converts = GENERATE(false, true)};
  const Network<> forward = network_of(split.forward, options);
  const Network<> backward = network_of(split.backward, options);
  Tensors known = both.run(forward, both.values);
  known.insert(both.values.begin(), both.values.end());
  check_gradients(both.run(backward, known), exact.gradients(), 2e-2);

  const std::string passes = forward.describe();
  CHECK(passes.find("moments across voxels") == passes.rfind("moments across voxels"));
  CHECK(backward.describe().find("moments") == std::string::npos);
  check_refusal([&] { StreamedNetwork(Kokkos::DefaultExecutionSpace(), split.forward, {}); },
                "graph", {"only a Network"});
}

TEST_CASE("A relu's gradient ends the layer after it, and stops infinity", "[gradients]") {
  const Extents shape = GENERATE(Extents{1, 4, 5, 6, 16}, Extents{3, 4, 1, 1, 1});
  Model model;
  const int rectified = model.steps(model.input(shape), {{.op = "relu"}});
  model.output(model.layer(rectified, {.out_channels = 4, .kernel = 1}));
  Differentiated both(model, Precision::float32, GENERATE(Layout::right, Layout::channels_last));
  both.options.of = {"in1"};
  std::ranges::fill(both.values.at("out0.grad").values, HUGE_VAL);
  const Network<> network = network_of(gradients(both.graph(), both.options));
  const std::vector<double> found = both.run(network, both.values).at("in1.grad").values;
  CHECK(std::ranges::equal(found, both.values.at("in1").values, [](double gradient, double x) {
    return x > 0 ? !std::isfinite(gradient) : gradient == 0;
  }));
  CHECK((shape[4] == 1 || network.describe().find("convolve | gate") != std::string::npos));
}

TEST_CASE("A concatenation that a layer writes into is saved, and never copied", "[gradients]") {
  Model model;
  const Problem layer{.out_channels = 4, .padding = 1};
  const int skip =
      model.norm(model.layer(model.input({2, 2, 6, 7, 8}), layer), 0, {{.op = "relu"}});
  model.output(model.layer(
      model.move({model.layer(skip, layer), skip}, {.op = "concat", .axis = 1}), layer));
  Differentiated both(model, Precision::float64);
  check_against_differences(both, both.graph());
  const Tensors expected = both.gradients();
  both.options.keeps = {"out0"};
  const ForwardAndBackward split = split_gradients(both.graph(), both.options);
  REQUIRE(split.saved.size() == 2);
  CHECK(split.saved[1].spec.shape == Shape{2, 8, 6, 7, 8});
  const Network<> forward = network_of(split.forward, {.channels_last = false});
  CHECK(forward.describe().find("load | store") == std::string::npos);
  Tensors known = both.run(forward, both.values);
  known.insert(both.values.begin(), both.values.end());
  check_gradients(both.run(network_of(split.backward), known), expected, 1e-13);
}

TEST_CASE("A trained layer of many weights and few voxels is quick to pack", "[gradients]") {
  const auto described = [](const auto& exec, const Shape& kernel, const Shape& input) {
    const std::vector<float> weights(static_cast<std::size_t>(kernel.elements()), 1);
    const Tensor weight(weights.data(), row_major(ElementType::float32, kernel), MemoryKind::host);
    Graph graph;
    const Graph::Value x = graph.input("x", row_major(ElementType::float32, input));
    graph.output("y", graph.convolve(x, Conv3d{.weight = graph.weight("w", weight)}));
    return Network(exec, graph, {.is_trained = true}).describe();
  };
  CHECK_THAT(
      described(Kokkos::DefaultHostExecutionSpace(), {128, 128, 3, 3, 3}, {1, 128, 10, 10, 18}),
      contains("engine simd"));
  if (std::ranges::count(all_targets(), "pipelined", &Target::engine) == 0) return;
  CHECK_THAT(described(Kokkos::DefaultExecutionSpace(), {768, 768, 1, 1, 1}, {1, 768, 1, 1, 216}),
             contains("engine pipelined"));
}

TEST_CASE("An empty batch gives the weights a gradient of zero", "[gradients]") {
  const Model model = layer_model({.input = {0, 2, 4, 5, 6}, .out_channels = 3});
  const Tensors found = Differentiated(model, Precision::float32).gradients();
  CHECK(found.at("weight0.grad").values == std::vector<double>(std::size_t{3} * 2 * 27));
}

void check_streamed_gradients(const Differentiated& both, const Graph& forward) {
  const Graph graph = gradients(forward, both.options);
  Tensors found = both.run(network_of(graph), both.values);
  const Tensors expected = found;
  const auto copy = [](const Box& box, const Array& whole, const auto& each) {
    for_each_index(extents_in(box.extents), [&](Extents index, std::size_t position) {
      for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] += box.start[axis];
      each(position_of(index, whole.shape), position);
    });
  };
  std::map<std::string, BoxReader> readers;
  for (const Graph::Port& port : graph.inputs()) {
    readers[port.name] = [&, whole = &both.values.at(port.name)](const Box& box, void* to) {
      copy(box, *whole,
           [&](auto at, auto nth) { static_cast<double*>(to)[nth] = whole->values[at]; });
    };
  }
  std::map<std::string, BoxWriter> writers;
  for (auto& entry : found) {
    entry.second = filled(entry.second.shape, unwritten);
    writers[entry.first] = [&, whole = &entry.second](const Box& box, const void* from) {
      copy(box, *whole,
           [&](auto at, auto nth) { whole->values[at] = static_cast<const double*>(from)[nth]; });
    };
  }
  std::size_t least = 0;
  try {
    const StreamedNetwork refused(Kokkos::DefaultExecutionSpace(), graph, {.memory = 0});
  } catch (const BudgetTooSmall& refusal) {
    least = refusal.least();
  }
  StreamedNetwork(Kokkos::DefaultExecutionSpace(), graph, {.memory = least + least / 2})
      .execute(readers, writers);
  check_gradients(found, expected, 1e-13);
}

TEST_CASE("Gradients are streamed in blocks", "[gradients]") {
  Model model;
  const Problem layer{.out_channels = 2, .stride = {2, 1, 1}, .padding = 1};
  model.output(model.norm(model.layer(model.input({1, 2, 40, 30, 20}), layer), 0));
  const Differentiated both(model, Precision::float64);
  check_streamed_gradients(both, both.graph());
}

TEST_CASE("A norm's gradient is streamed where the volume lies along its channels", "[gradients]") {
  Model model;
  model.output(model.input(Extents{1, 20, 20, 12, 10}));
  const Differentiated both(model, Precision::float64);
  check_streamed_gradients(both, norm_of_planes(both));
}

TEST_CASE("Gradients are refused by name", "[gradients]") {
  Graph graph;
  const Graph::Value x = graph.input("x", row_major(ElementType::float32, {1, 4, 4}));
  const Graph::Value z = graph.input("z", row_major(ElementType::float32, {1, 4, 4}));
  const Graph::Value attended = graph.attention(x, x, x);
  graph.set_name(attended, "mixer");
  graph.output("y", graph.apply(attended, Tail{}.multiply(z)));
  const auto refused = [&](const GradientOptions& options, const char* argument,
                           const char* words) {
    check_refusal([&] { static_cast<void>(gradients(graph, options)); }, argument, {words});
  };
  refused({.of = {"x"}}, "graph", "\"mixer\": attention: has no rule");
  refused({.of = {"w"}}, "of", "are x, z");
  refused({.of = {"z", "z"}}, "of", "twice");
  refused({}, "of", "names no input");
  refused({.of = {"z"}, .from = {{"y", row_major(ElementType::float32, {4})}}}, "from",
          "(1, 4, 4)");
  refused({.of = {"z"}, .keeps = {"loss"}}, "keeps", "unknown");
  CHECK(gradients(graph, {.of = {"z"}}).outputs().front().name == "z.grad");
}

}  // namespace
}  // namespace voxfuse::test
