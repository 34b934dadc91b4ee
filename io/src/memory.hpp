// How much host memory the process may still take. Linux grants more than there is and kills the
// process when it is used, so a failed allocation cannot be relied on.
#pragma once

#include <cstddef>
#include <string>
#include <voxfuse/shape.hpp>

#include "paths.hpp"

namespace voxfuse::io::detail {

/// The least memory limit of a process's control groups and their ancestors; infinite if there is
/// none. `membership` is as /proc/self/cgroup, and `mount` as /sys/fs/cgroup.
[[nodiscard]] double control_group_limit(const Path& membership, const Path& mount);

/// The machine's memory, or a job's or container's share, less what this process has filled.
[[nodiscard]] double memory_left();

/// As a double, which cannot overflow.
[[nodiscard]] double bytes_of(const Shape& shape, std::size_t element_bytes);

/// Throws if a tensor is larger than the memory that is left. `what` names it in the message.
void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes);

/// As "needs 8 GB; 2 GB of memory are left".
[[nodiscard]] std::string describe_shortage(double bytes);

}  // namespace voxfuse::io::detail
