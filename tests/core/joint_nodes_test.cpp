// The nodes that read several values: attention, functions, computed indices and the warp.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/staged.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Nodes = std::vector<Graph::Value>;
using Joiner = std::function<Graph::Value(Graph&, const Nodes&)>;

struct Joined {
  Array result;
  std::size_t workspace;
};

Joined run_joined(const std::vector<Array>& arrays, const Joiner& join,
                  Precision precision = Precision::float32, Layout layout = Layout::ghost_cells,
                  Math math = Math::fp32) {
  Graph graph;
  Nodes nodes;
  std::vector<Staged> staged;
  std::vector<NamedInput> inputs;
  for (const Array& array : arrays) {
    const char* const name = std::array{"a", "b", "c", "d"}.at(staged.size());
    const Tensor x = staged.emplace_back(array, layout, precision, false).tensor();
    nodes.push_back(graph.input(name, x.spec()));
    inputs.emplace_back(name, x);
  }
  const Graph::Value y = join(graph, nodes);
  graph.output("y", y);
  const Staged output(filled({y.shape().begin(), y.shape().end()}, 0), layout, precision, false);
  const Network network(Kokkos::DefaultExecutionSpace(), graph, {.math = math});
  network.execute(inputs, {{"y", output.tensor()}});
  Kokkos::fence();
  CHECK(output.changes(false) == 0);
  return {output.read(), network.workspace_bytes()};
}

/// Float32 holds them.
Array normal_numbers(const Extents& shape, unsigned seed) {
  std::mt19937 random(seed);
  Array array = filled(shape, 0);
  for (double& value : array.values) value = std::normal_distribution<float>()(random);
  return array;
}

void check_within(const Array& got, const Array& expected, double bound) {
  REQUIRE(got.shape == expected.shape);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < got.values.size(); ++i) {
    const double wanted = expected.values[i];
    const bool is_right =
        std::isnan(wanted) ? std::isnan(got.values[i]) : std::abs(got.values[i] - wanted) <= bound;
    wrong += is_right ? 0 : 1;
  }
  CHECK(wrong == 0);
}

/// Of queries, keys and values with a first axis of heads, and one bias for all heads.
Array attended(const std::vector<Array>& x, std::int64_t causal_offset) {
  const std::int64_t features = x[0].shape[2];
  Array y = filled({x[0].shape[0], x[0].shape[1], x[2].shape[2]}, 0);
  for_each_index({y.shape[0], y.shape[1]}, [&](const Extents& at, std::size_t /*position*/) {
    std::vector<double> weights;
    double total = 0;
    for (std::int64_t key = 0; key < std::min(x[1].shape[1], at[1] + causal_offset + 1); ++key) {
      double score = 0;
      for (std::int64_t i = 0; i < features; ++i)
        score += x[0].at({at[0], at[1], i}) * x[1].at({at[0], key, i});
      total += weights.emplace_back(std::exp(score / std::sqrt(features) + x[3].at({at[1], key})));
    }
    for (std::int64_t key = 0; total > 0 && key < std::ssize(weights); ++key) {
      for (std::int64_t i = 0; i < y.shape[2]; ++i)
        y.at({at[0], at[1], i}) += weights[key] / total * x[2].at({at[0], key, i});
    }
  });
  return y;
}

TEST_CASE("Attention with a bias, masked keys and a causal cut", "[nodes]") {
  const Extents sizes =
      GENERATE(Extents{1, 1, 1, 1}, Extents{70, 130, 12, 9}, Extents{20, 100, 40, 64},
               Extents{9, 66, 150, 140}, Extents{130, 200, 16, 8}, Extents{65, 129, 264, 136});
  const std::int64_t offset = GENERATE(1000, 3);
  CAPTURE(sizes, offset);
  std::vector<Array> x{
      normal_numbers({2, sizes[0], sizes[2]}, 1), normal_numbers({2, sizes[1], sizes[2]}, 2),
      normal_numbers({2, sizes[1], sizes[3]}, 3), normal_numbers({sizes[0], sizes[1]}, 4)};
  // One query sees no key, and the next none of the first block.
  if (sizes[0] > 1) std::fill_n(&x[3].at({4, 0}), sizes[1] + 65, -HUGE_VAL);
  const Joiner attend = [&](Graph& graph, const Nodes& in) {
    return graph.attention(in[0], in[1], in[2], {in[3]}, {.causal_offset = offset});
  };
  const Array expected = attended(x, offset);
  check_within(run_joined(x, attend).result, expected, 3e-6);
  check_within(run_joined(x, attend, Precision::float32, Layout::left).result, expected, 3e-6);
  check_within(run_joined(x, attend, Precision::float64).result, expected, 1e-13);
  check_within(run_joined(x, attend, Precision::float16).result, expected, 1e-2);
  for (const Precision type : {Precision::float32, Precision::float16})
    check_within(run_joined(x, attend, type, Layout::right, Math::fp16).result, expected, 1e-2);
  check_within(run_joined(x, attend, Precision::bfloat16, Layout::right, Math::bf16).result,
               expected, 8e-2);
}

