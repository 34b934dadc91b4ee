// A solver's fields as they are, and new weights. The other tests check the plain network on
// contiguous tensors that gives the expected values here.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/check.hpp"
#include "core/harness/event_recorder.hpp"
#include "support/catch.hpp"

namespace voxfuse::test::solver {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Bytes = Kokkos::View<char*>;
using Values = std::vector<double>;
constexpr ElementType f16 = ElementType::float16;
constexpr ElementType f32 = ElementType::float32;
constexpr ElementType f64 = ElementType::float64;
const Shape whole{1, 3, 5, 6, 9};

/// Multiples of 1/64, which every type holds.
Values drawn(const Shape& shape, int seed) {
  Values values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = std::round(64 * std::sin(static_cast<double>(i * i + seed))) / 64;
  return values;
}

/// A tensor on the device, in any type and strides. Its gaps hold NaN.
struct Field {
  explicit Field(const TensorSpec& given, const Values& values = {}) : spec(given) {
    const std::int64_t last =
        detail::strided_offset(spec.shape.elements() - 1, spec.shape, spec.strides);
    bytes = Bytes("field", (last + 1) * size_of(spec.type));
    const auto host = Kokkos::create_mirror_view(bytes);
    Kokkos::deep_copy(host, char{-1});
    detail::with_element_type(spec.type, [&](auto zero) {
      using T = decltype(zero);
      for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        reinterpret_cast<T*>(host.data())[detail::strided_offset(i, spec.shape, spec.strides)] =
            T(static_cast<float>(values[i]));
      }
    });
    Kokkos::deep_copy(bytes, host);
  }

  [[nodiscard]] Tensor tensor() const { return {bytes.data(), spec, MemoryKind::device}; }

  /// In row-major order. It checks that nothing else was written.
  [[nodiscard]] Values values() const {
    const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), bytes);
    return detail::with_element_type(spec.type, [&](auto zero) {
      using T = decltype(zero);
      const auto at = [&](std::int64_t offset) -> double {
        return static_cast<std::conditional_t<sizeof(T) == 2, float, T>>(
            reinterpret_cast<const T*>(host.data())[offset]);
      };
      Values all(spec.shape.elements());
      for (std::int64_t i = 0; i < std::ssize(all); ++i)
        all[i] = at(detail::strided_offset(i, spec.shape, spec.strides));
      std::size_t written = 0;
      for (std::size_t i = 0; i < host.size() / sizeof(T); ++i)
        written += std::isnan(at(static_cast<std::int64_t>(i))) ? 0 : 1;
      CHECK(written == all.size());
      return all;
    });
  }

  TensorSpec spec;
  Bytes bytes;
};

TensorSpec ghosted(ElementType type, const Shape& shape, std::int64_t width) {
  Shape padded = shape;
  for (std::size_t axis = shape.size() - 3; axis < shape.size(); ++axis) padded[axis] += 2 * width;
  return {type, shape, row_major(type, padded).strides};
}

Tensor on_host(const Shape& shape, int seed) {
  const auto values = std::make_shared<Values>(drawn(shape, seed));
  return {values->data(), row_major(f64, shape), MemoryKind::host, values};
}

bool is_ours(const std::string& label) { return !label.starts_with("Kokkos::"); }

using Seeds = std::map<std::string, int>;

/// With a weight of every sort, two layers that may be joined, and one weight that has no name.
Graph closure(const TensorSpec& input, const Seeds& seeds = {}) {
  Graph graph;
  const auto named = [&](const std::string& name, const Shape& shape) {
    return graph.weight(name, on_host(shape, seeds.contains(name) ? seeds.at(name) : name[0]));
  };
  const Graph::Value u = graph.input("u", input);
  const Conv3d first{
      named("first", {4, 3, 3, 3, 3}), named("bias", {4}), 1, 1, {}, 1, 1, PaddingMode::circular};
  const Graph::Value hidden = graph.convolve(
      u, first, Tail{}.tanh().instance_norm({.weight = named("gain", {4})}).leaky_relu());
  const auto head = [&](const Tensor& weight) {
    return graph.convolve(hidden, Conv3d{.weight = weight, .padding = 1});
  };
  const Graph::Value heads =
      graph.concat({head(named("left", {1, 4, 3, 3, 3})), head(on_host({2, 4, 3, 3, 3}, 9))}, 1);
  const Graph::Value offset = graph.constant(named("offset", {9}));
  graph.output("y", graph.apply(heads, Tail{}.multiply(named("scale", {3, 1, 1, 1})).add(offset)));
  return graph;
}

