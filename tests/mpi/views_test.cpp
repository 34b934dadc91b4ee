// What needs Views of its own: errors, empty ranks, memory and integer outputs.
#include <cstdlib>
#include <stdexcept>
#include <voxfuse/mpi/network.hpp>
#include <voxfuse/voxfuse.hpp>

#include "mpi/distributed.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<float*****, Kokkos::LayoutRight>;

bool is_last_rank() { return rank_in() + 1 == ranks_in(); }

/// What an error on the last rank alone ends with.
std::string from_last_rank(const std::string& words) {
  return ranks_in() == 1 ? words : words + " (on rank " + std::to_string(ranks_in() - 1) + ')';
}

/// Each rank has two planes.
Box own_planes() { return {{2 * rank_in(), 0, 0}, {2, 4, 5}}; }

Graph smoothing(std::int64_t width = 5, PaddingMode mode = PaddingMode::zeros) {
  const Field weight("weight", 1, 1, 3, 3, 3);
  Kokkos::deep_copy(weight, 1);
  Graph graph;
  const auto x =
      graph.input("x", row_major(ElementType::float32, {1, 1, 2 * ranks_in(), 4, width}));
  const Conv3d layer{.weight = weight, .padding = 1, .padding_mode = mode};
  graph.output("y", graph.convolve(graph.convolve(x, layer, Tail{}.instance_norm()), layer));
  return graph;
}

void make(const Graph& graph, const Box& block, const mpi::NetworkOptions& options = {}) {
  const mpi::Network network(Space(), MPI_COMM_WORLD, graph, block, options);
}

TEST_CASE("Blocks must hold each voxel once") {
  const auto changed = [](std::size_t axis, std::int64_t start, std::int64_t extent) {
    Box block = own_planes();
    if (is_last_rank()) {
      block.start[axis] += start;
      block.extents[axis] += extent;
    }
    return block;
  };
  CHECK_THROWS_WITH(make(smoothing(), changed(2, 0, -1)), contains("block: the ranks leave gaps"));
  CHECK_THROWS_WITH(make(smoothing(), changed(1, 1, 0)), contains("not within the volume"));
  CHECK_THROWS_WITH(make(smoothing(), changed(1, 0, -5)), contains("not within the volume"));
  CHECK_THROWS_WITH(make(smoothing(), is_last_rank() ? Box{{0}, {2}} : own_planes()),
                    contains("must be (d, h, w)"));
  // The gap that this leaves has as many voxels as the overlap.
  if (ranks_in() > 1) CHECK_THROWS_WITH(make(smoothing(), changed(0, -1, 0)), contains("overlap"));
}

TEST_CASE("The ranks must agree on the graph and the mode", "[several]") {
  if (ranks_in() == 1) return skip("one rank cannot disagree");
  CHECK_THROWS_WITH(make(smoothing(is_last_rank() ? 6 : 5), own_planes()),
                    contains("graph: must be the same on all ranks") && contains("4, 6)"));
  CHECK_THROWS_WITH(
      make(smoothing(5, is_last_rank() ? PaddingMode::circular : PaddingMode::zeros), own_planes()),
      contains("graph: must be the same on all ranks"));
  CHECK_THROWS_WITH(
      make(smoothing(), own_planes(), {.math = is_last_rank() ? Math::fp16 : Math::fp32}),
      contains("math: must be the same on all ranks") && contains("fp16"));
}

TEST_CASE("A bad argument to the constructor on one rank throws on all") {
  CHECK_THROWS_WITH(make(is_last_rank() ? Graph() : smoothing(), own_planes()),
                    from_last_rank("graph: has no input"));
  CHECK_THROWS_WITH(make(Graph(), own_planes()), "graph: has no input");
  const auto with_layout = [](const std::string& name) {
    mpi::NetworkOptions options;
    if (is_last_rank()) options.inputs[name] = row_major(ElementType::float32, {1, 1, 4, 6, 7});
    return options;
  };
  CHECK_THROWS_WITH(make(smoothing(), own_planes(), with_layout("x")),
                    contains(from_last_rank("block of it is float32 (1, 1, 2, 4, 5)")));
  CHECK_THROWS_WITH(make(smoothing(), own_planes(), with_layout("u")),
                    from_last_rank("inputs: \"u\" is no input of the graph"));
  CHECK_THROWS_WITH(mpi::Network(Space(), MPI_COMM_NULL, smoothing(), own_planes()),
                    "communicator: is MPI_COMM_NULL");

  const char* const before = std::getenv("VOXFUSE_MPI_BUFFERS");
  const std::string restored = before ? before : "";
  if (is_last_rank()) setenv("VOXFUSE_MPI_BUFFERS", "gpu", 1);
  CHECK_THROWS_WITH(make(smoothing(), own_planes()),
                    contains(from_last_rank("it must be host or device")));
  setenv("VOXFUSE_MPI_BUFFERS", restored.c_str(), 1);
}

