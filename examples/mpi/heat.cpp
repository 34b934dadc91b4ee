// Steps the heat equation on a periodic grid that the simulation has split among its ranks. The
// Laplacian is a convolution, which reads the field where it lies and fetches its own halos.
// A wave decays at a known rate, as a check.
//
//   mpirun -n 4 heat
#include <mpi.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <voxfuse/mpi/network.hpp>
#include <voxfuse/voxfuse.hpp>

namespace vf = voxfuse;

namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<float*****>;  // (n, c, d, h, w), in any layout
using Cells = Kokkos::MDRangePolicy<Space, Kokkos::Rank<3>>;

constexpr int cells = 30;
constexpr int ghosts = 2;  // the simulation's own; the network does not read them
constexpr int steps = 20;
constexpr float time_step = 0.1F;
constexpr double turn = 6.283185307179586 / cells;

vf::Box block_of_rank(MPI_Comm grid) {
  std::array<int, 3> counts{};
  std::array<int, 3> periodic{};
  std::array<int, 3> place{};
  MPI_Cart_get(grid, 3, counts.data(), periodic.data(), place.data());
  vf::Box block;
  for (int axis = 0; axis < 3; ++axis) {
    block.start.push_back(cells * place[axis] / counts[axis]);
    block.extents.push_back(cells * (place[axis] + 1) / counts[axis] - block.start[axis]);
  }
  return block;
}

/// The graph has the shapes of the whole grid.
vf::Graph laplacian() {
  const Kokkos::View<float*****, Kokkos::HostSpace> weight("weight", 1, 1, 3, 3, 3);
  weight(0, 0, 1, 1, 1) = -6;
  for (const int i : {0, 2})
    weight(0, 0, i, 1, 1) = weight(0, 0, 1, i, 1) = weight(0, 0, 1, 1, i) = 1;
  vf::Graph graph;
  const auto u =
      graph.input("u", vf::row_major(vf::ElementType::float32, {1, 1, cells, cells, cells}));
  const vf::Conv3d layer{.weight = weight, .padding = 1, .padding_mode = vf::PaddingMode::circular};
  graph.output("rate", graph.convolve(u, layer));
  return graph;
}

/// Returns this rank's largest error.
double simulate(MPI_Comm grid) {
  const Space exec;
  const vf::Box block = block_of_rank(grid);
  const vf::Shape size = block.extents;
  const Field field("u", 1, 1, size[0] + 2 * ghosts, size[1] + 2 * ghosts, size[2] + 2 * ghosts);
  const auto inner = [&](int axis) {
    return std::make_pair(ghosts, ghosts + static_cast<int>(size[axis]));
  };
  const auto u = Kokkos::subview(field, Kokkos::ALL, Kokkos::ALL, inner(0), inner(1), inner(2));
  const Field rate("rate", 1, 1, size[0], size[1], size[2]);

  const vf::mpi::Network network(exec, grid, laplacian(), block, {.inputs = {{"u", vf::like(u)}}});

  const Cells own(exec, {0, 0, 0}, {size[0], size[1], size[2]});
  const auto phase = static_cast<int>(block.start[0] + block.start[1] + block.start[2]);
  Kokkos::parallel_for(
      "wave", own, KOKKOS_LAMBDA(int d, int h, int w) {
        u(0, 0, d, h, w) = static_cast<float>(sin(turn * (phase + d + h + w)));
      });
  for (int step = 0; step < steps; ++step) {
    network.execute({{"u", u}}, {{"rate", rate}});
    Kokkos::parallel_for(
        "advance", own, KOKKOS_LAMBDA(int d, int h, int w) {
          u(0, 0, d, h, w) += time_step * rate(0, 0, d, h, w);
        });
  }

  const double decay = std::pow(1 + time_step * 6 * (std::cos(turn) - 1), steps);
  double error = 0;
  Kokkos::parallel_reduce(
      "error", own,
      KOKKOS_LAMBDA(int d, int h, int w, double& largest) {
        const double off = fabs(u(0, 0, d, h, w) - decay * sin(turn * (phase + d + h + w)));
        largest = off < 1 ? fmax(largest, off) : 1;  // NaN counts as 1
      },
      Kokkos::Max<double>(error));
  return error;
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::array<int, 3> counts{};
  const std::array<int, 3> periodic{1, 1, 1};
  MPI_Dims_create(ranks, 3, counts.data());
  MPI_Comm grid = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 3, counts.data(), periodic.data(), 0, &grid);

  double error = 1;
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);  // gives each rank of a node its own GPU
    error = simulate(grid);
  } catch (const std::exception& failure) {
    std::cerr << failure.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, grid);
  if (rank == 0) std::cout << steps << " steps on " << ranks << " ranks: error " << error << '\n';
  MPI_Comm_free(&grid);
  MPI_Finalize();
  return error < 1e-5 ? EXIT_SUCCESS : EXIT_FAILURE;
}