Values result_of(const Network<>& network, ElementType type) {
  const Field u(row_major(type, whole), drawn(whole, 0));
  const Field y(u.spec);
  network.execute({{"u", u.tensor()}}, {{"y", y.tensor()}});
  return y.values();
}

Values expected(ElementType type, const Seeds& seeds = {}) {
  return result_of(Network(Space(), closure(row_major(type, whole), seeds)), type);
}

TEST_CASE("Doubles run in float32 on request, and in float64 otherwise", "[solver]") {
  const Graph of_doubles = closure(row_major(f64, whole));
  CHECK(result_of(Network(Space(), of_doubles, {.arithmetic = f32}), f64) == expected(f32));
  CHECK(result_of(Network(Space(), of_doubles, {.converts = true}), f64) == expected(f64));
  CHECK(expected(f64) != expected(f32));
  const Network widened(Space(), closure(row_major(f32, whole)), {.arithmetic = f64});
  CHECK(result_of(widened, f64) == expected(f64));
  CHECK(widened.inputs().front().spec.type == f32);
  check_refusal([&] { Network(Space(), of_doubles, {.arithmetic = f16}); }, "arithmetic",
                {"float16"});
}

TEST_CASE("One network takes any type and ghost width, without allocating", "[solver]") {
  const Network network(Space(), closure(ghosted(f64, whole, 1)), {.arithmetic = f32});
  const Values wanted = expected(f32);
  for (const ElementType type : {f64, f32, f16, ElementType::bfloat16}) {
    for (const std::int64_t width : {0, 1, 3}) {
      CAPTURE(type, width);
      const Field u(ghosted(type, {3, 5, 6, 9}, width), drawn(whole, 0));
      const Field y(ghosted(width == 1 ? f32 : f64, whole, 3 - width));
      const Tensor source = u.tensor();
      const Tensor target = y.tensor();
      {
        Events events;
        const EventRecorder recorder(events);
        network.execute({{"u", source}}, {{"y", target}});
        CHECK(std::ranges::count_if(events.allocations, is_ours) == 0);
      }
      CHECK(y.values() == wanted);
    }
  }
}

TEST_CASE("Each input and output has its own type", "[solver]") {
  const Shape shape{1, 1, 2, 2, 3};
  const Field a(row_major(f16, shape), drawn(shape, 1));
  const Field b(row_major(f64, shape), drawn(shape, 2));
  Graph graph;
  const Graph::Value second = graph.input("b", b.spec);
  graph.output("sum", graph.apply(graph.input("a", a.spec), Tail{}.add(second)));
  graph.output("tiny", graph.apply(second, Tail{}.multiply(1e-200)));
  const Field sum(row_major(f16, shape));
  const Field tiny(b.spec);
  Network(Space(), graph)
      .execute({{"a", a.tensor()}, {"b", b.tensor()}},
               {{"sum", sum.tensor()}, {"tiny", tiny.tensor()}});
  CHECK(sum.values()[7] == a.values()[7] + b.values()[7]);
  CHECK(tiny.values()[7] == b.values()[7] * 1e-200);
  check_refusal([&] { StreamedNetwork(Space(), graph); }, "input", {"\"a\" holds float16"});

  const Network by_option(Space(), closure(row_major(f32, whole)),
                          {.outputs = {{"y", row_major(f64, whole)}}});
  CHECK(result_of(by_option, f64) == expected(f32));
}