TEST_CASE("A constant bias keeps each of its matrices once", "[nodes]") {
  const Extents masks{12, 1, 40, 70};
  const auto repeating = [&](std::size_t kinds) {
    Array array = normal_numbers(masks, 4);
    const std::size_t period = kinds * 40 * 70;
    for (std::size_t i = period; i < array.values.size(); ++i)
      array.values[i] = array.values[i - period];
    return array;
  };
  const Array q = normal_numbers({12, 2, 40, 8}, 1);
  const Array k = normal_numbers({12, 2, 70, 8}, 2);
  const auto in_floats = [](const Array& array) {
    return Staged(array, Layout::right, Precision::float32, false);
  };
  const Staged queries = in_floats(q);
  const Staged keys = in_floats(k);
  const Staged first = in_floats(repeating(3));
  const Staged y = in_floats(q);
  Graph graph;
  const Graph::Value both = graph.input("k", keys.tensor().spec());
  graph.output("y", graph.attention(graph.input("q", queries.tensor().spec()), both, both,
                                    {graph.constant(graph.weight("mask", first.tensor()))}));
  Network network(Kokkos::DefaultExecutionSpace(), graph);
  for (const std::size_t kinds : {3, 1, 5, 12, 2}) {
    INFO(kinds);
    const Array mask = repeating(kinds);
    if (kinds != 3) network.set_weights({{"mask", in_floats(mask).tensor()}});
    network.execute({{"q", queries.tensor()}, {"k", keys.tensor()}}, {{"y", y.tensor()}});
    Kokkos::fence();
    const Joiner attend = [](Graph& plain, const Nodes& in) {
      return plain.attention(in[0], in[1], in[1], {in[2]});
    };
    check_within(y.read(), run_joined({q, k, mask}, attend).result, 1e-6);
    // After 12 the bias is stored whole, and new values only replace it.
    if (kinds != 2) CHECK(network.constant_bytes() / (sizeof(float) * 40 * 70) == kinds);
  }
}

TEST_CASE("A softmax between two products stores no scores", "[nodes]") {
  constexpr std::int64_t tokens = 150;
  const std::vector<Array> x{normal_numbers({1, tokens, 4}, 1), normal_numbers({1, tokens, 4}, 2),
                             normal_numbers({1, tokens, 3}, 3),
                             normal_numbers({tokens, tokens}, 4)};
  const Joined run = run_joined(x, [&](Graph& graph, const Nodes& in) {
    const Graph::Value scores = graph.matmul(in[0], graph.transpose(in[1], {0, 2, 1}));
    const Tail weigh =
        Tail{}.multiply(0.5).add(graph.reshape(in[3], {1, tokens, tokens})).softmax(Axis::w);
    return graph.matmul(graph.apply(scores, weigh), in[2]);
  });
  check_within(run.result, attended(x, tokens), 3e-6);
  CHECK(run.workspace < tokens * tokens * sizeof(float));
}

TEST_CASE("Computed indices count from the end, and name nothing outside", "[nodes]") {
  const Array table{{1, 3}, {10, 20, 30}};
  const Array indices{{1, 7}, {2, -1, 0, 3, -4, NAN, 1e30}};
  const Joiner take = [](Graph& graph, const Nodes& in) { return graph.take(in[0], in[1], 1); };
  check_within(run_joined({table, indices}, take).result,
               {{1, 7}, {30, 30, 10, NAN, NAN, NAN, NAN}}, 0);
  const Joiner add = [](Graph& graph, const Nodes& in) {
    return graph.scatter(in[0], in[1], in[2], 1, Scatter::add);
  };
  check_within(run_joined({table, indices, {{1, 7}, {1, 2, 3, 4, 5, 6, 7}}}, add).result,
               {{1, 3}, {13, 20, 33}}, 0);
}

TEST_CASE("Where keeps what it does not choose from its result", "[nodes]") {
  const Joiner choose = [](Graph& graph, const Nodes& in) {
    const Graph::Value passes = graph.compute(Function::greater, {in[0], in[1]});
    return graph.compute(Function::where, {passes, graph.compute(Function::round, {in[0]}), in[1]});
  };
  check_within(run_joined({{{3}, {NAN, 2.5, 3.5}}, {{2, 1}, {1, 3}}}, choose).result,
               {{2, 3}, {1, 2, 4, 3, 3, 4}}, 0);
}

TEST_CASE("A warp reads nothing outside its input", "[nodes]") {
  using enum GridSample::Padding;
  const GridSample how{
      GENERATE(GridSample::Mode::linear, GridSample::Mode::nearest, GridSample::Mode::cubic),
      GENERATE(zeros, border, reflection), GENERATE(false, true)};
  const Array grid{{1, 1, 1, 4, 3}, {0, 0, 0, 1e30, 0, 0, 0, -1e9, 7, 0, 0, NAN}};
  const Joiner warp = [&](Graph& graph, const Nodes& in) {
    return graph.grid_sample(in[0], in[1], how);
  };
  const double far = how.padding == zeros ? 0 : 1;  // and the ghost cells hold NaN
  check_within(run_joined({filled({1, 1, 4, 5, 6}, 1), grid}, warp).result,
               {{1, 1, 1, 1, 4}, {1, far, far, NAN}}, 1e-6);
}

}  // namespace
}  // namespace voxfuse::test
