// Finds the steepest slope of a field along the three axes, capped at a limit, in one fused plan:
// three central differences, a scale per axis, a clamp and a max over the channels.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <voxfuse/voxfuse.hpp>

namespace vf = voxfuse;

namespace {

using Volume = Kokkos::View<float*****>;  // (n, c, d, h, w), in any layout
using Result = Kokkos::View<float****>;   // (n, d, h, w)

constexpr int extent = 16;
constexpr float spacing = 0.25F;
constexpr float limit = 6;

// f(z, y, x) = z^2 + y^2 + x^2, for which central differences are exact.
Volume make_field() {
  Volume field("field", 1, 1, extent, extent, extent);
  Kokkos::parallel_for(
      "fill", Kokkos::MDRangePolicy<Kokkos::Rank<3>>({0, 0, 0}, {extent, extent, extent}),
      KOKKOS_LAMBDA(int d, int h, int w) {
        field(0, 0, d, h, w) = spacing * spacing * static_cast<float>(d * d + h * h + w * w);
      });
  return field;
}

// One output channel for each axis.
Volume make_differences() {
  Volume weight("weight", 3, 1, 3, 3, 3);
  const auto host = Kokkos::create_mirror_view(weight);
  host(0, 0, 0, 1, 1) = host(1, 0, 1, 0, 1) = host(2, 0, 1, 1, 0) = -1;
  host(0, 0, 2, 1, 1) = host(1, 0, 1, 2, 1) = host(2, 0, 1, 1, 2) = 1;
  Kokkos::deep_copy(weight, host);
  return weight;
}

int count_wrong(const Result& slope) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace{}, slope);
  int wrong = 0;
  for (int d = 0; d < extent - 2; ++d) {
    for (int h = 0; h < extent - 2; ++h) {
      for (int w = 0; w < extent - 2; ++w) {
        const float farthest = spacing * static_cast<float>(std::max({d, h, w}) + 1);
        const bool right = std::abs(host(0, d, h, w) - std::min(2 * farthest, limit)) < 1e-4F;
        wrong += right ? 0 : 1;
      }
    }
  }
  return wrong;
}

int run() {
  const Kokkos::DefaultExecutionSpace exec;
  const Volume field = make_field();
  const Kokkos::View<float****> scale("scale", 3, 1, 1, 1);  // broadcasts over (d, h, w)
  Kokkos::deep_copy(scale, 1 / (2 * spacing));

  const auto tail = vf::Tail{}.multiply(scale).clamp(0, limit).max(vf::Axis::c);
  const vf::Plan plan(exec, vf::Conv3d{.weight = make_differences()}, tail, vf::like(field));
  std::cout << plan.describe() << '\n';

  const Result slope("slope", 1, extent - 2, extent - 2, extent - 2);
  plan.execute(field, slope);
  exec.fence();

  const int wrong = count_wrong(slope);
  std::cout << "voxfuse " << vf::version() << ": " << wrong << " of " << slope.size()
            << " slopes are wrong\n";
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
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
