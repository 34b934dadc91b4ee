// Graphs and networks as a user writes them, and what they refuse.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/check.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Image = Kokkos::View<float****>;

Image image_of(float value, int samples, int channels, int rows, int columns) {
  Image image("image", samples, channels, rows, columns);
  Kokkos::deep_copy(image, value);
  return image;
}

template <class View>
auto on_host(const View& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

TEST_CASE("A 2D network on typed Views, with labels as integers", "[graph]") {
  const Image x = image_of(1, 1, 2, 4, 5);
  const Kokkos::View<double*, Kokkos::HostSpace> bias("bias", 3);
  bias(2) = 7;
  Image weight = image_of(0, 3, 2, 3, 3);
  Kokkos::deep_copy(Kokkos::subview(weight, 1, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL), 0.5F);
  const auto make = [&] {
    Graph graph;
    const Graph::Value scores =
        graph.convolve(graph.input("x", like(x)),
                       Conv3d{.weight = weight, .bias = bias, .padding = 1}, Tail{}.relu());
    graph.set_name(scores, "first layer");
    graph.output("scores", scores);
    graph.output("labels", graph.argmax(scores, 1));
    return Network(Space(), graph);
  };
  Network moved = make();
  const Network network = std::move(moved);
  CHECK(weight.use_count() == 1);
  CHECK(network.flops() == 2 * 3 * 2 * 9 * 20);
  CHECK(network.constant_bytes() >= weight.size() * sizeof(float));
  CHECK(network.outputs()[1].holds_indices);
  CHECK_THAT(network.describe(), contains("first layer: (1, 2, 4, 5) -> (1, 3, 4, 5)"));
  // NOLINTNEXTLINE(bugprone-use-after-move): that is the test
  check_refusal([&] { (void)moved.describe(); }, "network", {"moved"});

  const Image scores = image_of(0, 1, 3, 4, 5);
  const auto check_labels = [&](const auto& labels) {
    network.execute({{"x", x}}, {{"labels", labels}, {"scores", scores}});
    Space().fence();
    // Inside, 18 taps of 0.5 beat the bias of 7. At an edge, 12 do not.
    CHECK(on_host(scores)(0, 1, 1, 1) == 9);
    CHECK(on_host(labels)(0, 2, 3) == 1);
    CHECK(on_host(labels)(0, 3, 3) == 2);
  };
  check_labels(Kokkos::View<std::int32_t***>("labels", 1, 4, 5));
  check_labels(Kokkos::View<std::int64_t***>("labels", 1, 4, 5));
  check_labels(Kokkos::View<float***>("labels", 1, 4, 5));
}

TEST_CASE("An empty batch takes no work", "[graph]") {
  const Image x(nullptr, 0, 2, 4, 5);
  const Image y(nullptr, 0, 3, 8, 2);
  Graph graph;
  Graph::Value value = graph.convolve(graph.input("x", like(x)),
                                      Conv3d{.weight = image_of(1, 3, 2, 3, 3), .padding = 1},
                                      Tail{}.instance_norm());
  value = graph.linear(graph.resize(value, {.scales = {1, 1, 2, 1}}),
                       Kokkos::View<float**>("head", 2, 5));
  CHECK(value.shape() == Shape{0, 3, 8, 2});
  graph.output("y", value);
  const Network network(Space(), graph);
  CHECK(network.workspace_bytes() == 0);
  CHECK(network.flops() == 0);
  CHECK_NOTHROW(network.execute({{"x", x}}, {{"y", y}}));
}

TEST_CASE("A graph refuses a bad node at once", "[graph]") {
  const TensorSpec spec = row_major(ElementType::float32, {1, 2, 4, 6});
  Graph graph;
  const Graph::Value x = graph.input("x", spec);
  const Graph::Value row = graph.reshape(x, {48});
  Graph other;
  const Graph::Value foreign = other.input("x", spec);
  const Image weight = image_of(1, 2, 3, 1, 1);
  const Kokkos::View<float*****> deep("deep", 2, 2, 2, 1, 1);

  check_refusal([&] { graph.input("x", spec); }, "input", {"twice"});
  check_refusal([&] { graph.input("", spec); }, "input", {"no name"});
  const Graph::Value none = graph.input("none", row_major(ElementType::float32, {0, 2}));
  check_refusal([&] { graph.argmax(none, 0); }, "value", {"(1, 2)", "empty"});
  check_refusal([&] { graph.constant({}); }, "constant");
  check_refusal([&] { graph.output("y", foreign); }, "output", {"no value of this graph"});
  check_refusal([&] { graph.apply(Graph::Value{}, Tail{}); }, "input", {"no value of this graph"});
  check_refusal([&] { graph.apply(x, Tail{}.relu().add(foreign)); }, "tail",
                {"step 2 (add)", "no value"});
  check_refusal([&] { graph.apply(x, Tail{}.add(Input{"x", spec})); }, "tail", {"no value"});
  check_refusal([&] { graph.apply(x, Tail{}.add(Saved{"conv"})); }, "tail",
                {"nothing before it saves"});
  check_refusal([&] { graph.apply(row, Tail{}.add(x)); }, "tail", {"more axes"});
  check_refusal([&] { graph.apply(x, Tail{}.add(row)); }, "tail", {"equal or 1"});
  check_refusal([&] { graph.apply(x, Tail{}.relu().group_norm(3)); }, "tail",
                {"step 2 (group_norm)", "divide"});
  check_refusal([&] { graph.apply(x, Tail{}.softmax(Axis::d)); }, "tail", {"axis d"});
  check_refusal([&] { graph.apply(row, Tail{}.max_pool3d(2)); }, "tail", {"3 axes"});
  check_refusal([&] { graph.apply(x, Tail{}.max_pool3d(2, {.padding_end = 2})); }, "tail",
                {"padding_end"});
  check_refusal([&] { graph.convolve(x, Conv3d{.weight = weight}); }, "weight",
                {"2 input channels"});
  check_refusal([&] { graph.convolve(x, ConvTranspose3d{.weight = deep}); }, "weight",
                {"add an axis"});
  check_refusal([&] { graph.convolve(row, Conv3d{.weight = weight}); }, "input", {"3 to 5 axes"});
  check_refusal([&] { graph.linear(x, weight); }, "weight", {"(out, 6)"});
  check_refusal([&] { graph.resize(x, {}); }, "sizes", {"each axis"});
  check_refusal([&] { graph.resize(x, {.sizes = {1, 2, 0, 6}}); }, "sizes");
  check_refusal([&] { graph.resize(x, {.scales = {1, 1, 0.1, 1}}); }, "scales");
  check_refusal([&] { graph.resize(x, {.scales = {1, 1, 1, 1e300}}); }, "scales");
  check_refusal(
      [&] {
        graph.resize(x, {.scales = {1, 2, 1, 1}, .mode = Resize::Mode::linear});
      },
      "scales", {"keep n and c"});
  check_refusal([&] { graph.pad(x, {.before = {1}, .after = {1}}); }, "before", {"each axis"});
  check_refusal([&] { graph.pad(row, {.before = {-40}, .after = {-8}}); }, "before", {"keep part"});
  check_refusal([&] { graph.pad(row, {.before = {INT64_MAX}, .after = {INT64_MIN}}); }, "before");
  check_refusal([&] { graph.concat({}, 0); }, "parts");
  check_refusal([&] { graph.concat({x, row}, 0); }, "parts", {"(1, 2, 4, 6) and (48)"});
  check_refusal([&] { graph.concat({x, x}, -5); }, "axis");
  check_refusal([&] { graph.slice(x, 3, 6, 1); }, "start");
  check_refusal([&] { graph.slice(x, 3, 0, 1, 0); }, "step");
  check_refusal([&] { graph.slice(x, 3, 3, 3, -2); }, "count", {"1 to 2"});
  check_refusal([&] { graph.gather(x, 3, {}); }, "positions", {"empty"});
  check_refusal([&] { graph.gather(x, 3, {0, 6}); }, "positions", {"has 6", "axis 3"});
  check_refusal([&] { graph.gather(x, 3, {-1}); }, "positions", {"has -1"});
  check_refusal([&] { graph.gather(x, 4, {0}); }, "axis");
  check_refusal([&] { graph.reshape(x, {47}); }, "shape");
  check_refusal([&] { graph.transpose(x, {0, 1, 3, -1}); }, "order", {"twice"});
  check_refusal([&] { graph.argmax(x, 4); }, "axis");
}

TEST_CASE("A network refuses bad options", "[graph]") {
  Graph graph;
  const auto refuses = [&](const NetworkOptions& options, const char* argument, const char* word) {
    check_refusal([&] { const Network network(Space(), graph, options); }, argument, {word});
  };
  refuses({}, "graph", "no input");
  const Graph::Value x = graph.input("x", row_major(ElementType::bfloat16, {1, 1, 300}));
  refuses({}, "graph", "no output");
  const Graph::Value wide = graph.resize(x, {.scales = {1, 1, 2}});
  graph.output("y", graph.apply(wide, Tail{}.relu()));
  refuses({.outputs = {{"z", {}}}}, "outputs", "\"z\"");
  refuses({.outputs = {{"y", row_major(ElementType::bfloat16, {1, 1, 300})}}}, "outputs",
          "(1, 1, 600)");
  refuses({.workspace = Kokkos::View<char*>("small", 16)}, "workspace", "needs");
  refuses({.without_engines = {"steam"}}, "without_engines", "steam");
  const Graph small = graph;
  graph.output("huge",
               graph.apply(graph.resize(x, {.sizes = {1 << 20, 1 << 20, 300}}), Tail{}.relu()));
  refuses({}, "input", "at the node");
  graph = small;
  graph.output("long", graph.pad(x, {.before = {0, 0, 1 << 29}, .after = {0, 0, 0}}));
  refuses({}, "graph", "pads to");
  graph = small;
  graph.output("position", graph.argmax(x, 2));
  refuses({}, "graph", "256");
}

TEST_CASE("A deferred workspace is lent for each call", "[graph]") {
  const Image x = image_of(2, 1, 2, 4, 6);
  const Image y = image_of(5, 1, 2, 4, 6);
  const Conv3d layer{.weight = image_of(1, 2, 2, 1, 1)};
  Graph graph;
  graph.output("y", graph.convolve(graph.convolve(graph.input("x", like(x)), layer), layer));
  Network network(Space(), graph, {.defers_workspace = true});
  const auto execute = [&] { network.execute({{"x", x}}, {{"y", y}}); };
  check_refusal(execute, "workspace", {"set_workspace"});
  check_refusal([&] { network.set_workspace(Kokkos::View<char*>("small", 16)); }, "workspace",
                {"needs"});
  for (int call = 0; call < 2; ++call) {
    const Kokkos::View<float*> lent("lent", network.workspace_bytes() / sizeof(float));
    Kokkos::deep_copy(y, 5);
    network.set_workspace(lent);
    execute();
    CHECK(on_host(y)(0, 1, 3, 5) == 8);
    const auto used = on_host(lent);
    CHECK(std::count(used.data(), used.data() + used.size(), 4) == 48);
  }
}

TEST_CASE("A network refuses bad tensors before any kernel runs", "[graph]") {
  const Image x = image_of(-1, 1, 2, 4, 6);
  const Image y = image_of(5, 1, 2, 4, 6);
  const Image z = image_of(5, 1, 2, 4, 6);
  const Image lent = image_of(5, 8, 2, 4, 6);
  Graph graph;
  const Graph::Value positive = graph.apply(graph.input("x", like(x)), Tail{}.relu());
  graph.output("y", positive);
  graph.output("z", positive);
  const Network network(Space(), graph, {.workspace = lent});
  const auto refuses = [&](std::initializer_list<NamedInput> inputs, const NamedOutput& second,
                           const char* argument, const char* word) {
    check_refusal([&] { network.execute(inputs, {{"y", y}, second}); }, argument, {word});
  };
  const auto window = Kokkos::subview(image_of(0, 1, 2, 5, 7), Kokkos::ALL, Kokkos::ALL,
                                      std::pair(0, 4), std::pair(0, 6));
  refuses({}, {"z", z}, "inputs", "missing");
  refuses({{"x", x}, {"x", x}}, {"z", z}, "inputs", "twice");
  refuses({{"x", lent}}, {"z", z}, "inputs", "(8, 2, 4, 6)");
  refuses({{"x", window}}, {"z", z}, "inputs", "strides");
  refuses({{"x", x}}, {"w", z}, "outputs", "has y, z");
  refuses({{"x", x}}, {"z", x}, "outputs", "overlaps the input");
  refuses({{"x", x}}, {"z", y}, "outputs", "overlaps the output");
  refuses({{"x", x}}, {"z", Image(lent.data(), 1, 2, 4, 6)}, "outputs", "overlaps the workspace");
  refuses({{"x", x}}, {"z", Tensor(Image::const_type(z))}, "outputs", "read-only");
  refuses({{"x", x}}, {"z", Kokkos::View<double****>("z", 1, 2, 4, 6)}, "outputs", "float64");
  refuses({{"x", x}}, {"z", Kokkos::View<int****>("z", 1, 2, 4, 6)}, "outputs", "argmax");
  CHECK(on_host(y)(0, 0, 0, 0) == 5);
}

#ifdef KOKKOS_ENABLE_CUDA
TEST_CASE("A network can be captured in a CUDA graph", "[graph]") {
  using Volume = Kokkos::View<float*****>;
  const auto volume_of = [](float value, auto... extents) {
    Volume volume("volume", extents...);
    Kokkos::deep_copy(volume, value);
    return volume;
  };
  const Volume x = volume_of(1, 1, 4, 32, 32, 32);
  const Volume direct = volume_of(0, 1, 3, 32, 32, 32);
  const Volume replayed = volume_of(0, 1, 3, 32, 32, 32);
  const Tail block = Tail{}.instance_norm().leaky_relu();
  Graph graph;
  Graph::Value y = graph.input("x", like(x));
  y = graph.convolve(y, Conv3d{.weight = volume_of(1, 32, 4, 3, 3, 3), .padding = 1}, block);
  y = graph.convolve(y, Conv3d{.weight = volume_of(1, 64, 32, 3, 3, 3), .stride = 2, .padding = 1},
                     block);
  y = graph.convolve(y, ConvTranspose3d{.weight = volume_of(1, 64, 32, 2, 2, 2), .stride = 2});
  graph.output("y", graph.convolve(y, Conv3d{.weight = volume_of(1, 3, 32, 1, 1, 1)}));
  const Space space = Kokkos::Experimental::partition_space(Space(), std::vector{1})[0];
  const Network network(space, graph);
  network.execute({{"x", x}}, {{"y", direct}});  // Kokkos sets itself up at a first launch

  cudaGraph_t captured = nullptr;
  cudaGraphExec_t launchable = nullptr;
  REQUIRE(cudaStreamBeginCapture(space.cuda_stream(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  network.execute({{"x", x}}, {{"y", replayed}});
  REQUIRE(cudaStreamEndCapture(space.cuda_stream(), &captured) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&launchable, captured) == cudaSuccess);
  CHECK(on_host(replayed)(0, 2, 9, 9, 9) == 0);
  CHECK(cudaGraphLaunch(launchable, space.cuda_stream()) == cudaSuccess);
  space.fence();
  const auto expected = on_host(direct);
  CHECK(expected(0, 2, 9, 9, 9) > 0);
  CHECK(std::equal(expected.data(), expected.data() + expected.size(), on_host(replayed).data()));
  cudaGraphExecDestroy(launchable);
  cudaGraphDestroy(captured);
}
#endif

}  // namespace
}  // namespace voxfuse::test