TEST_CASE("A failure in execute on one rank throws on all, and the network still works") {
  const mpi::Network network(Space(), MPI_COMM_WORLD, smoothing(), own_planes());
  const Field x("x", 1, 1, 2, 4, 5);
  const Field y("y", 1, 1, 2, 4, 5);
  const Field wider("wider", 1, 1, 2, 4, 6);
  const Tensor window = Kokkos::subview(wider, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL, Kokkos::ALL,
                                        std::make_pair(0, 5));
  const auto on_last = [](const Tensor& bad, const Tensor& good) {
    return is_last_rank() ? bad : good;
  };
  CHECK_THROWS_WITH(network.execute({{"x", x}}, {{"y", on_last(wider, y)}}),
                    contains(from_last_rank("the network needs (1, 1, 2, 4, 5)")));
  CHECK_THROWS_WITH(network.execute({{"x", on_last(window, x)}}, {{"y", y}}),
                    contains(from_last_rank("takes others in the option `inputs`")));
  CHECK_THROWS_WITH(network.execute({{"x", x}}, {{"y", on_last(x, y)}}),
                    contains(from_last_rank("overlaps the input \"x\"")));
  CHECK_THROWS_AS(network.execute({{is_last_rank() ? "u" : "x", x}}, {{"y", y}}), Error);
  CHECK_THROWS_WITH(network.output_box("x"), "name: \"x\" is no output of the graph");

  namespace tools = Kokkos::Tools::Experimental;
  const tools::EventSet callbacks = tools::get_callbacks();
  if (is_last_rank()) {
    tools::set_begin_parallel_for_callback(
        [](const char*, std::uint32_t, std::uint64_t*) { throw std::runtime_error("no launch"); });
  }
  CHECK_THROWS_WITH(network.execute({{"x", x}}, {{"y", y}}), from_last_rank("no launch"));
  tools::set_callbacks(callbacks);

  Kokkos::deep_copy(y, 1);
  network.execute({{"x", x}}, {{"y", y}});
  CHECK(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y)(0, 0, 1, 2, 3) == 0);
}

TEST_CASE("An output must have the declared layout") {
  const mpi::Network network(Space(), MPI_COMM_WORLD, smoothing(), own_planes(),
                             {.output_layout = mpi::OutputLayout::left});
  const Field x("x", 1, 1, 2, 4, 5);
  const Tensor left = Kokkos::View<float*****, Kokkos::LayoutLeft>("left", 1, 1, 2, 4, 5);
  const Tensor right = Field("right", 1, 1, 2, 4, 5);
  CHECK_THROWS_WITH(network.execute({{"x", x}}, {{"y", is_last_rank() ? right : left}}),
                    contains(from_last_rank("takes others without the option `output_layout`")));
  CHECK_NOTHROW(network.execute({{"x", x}}, {{"y", left}}));
}

TEST_CASE("A rank with no voxels may leave its tensors out, but not pass full ones") {
  const Shape volume{2 * ranks_in(), 4, 5};
  const mpi::Network network(Space(), MPI_COMM_WORLD, smoothing(),
                             {{0, 0, 0}, rank_in() == 0 ? volume : Shape{0, 0, 0}});
  const Field x("x", 1, 1, volume[0], 4, 5);
  const Field y("y", 1, 1, volume[0], 4, 5);
  if (ranks_in() > 1)
    CHECK_THROWS_WITH(network.execute({{"x", x}}, {{"y", y}}), contains("part of it is empty"));
  CHECK_NOTHROW(rank_in() == 0 ? network.execute({{"x", x}}, {{"y", y}}) : network.execute({}, {}));
}

TEST_CASE("A chain of layers keeps two of its values at a time, and no copy of its input") {
  const Shape shape{1, 8, 96 * ranks_in(), 96, 96};
  const Conv3d layer{.weight = Field("weight", 8, 8, 3, 3, 3), .padding = 1};
  const auto blocks_kept = [&](int layers) {
    Graph graph;
    Graph::Value value = graph.input("x", row_major(ElementType::float32, shape));
    for (int count = 0; count < layers; ++count) value = graph.convolve(value, layer);
    graph.output("y", value);
    const mpi::Network network(Space(), MPI_COMM_WORLD, graph,
                               mpi::even_block(MPI_COMM_WORLD, graph));
    return network.memory_bytes() / (sizeof(float) * shape.elements() / ranks_in());
  };
  CHECK(blocks_kept(1) == 0);
  CHECK(blocks_kept(8) == 2);
}

TEST_CASE("Labels go into a View of integers") {
  constexpr int classes = 5;
  Graph graph;
  const Shape shape{1, classes, 2 * ranks_in(), 4, 5};
  graph.output("labels", graph.argmax(graph.input("x", row_major(ElementType::float32, shape)), 1));
  const Field x("x", 1, classes, 2, 4, 5);
  Kokkos::deep_copy(Kokkos::subview(x, 0, (1 + rank_in()) % classes, 1, 2, 3), 1);
  const Kokkos::View<std::int64_t****> labels("labels", 1, 2, 4, 5);
  Kokkos::deep_copy(labels, -1);
  mpi::Network(Space(), MPI_COMM_WORLD, graph, own_planes())
      .execute({{"x", x}}, {{"labels", labels}});
  const auto found = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), labels);
  CHECK(found(0, 1, 2, 3) == (1 + rank_in()) % classes);
  CHECK(found(0, 1, 3, 4) == 0);
}

}  // namespace
}  // namespace voxfuse::test
