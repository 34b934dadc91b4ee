// Fits a closure inside a time loop. The solver steps the Allen-Cahn equation on a periodic grid,
// and at each step a small network learns its right-hand side, by one step of Adam.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <exception>
#include <iostream>
#include <random>
#include <string>
#include <vector>
#include <voxfuse/voxfuse.hpp>

namespace vf = voxfuse;

namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<float*****, Kokkos::LayoutRight>;  // (n, c, d, h, w)
using Numbers = Kokkos::View<float*>;
using Cells = Kokkos::MDRangePolicy<Space, Kokkos::Rank<3>>;

constexpr int cells = 16;
constexpr int steps = 1500;
constexpr int interval = 250;

struct Parameter {
  Parameter(const std::string& label, const vf::Shape& extents, float spread, std::mt19937& random)
      : name(label),
        gradient_name(label + ".grad"),
        values(label, extents.elements()),
        gradient(gradient_name, values.size()),
        mean("mean", values.size()),
        square("square", values.size()),
        shaped_values(vf::Tensor(values).reshaped(extents)),
        shaped_gradient(vf::Tensor(gradient).reshaped(extents)) {
    const auto host = Kokkos::create_mirror_view(values);
    for (std::size_t i = 0; i < host.size(); ++i)
      host(i) = std::uniform_real_distribution(-spread, spread)(random);
    Kokkos::deep_copy(values, host);
  }

  std::string name, gradient_name;
  Numbers values, gradient, mean, square;
  vf::Tensor shaped_values, shaped_gradient;
};

void adam(const Space& exec, const Parameter& parameter, int step) {
  const auto rate =
      static_cast<float>(0.01 * std::sqrt(1 - std::pow(0.999, step)) / (1 - std::pow(0.9, step)));
  const Numbers values = parameter.values, gradient = parameter.gradient;
  const Numbers mean = parameter.mean, square = parameter.square;
  Kokkos::parallel_for(
      "adam", Kokkos::RangePolicy<Space>(exec, 0, values.size()), KOKKOS_LAMBDA(int i) {
        mean(i) += 0.1F * (gradient(i) - mean(i));
        square(i) += 0.001F * (gradient(i) * gradient(i) - square(i));
        values(i) -= rate * mean(i) / (sqrtf(square(i)) + 1e-8F);
      });
}

/// Stirs the field, so that it never settles, and finds its new rate.
void advance(const Space& exec, const Field& u, const Field& rate, int step) {
  const Cells all(exec, {0, 0, 0}, {cells, cells, cells});
  Kokkos::parallel_for(
      "advance", all, KOKKOS_LAMBDA(int d, int h, int w) {
        const double stirring = sin(0.7854 * (step % 3 * d + step % 2 * h + step % 4 * w) + step);
        u(0, 0, d, h, w) += static_cast<float>(0.1 * rate(0, 0, d, h, w) + 0.3 * stirring);
      });
  Kokkos::parallel_for(
      "rate", all, KOKKOS_LAMBDA(int d, int h, int w) {
        const float here = u(0, 0, d, h, w);
        float around = 0;
        for (int by = 1; by < cells; by += cells - 2) {
          around += u(0, 0, (d + by) % cells, h, w) + u(0, 0, d, (h + by) % cells, w) +
                    u(0, 0, d, h, (w + by) % cells);
        }
        rate(0, 0, d, h, w) = (around - 6 * here) / 4 + here - here * here * here;
      });
}

int run() {
  const Space exec;
  const Field u("u", 1, 1, cells, cells, cells);
  const Field rate("rate", 1, 1, cells, cells, cells);
  const Numbers loss("loss", 1);
  const Numbers one("one", 1);
  Kokkos::deep_copy(one, 1);

  vf::Graph graph;
  vf::GradientOptions wanted{.keeps = {"loss"}};
  std::deque<Parameter> parameters;
  std::vector<vf::NamedInput> weights;
  std::vector<vf::NamedOutput> outputs{{"loss", loss}};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same
  const auto trained = [&](const std::string& name, const vf::Shape& shape, float spread) {
    const Parameter& added = parameters.emplace_back(name, shape, spread, random);
    wanted.of.push_back(name);
    weights.emplace_back(added.name, added.shaped_values);
    outputs.emplace_back(added.gradient_name, added.shaped_gradient);
    return graph.weight(name, added.shaped_values);
  };
  const vf::Conv3d first{.weight = trained("first", {16, 1, 3, 3, 3}, 0.2F),
                         .bias = trained("bias", {16}, 1),
                         .padding = 1,
                         .padding_mode = vf::PaddingMode::circular};
  const vf::Conv3d second{.weight = trained("second", {1, 16, 1, 1, 1}, 0.2F)};
  const auto hidden = graph.convolve(graph.input("u", vf::like(u)), first, vf::Tail{}.tanh());
  const auto error =
      graph.convolve(hidden, second, vf::Tail{}.subtract(graph.input("rate", vf::like(rate))));
  using enum vf::Axis;
  graph.output("loss", graph.apply(error, vf::Tail{}.multiply(error).mean({c, d, h, w})));
  vf::Network network(exec, vf::gradients(graph, wanted), {.is_trained = true});

  std::vector<float> losses;  // the mean of each interval
  for (int step = 1; step <= steps; ++step) {
    advance(exec, u, rate, step);
    network.execute({{"u", u}, {"rate", rate}, {"loss.grad", one}}, outputs);
    for (const Parameter& parameter : parameters) adam(exec, parameter, step);
    network.set_weights(weights);

    if (step % interval == 1) losses.push_back(0);
    losses.back() += Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), loss)(0) / interval;
    if (step % interval == 0) std::cout << "step " << step << ": loss " << losses.back() << '\n';
  }
  return losses.back() < losses.front() / 4 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Kokkos::ScopeGuard kokkos(argc, argv);
    return run();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
