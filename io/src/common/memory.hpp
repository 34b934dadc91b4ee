// Refuses what does not fit in the host memory that is left.
#pragma once

#include <cstddef>
#include <string>
#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/shape.hpp>

#include "common/paths.hpp"

namespace voxfuse::io::detail {

using voxfuse::detail::control_group_limit;
using voxfuse::detail::free_host_memory;

/// As a double, which cannot overflow.
[[nodiscard]] double bytes_of(const Shape& shape, std::size_t element_bytes);

/// Throws if a tensor is larger than the memory that is left. `what` names it in the message.
void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes);

/// As "needs 8 GB; 2 GB of memory are left".
[[nodiscard]] std::string describe_shortage(double bytes);

}  // namespace voxfuse::io::detail
