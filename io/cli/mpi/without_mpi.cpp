// In place of mpi/, for a build in which a process is always alone.
#include <voxfuse/sliding_windows.hpp>
#include <voxfuse/streamed_network.hpp>

#include "ranks.hpp"
#include "run/networks.hpp"

namespace voxfuse::cli {

void ranks::join() {}

void ranks::leave() {}

ranks::Place ranks::place() { return {}; }

std::vector<std::string> ranks::exchange(const std::string& bytes) { return {bytes}; }

std::shared_ptr<const detail::StreamedBase> make_streamed_network(const Graph& graph,
                                                                  const StreamOptions& options) {
  using Space = Kokkos::DefaultExecutionSpace;
  return std::make_shared<StreamedNetwork<Space>>(Space(), graph, options);
}

std::shared_ptr<const detail::SlidingBase> make_windows(const std::vector<Graph>& models,
                                                        const WindowOptions& options) {
  return std::make_shared<SlidingWindows<>>(Kokkos::DefaultExecutionSpace(), models, options);
}

std::optional<Figures> run_spread(const Task& /*task*/, const RunArguments& /*arguments*/,
                                  const Console& /*console*/, Comparison& /*comparison*/) {
  return {};
}

}  // namespace voxfuse::cli
