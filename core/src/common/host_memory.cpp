#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <memory>
#include <string>
#include <voxfuse/detail/host_memory.hpp>

namespace voxfuse::detail {
namespace {

using Path = std::filesystem::path;

constexpr double unlimited = std::numeric_limits<double>::infinity();

double page_bytes() { return static_cast<double>(sysconf(_SC_PAGESIZE)); }

/// What a group holds that the system cannot drop, as it can the cache of files.
double bytes_held(const Path& group, const std::string& anonymous, const std::string& shared) {
  std::ifstream lines(group / "memory.stat");
  double held = 0;
  std::string field;
  for (double bytes = 0; lines >> field >> bytes;) {
    if (field == anonymous || field == shared) held += bytes;
  }
  return held;
}

double least_limit(const Path& root, Path group, bool is_version_2, double own_bytes) {
  constexpr double no_limit = 0x1p62;  // version 1 writes about 2^63, and version 2 "max"
  double least = unlimited;
  for (;; group = group.parent_path()) {
    const Path folder = root / group;
    double limit = 0;
    if (std::ifstream(folder / (is_version_2 ? "memory.max" : "memory.limit_in_bytes")) >> limit &&
        limit < no_limit) {
      const double held = is_version_2 ? bytes_held(folder, "anon", "shmem")
                                       : bytes_held(folder, "total_rss", "total_shmem");
      least = std::min(least, limit - std::max(held - own_bytes, 0.0));
    }
    if (group.empty()) return least;
  }
}

/// Without the pages of mapped files, which the system can drop.
double memory_filled() {
  double mapped = 0;
  double resident = 0;
  double of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  return (resident - of_files) * page_bytes();
}

/// What the system can give without swapping, as other processes take their part.
double memory_available() {
  std::ifstream lines("/proc/meminfo");
  for (std::string field; lines >> field;) {
    double kibibytes = 0;
    if (field == "MemAvailable:" && lines >> kibibytes) return kibibytes * 1024;
  }
  return unlimited;
}

/// Under `ulimit -v` and `ulimit -d`.
double addresses_left() {
  std::array<double, 6> pages{};  // all that are mapped come first, and those of data last
  std::ifstream fields("/proc/self/statm");
  for (double& count : pages) fields >> count;
  const auto left = [](auto resource, double taken) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
    return std::max(static_cast<double>(limit.rlim_cur) - taken * page_bytes(), 0.0);
  };
  return std::min(left(RLIMIT_AS, pages.front()), left(RLIMIT_DATA, pages.back()));
}

}  // namespace

double control_group_limit(const Path& membership, const Path& mount, double own_bytes) {
  double least = unlimited;
  std::ifstream lines(membership);
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(lines, hierarchy, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    const Path relative = Path(group).relative_path();
    if (controllers.empty()) {
      least = std::min(least, least_limit(mount, relative, /*is_version_2=*/true, own_bytes));
    } else if (controllers == "memory") {
      least = std::min(least, least_limit(mount / "memory", relative, false, own_bytes));
    }
  }
  return least;
}

double memory_left() {
  const double machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
  const double filled = memory_filled();
  const double limit = std::min(machine > 0 ? machine : unlimited,
                                control_group_limit("/proc/self/cgroup", "/sys/fs/cgroup", filled));
  return std::max(limit - filled, 0.0);
}

double fillable_host_memory() { return std::min(memory_left(), memory_available()); }

double free_host_memory() { return std::min(fillable_host_memory(), addresses_left()); }

void release_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (!std::align(huge_page, huge_page, data, bytes)) return;
  madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // a refusal costs only time
#endif
}

}  // namespace voxfuse::detail
