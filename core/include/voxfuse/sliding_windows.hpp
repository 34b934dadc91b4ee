// Runs a model that was trained on patches: window by window, blending where they overlap.
#pragma once

#include <voxfuse/detail/sliding_base.hpp>
#include <voxfuse/view.hpp>

namespace voxfuse {

/// Its members are in `detail::SlidingBase`. One serves volumes of any extents.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace>
class SlidingWindows : public detail::SlidingBase {
  static_assert(Kokkos::is_execution_space<ExecutionSpace>::value,
                "voxfuse: the first argument must be a Kokkos execution space instance.");

 public:
  /// Each graph takes one window, and gives scores of the same extents. Those of several graphs are
  /// averaged.
  SlidingWindows(const ExecutionSpace& exec, const std::vector<Graph>& models,
                 const WindowOptions& options = {})
      : SlidingBase(detail::make_device(exec), models, options) {}
};

}  // namespace voxfuse
