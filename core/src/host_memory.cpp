#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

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

double least_limit(const Path& root, Path group, const char* file) {
  double least = unlimited;
  for (;; group = group.parent_path()) {
    double limit = 0;  // "max" is no number
    if (std::ifstream(root / group / file) >> limit) least = std::min(least, limit);
    if (group.empty()) return least;
  }
}

double memory_limit() {
  const double machine = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * page_bytes();
  return std::min(machine > 0 ? machine : unlimited,
                  control_group_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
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

double control_group_limit(const Path& membership, const Path& mount) {
  double least = unlimited;
  std::ifstream lines(membership);
  std::string hierarchy;
  std::string controllers;
  std::string group;
  while (std::getline(lines, hierarchy, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    const Path relative = Path(group).relative_path();
    if (controllers.empty()) {  // version 2
      least = std::min(least, least_limit(mount, relative, "memory.max"));
    } else if (controllers == "memory") {
      least = std::min(least, least_limit(mount / "memory", relative, "memory.limit_in_bytes"));
    }
  }
  return least;
}

double memory_left() {
  static const double limit = memory_limit();
  return std::max(limit - memory_filled(), 0.0);
}

double free_host_memory() {
  return std::min({memory_left(), memory_available(), addresses_left()});
}

void prefer_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (!std::align(huge_page, huge_page, data, bytes)) return;
  madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);  // a refusal costs only time
#endif
}

}  // namespace voxfuse::detail
