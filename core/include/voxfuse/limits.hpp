#pragma once

#include <voxfuse/detail/plan_base.hpp>

namespace voxfuse {
namespace detail {

/// True for a SYCL device that is a CPU, too.
bool is_cpu(const Device& device);

double measure_tensor_flops(const Device& device);

/// Runs the host engines' inner loop on the calling core for about a millisecond. Returns its FLOP.
double exercise_vector_units();

}  // namespace detail

/// The FLOP/s that the device's tensor cores reach on float16 operands with float32 sums, or 0 if
/// no engine of this build uses any. Waits for the instance, and keeps it busy for some 50 ms.
template <class ExecutionSpace>
[[nodiscard]] double measure_tensor_flops(const ExecutionSpace& exec) {
  return detail::measure_tensor_flops(*detail::make_device(exec));
}

}  // namespace voxfuse
