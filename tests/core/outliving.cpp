// A plan and a network that outlive Kokkos, as a static or a member of a solver may.
#include <iostream>
#include <optional>
#include <string>
#include <voxfuse/voxfuse.hpp>

namespace {

namespace vf = voxfuse;

std::optional<vf::Plan<>> plan;
std::optional<vf::Network<>> network;

template <class Use>
bool says_what_to_do(const Use& use) {
  try {
    use();
  } catch (const vf::Error& error) {
    std::cout << error.what() << '\n';
    return error.problem().find("Kokkos::finalize") != std::string::npos;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  Kokkos::initialize(argc, argv);
  {
    const Kokkos::DefaultExecutionSpace exec;
    const Kokkos::View<float*****> x("x", 1, 1, 2, 2, 2);
    const vf::Conv3d layer{.weight = x};
    vf::Graph graph;
    graph.output("y", graph.convolve(graph.convolve(graph.input("x", vf::like(x)), layer),
                                     vf::ConvTranspose3d{.weight = x}));
    plan.emplace(exec, layer, vf::like(x));
    network.emplace(exec, graph);
  }
  Kokkos::finalize();
  const bool are_refused = says_what_to_do([] { plan->execute(vf::Tensor(), vf::Tensor()); }) &&
                           says_what_to_do([] { network->execute({}, {}); });
  return are_refused ? 0 : 1;  // and their destructors are still to run
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