TEST_CASE("Separate Views are channels, and may be updated in place", "[solver]") {
  const Values values = drawn(whole, 0);
  const auto from = [&](int channel, int count) {
    return Values(values.begin() + 270 * channel, values.begin() + 270 * (channel + count));
  };
  const Field p(ghosted(f64, {5, 6, 9}, 2), from(0, 1));
  const Field q({f32, {1, 2, 5, 6, 9}, {1, 1, 108, 18, 2}}, from(1, 2));
  const Channels both(p.tensor(), q.tensor());
  CHECK(like(both).shape == whole);
  const Graph graph = closure(like(both));
  const Network network(Space(), graph, {.arithmetic = f32});
  network.execute({{"u", both}}, {{"y", both}});
  Values joined = p.values();
  for (const double value : q.values()) joined.push_back(value);
  CHECK(joined == expected(f32));

  const Field y(row_major(f64, whole));
  check_refusal(
      [&] {
        Network(Space(), graph).execute({{"u", both}}, {{"y", y.tensor()}});
      },
      "inputs", {"converts"});
  const Channels two(p.tensor(), p.tensor());
  check_refusal(
      [&] {
        network.execute({{"u", two}}, {{"y", both}});
      },
      "inputs", {"(1, 2, 5, 6, 9)"});
  const Channels thrice(p.tensor(), p.tensor(), p.tensor());
  check_refusal([&] { network.execute({{"u", both}}, {{"y", thrice}}); }, "outputs", {"overlap"});
  check_refusal(
      [&] {
        Channels(p.tensor(), on_host({5, 6, 8}, 0));
      },
      "channels", {"(1, 1, 5, 6, 8)"});
}

TEST_CASE("Axes are named in one call, and those of one element may be left out", "[solver]") {
  const Field dense(row_major(f32, whole), drawn(whole, 0));
  const Kokkos::View<float****, Kokkos::LayoutLeft, Kokkos::MemoryUnmanaged> by_ijk(
      reinterpret_cast<float*>(dense.bytes.data()), 9, 6, 5, 3);
  const Tensor u = with_axes(by_ijk, "whdc");
  CHECK(u.shape() == whole);
  const Field y(row_major(f32, {3, 5, 6, 9}));
  const Network network(Space(), closure(like(u)));
  network.execute({{"u", u}}, {{"y", y.tensor()}});
  CHECK(y.values() == expected(f32));
  check_refusal(
      [&] {
        network.execute({{"u", by_ijk}}, {{"y", y.tensor()}});
      },
      "inputs", {"(9, 6, 5, 3)"});
  for (const char* axes : {"whd", "whdcn", "whdd", "xyzc"})
    check_refusal([&] { (void)with_axes(by_ijk, axes); }, "axes", {axes, "(9, 6, 5, 3)"});
}

TEST_CASE("Axes that are not named have one element, and planes are channels too", "[solver]") {
  CHECK(with_axes(on_host({3, 5, 6}, 0), "chw").shape() == Shape{1, 3, 1, 5, 6});
  CHECK(with_axes(on_host({6, 5}, 0), "wd").shape() == Shape{1, 1, 5, 1, 6});

  const Field p(row_major(f64, {5, 6}), drawn({5, 6}, 1));
  const Field q(p.spec, drawn({5, 6}, 2));
  const Field y(row_major(f64, {1, 2, 5, 6}));
  Graph graph;
  graph.output("y", graph.apply(graph.input("u", y.spec), Tail{}.multiply(1)));
  const Channels both(p.tensor(), q.tensor());
  Network(Space(), graph, {.converts = true}).execute({{"u", both}}, {{"y", y.tensor()}});
  Values joined = p.values();
  for (const double value : q.values()) joined.push_back(value);
  CHECK(y.values() == joined);
  check_refusal(
      [&] {
        (void)with_axes(graph.weight("w", on_host({2, 3}, 0)), "cn");
      },
      "tensor", {"Graph::weight"});
}

