// How much host memory the process may still take. Linux grants more than there is and kills the
// process when it is used, so a failed allocation cannot be relied on.
#pragma once

#include <cstddef>
#include <filesystem>

namespace voxfuse::detail {

/// The least memory limit of a process's control groups and their ancestors; infinite if there is
/// none. `membership` is as /proc/self/cgroup, and `mount` as /sys/fs/cgroup.
[[nodiscard]] double control_group_limit(const std::filesystem::path& membership,
                                         const std::filesystem::path& mount);

/// The machine's memory, or a job's or container's share, less what this process has filled.
[[nodiscard]] double memory_left();

/// No more than that, nor than other processes and this one's resource limits leave.
[[nodiscard]] double free_host_memory();

/// Asks for huge pages within fresh host memory. Faulting in small ones takes as long as a light
/// layer, and processes slow each other at it.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace voxfuse::detail
