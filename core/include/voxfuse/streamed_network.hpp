// Runs a graph on volumes that need not fit in memory, block by block, with the exact result.
#pragma once

#include <voxfuse/detail/streamed_base.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse {

/// The budget that a `StreamedNetwork` takes by default: most of the free memory, in bytes. On a
/// GPU it is the lesser of its own and the host's.
template <class ExecutionSpace>
[[nodiscard]] std::size_t free_memory(const ExecutionSpace& exec) {
  return detail::free_memory_of(*detail::make_device(exec));
}

/// The members that report on it are in `detail::StreamedBase`.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class StreamedNetwork : public detail::StreamedBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  /// Plans, and allocates nothing. The strides of the graph's inputs do not matter.
  /// A budget that is too small is refused with the least that would do.
  StreamedNetwork(const ExecutionSpace& exec, const Graph& graph, const StreamOptions& options = {})
      : StreamedBase(detail::make_device(exec), graph, options) {}
};

}  // namespace voxfuse