TEST_CASE("Conversion rounds nothing that it need not", "[solver]") {
  const Shape shape{1, 2, 3};
  const Field u(row_major(f32, shape), Values(6, 1 + 0x1p-20));
  const Field y(u.spec);
  Graph graph;
  const Graph::Value x = graph.input("u", row_major(f16, shape));
  graph.output("y", graph.apply(x, Tail{}.multiply(1)));
  graph.output("labels", graph.argmax(x, 1));
  const Network network(Space(), graph, {.arithmetic = f32});
  const auto run_with_labels_in = [&](ElementType type) {
    const Field labels(row_major(type, {3}));
    network.execute({{"u", u.tensor()}}, {{"y", y.tensor()}, {"labels", labels.tensor()}});
    CHECK(labels.values() == Values(3, 0));
  };
  run_with_labels_in(f64);
  CHECK(y.values() == u.values());
  check_refusal([&] { run_with_labels_in(f16); }, "outputs", {"round the indices"});
}

TEST_CASE("Named weights are replaced, one after another", "[solver]") {
  for (const std::size_t slab_bytes : {SIZE_MAX, std::size_t{64}}) {
    const NetworkOptions options{.slab_bytes = slab_bytes, .arithmetic = f32};
    Network network(Space(), closure(row_major(f64, whole)), options);
    const std::size_t bytes = network.constant_bytes();
    REQUIRE(network.weights().size() == 6);
    Seeds seeds;
    for (const Graph::Port& weight : network.weights()) {
      CAPTURE(weight.name);
      const Values before = result_of(network, f64);
      const Field values(row_major(f32, weight.spec.shape),
                         drawn(weight.spec.shape, seeds[weight.name] = 5));
      {
        Events events;
        const EventRecorder recorder(events);
        network.set_weights({{weight.name, values.tensor()}});
        CHECK(std::ranges::count(events.allocations, "voxfuse::workspace") == 0);
      }
      const Network fresh(Space(), closure(row_major(f64, whole), seeds), options);
      CHECK(result_of(network, f64) == result_of(fresh, f64));
      CHECK(result_of(network, f64) != before);
    }
    CHECK(network.constant_bytes() == bytes);
  }
}

TEST_CASE("A network reads the Views of its weights only while it is given them", "[solver]") {
  const auto graph_with = [](const Tensor& weight, const Tensor& bias) {
    Graph graph;
    const Conv3d layer{graph.weight("weight", weight), graph.weight("bias", bias), 1, 1};
    graph.output("y", graph.convolve(graph.input("u", row_major(f32, whole)), layer));
    return graph;
  };
  const Shape shape{3, 3, 3, 3, 3};
  const auto expected_with = [&](int weight, int bias) {
    return result_of(Network(Space(), graph_with(on_host(shape, weight), on_host({3}, bias))), f32);
  };
  const Field first(row_major(f32, shape), drawn(shape, 1));
  const Field second(first.spec, drawn(shape, 2));
  Network network(Space(), graph_with(first.tensor(), on_host({3}, 1)));
  Kokkos::deep_copy(first.bytes, char{-1});
  network.set_weights({{"bias", on_host({3}, 2)}});
  CHECK(result_of(network, f32) == expected_with(1, 2));
  network.set_weights({{"weight", second.tensor()}});
  Kokkos::deep_copy(second.bytes, char{-1});
  network.set_weights({{"bias", on_host({3}, 3)}});
  CHECK(result_of(network, f32) == expected_with(2, 3));

  Network borrower(Space(), graph_with(on_host(shape, 1), on_host({3}, 1)),
                   {.borrows_weights = true});
  const Field lent(first.spec, drawn(shape, 2));
  constexpr bool is_cpu = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;
  borrower.set_weights({{"weight", Tensor(lent.bytes.data(), lent.spec,
                                          is_cpu ? MemoryKind::host : MemoryKind::device)}});
  Kokkos::deep_copy(lent.bytes, char{-1});
  check_refusal(
      [&] {
        borrower.set_weights({{"bias", on_host({3}, 2)}});
      },
      "weights", {"\"weight\" is missing"});
  CHECK(result_of(borrower, f32) == expected_with(2, 1));
  const Field next(first.spec, drawn(shape, 3));
  borrower.set_weights({{"weight", next.tensor()}, {"bias", on_host({3}, 3)}});
  CHECK(result_of(borrower, f32) == expected_with(3, 3));
}

