// How much host memory the process may still take. Linux grants more than there is and kills the
// process when it is used, so a failed allocation cannot be relied on.
#pragma once

#include <cstddef>
#include <filesystem>

namespace voxfuse::detail {

/// The most that a process's control groups and their ancestors let it fill, beside what their
/// other processes hold; infinite if none has a limit. `membership` is as /proc/self/cgroup, and
/// `mount` as /sys/fs/cgroup. The process itself has filled `own_bytes`.
[[nodiscard]] double control_group_limit(const std::filesystem::path& membership,
                                         const std::filesystem::path& mount, double own_bytes = 0);

/// The machine's memory less what this process has filled, or what is left of a job's or
/// container's share.
[[nodiscard]] double memory_left();

/// No more than that, nor than other processes leave. Past it, the process may be killed.
[[nodiscard]] double fillable_host_memory();

/// Nor than its resource limits leave. Past those, an allocation fails.
[[nodiscard]] double free_host_memory();

/// What the allocator keeps for reuse counts as taken until this returns it to the system.
void release_freed_memory();

/// Asks for huge pages within fresh host memory. Faulting in small ones takes as long as a light
/// layer, and processes slow each other at it.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace voxfuse::detail
