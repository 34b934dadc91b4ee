// Steps the Allen-Cahn equation on a periodic grid, with a trained network for its right-hand side.
// The network reads the field where it lies, ghost cells included, and nothing is copied to the
// host. A second field is stepped with the formula that the network has learnt, as a check.
//
//   time_stepping rate.onnx
#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>
#include <voxfuse/io/onnx.hpp>
#include <voxfuse/network.hpp>

namespace vf = voxfuse;

namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<float*****>;  // (n, c, d, h, w), in any layout
using Cells = Kokkos::MDRangePolicy<Space, Kokkos::Rank<3>>;

constexpr int cells = 24;
constexpr int ghosts = 2;  // the network needs only one of the two layers
constexpr int extent = cells + 2 * ghosts;
constexpr int steps = 40;
constexpr float time_step = 0.1F;

Field make_field(const std::string& label) { return Field(label, 1, 1, extent, extent, extent); }

Cells interior(const Space& exec) {
  constexpr int end = ghosts + cells;
  return {exec, {ghosts, ghosts, ghosts}, {end, end, end}};
}

/// The interior and this many layers of ghost cells.
auto window(const Field& field, int layers) {
  const auto range = std::make_pair(ghosts - layers, ghosts + cells + layers);
  return Kokkos::subview(field, Kokkos::ALL, Kokkos::ALL, range, range, range);
}

void set_waves(const Space& exec, const Field& u) {
  Kokkos::parallel_for(
      "waves", interior(exec), KOKKOS_LAMBDA(int d, int h, int w) {
        constexpr double turn = 6.283185307179586 / cells;
        u(0, 0, d, h, w) = static_cast<float>(0.5 * sin(turn * (d + h)) + 0.3 * cos(2 * turn * w));
      });
}

void fill_ghosts(const Space& exec, const Field& u) {
  Kokkos::parallel_for(
      "ghosts", Cells(exec, {0, 0, 0}, {extent, extent, extent}),
      KOKKOS_LAMBDA(int d, int h, int w) {
        const auto inside = [](int i) { return ghosts + (i - ghosts + cells) % cells; };
        if (inside(d) == d && inside(h) == h && inside(w) == w) return;
        u(0, 0, d, h, w) = u(0, 0, inside(d), inside(h), inside(w));
      });
}

void advance(const Space& exec, const Field& u, const Field& rate) {
  Kokkos::parallel_for(
      "advance", interior(exec),
      KOKKOS_LAMBDA(int d, int h, int w) { u(0, 0, d, h, w) += time_step * rate(0, 0, d, h, w); });
}

void exact_rate(const Space& exec, const Field& u, const Field& rate) {
  Kokkos::parallel_for(
      "exact rate", interior(exec), KOKKOS_LAMBDA(int d, int h, int w) {
        const float here = u(0, 0, d, h, w);
        const float around = u(0, 0, d - 1, h, w) + u(0, 0, d + 1, h, w) + u(0, 0, d, h - 1, w) +
                             u(0, 0, d, h + 1, w) + u(0, 0, d, h, w - 1) + u(0, 0, d, h, w + 1);
        rate(0, 0, d, h, w) = (around - 6 * here) / 4 + here - here * here * here;
      });
}

double rms_difference(const Space& exec, const Field& a, const Field& b) {
  double sum = 0;
  Kokkos::parallel_reduce(
      "difference", interior(exec),
      KOKKOS_LAMBDA(int d, int h, int w, double& total) {
        const double difference = a(0, 0, d, h, w) - b(0, 0, d, h, w);
        total += difference * difference;
      },
      sum);
  return std::sqrt(sum / (cells * cells * cells));
}

int run(const char* model_file) {
  const Space exec;
  const Field u = make_field("u");
  const Field exact = make_field("exact");
  const Field rate = make_field("rate");
  set_waves(exec, u);
  set_waves(exec, exact);

  // Planned once, for the strides of these subviews.
  const auto input = window(u, 1);
  const auto output = window(rate, 0);
  const vf::Network network(exec, vf::io::OnnxModel(model_file).graph({{"u", vf::like(input)}}));
  std::cout << network.describe() << '\n';

  for (int step = 0; step < steps; ++step) {  // all on one instance, so with no fence
    fill_ghosts(exec, u);
    network.execute({{"u", input}}, {{"rate", output}});
    advance(exec, u, rate);
  }

  for (int step = 0; step < steps; ++step) {
    fill_ghosts(exec, exact);
    exact_rate(exec, exact, rate);
    advance(exec, exact, rate);
  }
  const double difference = rms_difference(exec, u, exact);
  std::cout << "after " << steps << " steps, the field is " << difference
            << " (RMS) from that of the formula\n";
  return difference < 0.01 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    return run(argc > 1 ? argv[1] : "rate.onnx");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