/// Dense, strided, depthwise and transposed layers, all of whose weights are named.
Graph tower(const Shape& input, int seed) {
  Graph graph;
  const auto layer = [&](const std::string& name, const Shape& shape) {
    return graph.weight(name, on_host(shape, seed + name[0]));
  };
  Graph::Value x = graph.input("u", row_major(f32, input));
  x = graph.convolve(x, Conv3d{.weight = layer("a", {32, 3, 3, 3, 3}), .padding = 1});
  x = graph.convolve(x, Conv3d{.weight = layer("b", {48, 32, 3, 3, 3}), .stride = 2, .padding = 1});
  x = graph.convolve(x, Conv3d{.weight = layer("c", {48, 48, 3, 3, 3}), .padding = 1});
  x = graph.convolve(x, Conv3d{.weight = layer("d", {48, 1, 3, 3, 3}), .padding = 1, .groups = 48});
  x = graph.convolve(x, ConvTranspose3d{.weight = layer("e", {48, 16, 2, 2, 2}), .stride = 2});
  graph.output("y", graph.convolve(x, Conv3d{.weight = layer("f", {3, 16, 1, 1, 1})}));
  return graph;
}

TEST_CASE("A second block size shares the packed weights, and only while they are equal",
          "[solver]") {
  const Shape large{1, 3, 16, 20, 40};
  const Shape small{1, 3, 12, 18, 28};
  const Field u(row_major(f32, small), drawn(small, 0));
  const auto result = [&](const Network<>& network) {
    const Field y(u.spec);
    network.execute({{"u", u.tensor()}}, {{"y", y.tensor()}});
    return y.values();
  };
  const auto is_near = [](const Values& found, const Values& wanted) {
    const double bound = 1e-5 * std::ranges::max(wanted);
    return std::ranges::equal(found, wanted,
                              [&](double a, double b) { return std::abs(a - b) < bound; });
  };
  const auto retrain = [](Network<>& network) {
    for (const Graph::Port& weight : network.weights()) {
      const Shape& shape = weight.spec.shape;
      const Field values(row_major(f32, shape), drawn(shape, 1 + weight.name[0]));
      network.set_weights({{weight.name, values.tensor()}});
    }
  };
  const Values before = result(Network(Space(), tower(small, 0)));
  const Values after = result(Network(Space(), tower(small, 1)));
  for (const std::string& engine : engine_names(Space())) {
    CAPTURE(engine);
    NetworkOptions options{.without_engines = engine_names(Space())};
    std::erase(options.without_engines, engine);
    std::erase(options.without_engines, "portable");
    auto first = std::make_unique<Network<>>(Space(), tower(large, 0), options);
    const std::size_t alone = first->constant_bytes();
    options.shares_weights_with = first.get();
    Network second(Space(), tower(small, 0), options);
    const std::size_t added = second.constant_bytes();
    CHECK(added < alone / 4);  // its tables

    retrain(*first);
    CHECK(is_near(result(second), before));
    retrain(second);
    CHECK(first->constant_bytes() + second.constant_bytes() == alone + added);
    first.reset();
    CHECK(is_near(result(second), after));
  }
}

TEST_CASE("Refused weights change nothing", "[solver]") {
  Network network(Space(), closure(row_major(f32, whole)));
  const Tensor bias = on_host({4}, 1);
  check_refusal(
      [&] {
        network.set_weights({{"bias", bias}, {"base", bias}});
      },
      "weights", {"base", "first, bias"});
  check_refusal(
      [&] {
        network.set_weights({{"bias", bias}, {"offset", bias}});
      },
      "weights", {"(9)"});
  check_refusal(
      [&] {
        network.set_weights({{"bias", bias}, {"bias", bias}});
      },
      "weights", {"twice"});
  network.set_weights({{"gain", bias}});
  CHECK(result_of(network, f32) == expected(f32, {{"gain", 1}}));
}

}  // namespace
}  // namespace voxfuse::test::solver
