// What the reference has no formula for, against one rank in double.
#include <voxfuse/mpi/network.hpp>

#include "core/harness/differentiated.hpp"
#include "mpi/distributed.hpp"

namespace voxfuse::test {
namespace {

Array part_in(const Box& box, const Array& whole) {
  Array part = filled(extents_in(box.extents), 0);
  for_each_index(part.shape, [&](Extents index, std::size_t position) {
    for (std::size_t axis = 0; axis < index.size(); ++axis) index[axis] += box.start[axis];
    part.values[position] = whole.at(index);
  });
  return part;
}

/// On the values of `both`. Returns the bytes that this rank sends.
std::size_t check_same_results(const Differentiated& both, const Network<>& alone,
                               const mpi::Network<>& network) {
  const Tensors expected = both.run(alone, both.values);
  INFO(network.describe());
  std::deque<Staged> held;
  const auto staged = [&](const Array& part) {
    return held.emplace_back(part, Layout::right, Precision::float64, false).tensor();
  };
  std::vector<NamedOutput> outputs;
  for (const Graph::Port& port : network.outputs()) {
    const Extents extents = extents_in(network.output_box(port.name).extents);
    outputs.emplace_back(port.name, staged(filled(extents, unwritten)));
  }
  std::vector<NamedInput> inputs;
  for (const Graph::Port& port : network.inputs()) {
    inputs.emplace_back(port.name,
                        staged(part_in(network.input_box(port.name), both.values.at(port.name))));
  }
  network.execute(inputs, outputs);
  for (std::size_t nth = 0; const Graph::Port& port : network.outputs()) {
    INFO(port.name);
    const Array wanted = part_in(network.output_box(port.name), expected.at(port.name));
    const Array got = held[nth++].read();
    const auto is_near = [](double a, double b) {
      return std::abs(a - b) < 1e-10 * (1 + std::abs(b));
    };
    CHECK(std::ranges::equal(got.values, wanted.values, is_near));
  }
  return network.halo_bytes();
}

std::size_t check_against_one_rank(const Differentiated& both, const Graph& graph,
                                   const Box& block) {
  const mpi::Network network(Kokkos::DefaultExecutionSpace(), MPI_COMM_WORLD, graph, block);
  return check_same_results(both, network_of(graph), network);
}

std::size_t check_gradients_on_ranks(const Model& model, const Box& block) {
  const Differentiated both(model, Precision::float64);
  return check_against_one_rank(both, gradients(both.graph(), both.options), block);
}

TEST_CASE("Nodes that read several values", "[nodes]") {
  Model model;
  model.output(model.input(Extents{2, 3, 7, 6, 5}));
  const Differentiated both(model, Precision::float64);
  Graph graph;
  const Graph::Value x = graph.input("in1", both.graph().inputs()[0].spec);
  const Graph::Value waves = graph.compute(Function::sin, {x});
  const Graph::Value best = graph.argmax(x, 2, {.keepdim = true});
  graph.output("attention", graph.attention(x, waves, x));
  graph.output("product", graph.matmul(x, graph.transpose(waves, {0, 1, 2, 4, 3})));
  graph.output("warp", graph.grid_sample(waves, graph.transpose(x, {0, 2, 3, 4, 1})));
  graph.output("take", graph.take(waves, best, 2));
  graph.output("scatter", graph.scatter(x, best, graph.slice(waves, 2, 1, 1), 2, Scatter::add));
  graph.output("where", graph.compute(Function::where, {best, x, waves}));
  for (std::uint64_t seed = 0; seed < 6; ++seed)
    check_against_one_rank(both, graph, random_block(model, seed));
}

TEST_CASE("The gradients of random graphs on random blocks", "[gradients]") {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    INFO("seed " << seed);
    const Model model = random_model(seed, Precision::float32);
    check_gradients_on_ranks(model, random_block(model, seed));
  }
}

TEST_CASE("A norm's gradient where ranks share its channels", "[gradients]") {
  Model model;
  model.output(model.input(Extents{1, 8, 8, 3, 5}));
  const Differentiated both(model, Precision::float64);
  check_against_one_rank(both, gradients(norm_of_planes(both), both.options),
                         slab(model, 0, {0, 2, 4, 6}));
}

TEST_CASE("Ranks share the sums of many weights, also if some have no voxels", "[gradients]") {
  Model model;
  model.output(model.layer(model.input({1, 7, 9, 4, 5}), {.out_channels = 11, .padding = 1}));
  check_gradients_on_ranks(model, slab(model, 0, {0, 2, 5, 7}));
  check_gradients_on_ranks(model, slab(model, 0, {0, 0, 4, 4}));
}

TEST_CASE("New weights reach all ranks, or none", "[gradients]") {
  Model model;
  const int first = model.layer(model.input({1, 2, 9, 5, 6}), {.out_channels = 4, .padding = 1});
  model.output(model.layer(model.norm(first, 2, {{.op = "gelu"}}), {.out_channels = 2}));
  Differentiated both(model, Precision::float64);
  const Graph graph = gradients(both.graph(), both.options);
  Network<> alone = network_of(graph);
  mpi::Network network(Kokkos::DefaultExecutionSpace(), MPI_COMM_WORLD, graph,
                       random_block(model, 1));
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  REQUIRE(network.weights().size() > 3);
  for (std::uint64_t seed = 0; const Graph::Port& port : network.weights()) {
    const Staged values(coarse_noise(extents_in(port.spec.shape), ++seed), Layout::right,
                        Precision::float64, false);
    if (seed == 1) {
      const std::string name = rank == 0 ? "none" : port.name;
      CHECK_THROWS_WITH(network.set_weights({{name, values.tensor()}}), contains("is unknown"));
    } else {
      network.set_weights({{port.name, values.tensor()}});
      alone.set_weights({{port.name, values.tensor()}});
    }
    check_same_results(both, alone, network);
  }
}

TEST_CASE("A closure's gradients send only halos", "[gradients]") {
  const std::string mode = GENERATE("zeros", "circular", "reflect");
  const Problem layer{.out_channels = 3, .padding = 1, .padding_mode = mode};
  Model model;
  const int hidden =
      model.norm(model.layer(model.input({1, 3, 160, 4, 5}), layer), 0, {{.op = "gelu"}});
  model.output(model.layer(hidden, layer));
  const std::size_t sent = check_gradients_on_ranks(model, slab(model, 0, {0, 40, 80, 120}));
  constexpr std::size_t plane_bytes = sizeof(double) * 3 * 6 * 7;
  CHECK(sent < 30 * plane_bytes);
}

}  // namespace
}  // namespace voxfuse::test
