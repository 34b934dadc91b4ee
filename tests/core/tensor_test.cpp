// Tensors, tails and graphs on plain pointers. Their headers need no Kokkos.
#include <memory>
#include <vector>
#include <voxfuse/graph.hpp>
#include <voxfuse/options.hpp>

#include "core/harness/check.hpp"
#include "support/catch.hpp"

#ifdef KOKKOS_VERSION
#error "These headers must not include Kokkos."
#endif

namespace voxfuse::test {
namespace {

TEST_CASE("A graph takes weights from a pointer, and keeps their owner", "[views]") {
  auto values = std::make_shared<std::vector<float>>(24);
  const std::weak_ptr<std::vector<float>> watch = values;
  {
    Graph graph;
    const Graph::Value x = graph.input("x", row_major(ElementType::float32, {1, 3, 4, 5, 6}));
    const Conv3d layer{.weight =
                           Tensor(values->data(), row_major(ElementType::float32, {4, 3, 1, 1, 2}),
                                  MemoryKind::host, values)};
    CHECK(graph.convolve(x, layer).shape() == Shape{1, 4, 4, 5, 5});
    values.reset();
    CHECK_FALSE(watch.expired());
  }
  CHECK(watch.expired());
}

TEST_CASE("A pointer that cannot hold its spec is refused", "[views]") {
  std::vector<double> values(4);
  const TensorSpec pair = row_major(ElementType::float64, {2});
  const void* const none = nullptr;
  const auto make = [](const void* data, const TensorSpec& spec) {
    return Tensor(data, spec, MemoryKind::host);
  };
  CHECK(make(none, row_major(ElementType::float64, {0, 2})));
  check_refusal([&] { make(none, pair); }, "data", {"null", "(2)"});
  check_refusal([&] { make(reinterpret_cast<char*>(values.data()) + 4, pair); }, "data",
                {"aligned to 8"});
  check_refusal(
      [&] {
        make(values.data(), {ElementType::float64, {2, 2}, {2}});
      },
      "spec", {"strides"});
  check_refusal(
      [&] {
        make(values.data(), {ElementType::float64, {2}, {-1}});
      },
      "spec", {"strides"});
}

TEST_CASE("A step's error holds its parts", "[errors]") {
  Graph graph;
  const Graph::Value x = graph.input("x", row_major(ElementType::float32, {1, 3, 4}));
  try {
    graph.apply(x, Tail{}.add(1).group_norm(2));
    FAIL("accepted");
  } catch (const StepError& error) {
    CHECK(error.argument() == "tail");
    CHECK(error.reason() == "has num_groups 2; it must divide the 3 channels");
    CHECK(error.problem() == "step 2 (group_norm) " + error.reason());
  }
}

}  // namespace
}  // namespace voxfuse::test
