#include "memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <voxfuse/error.hpp>

#include "text.hpp"

namespace voxfuse::io::detail {
namespace {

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

double bytes_of(const Shape& shape, std::size_t element_bytes) {
  auto bytes = static_cast<double>(element_bytes);
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  return bytes;
}

void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes) {
  const double bytes = bytes_of(shape, element_bytes);
  if (bytes > memory_left()) {
    throw Error(what, "has shape " + to_string(shape) + " and " + describe_shortage(bytes));
  }
}

std::string describe_shortage(double bytes) {
  return "needs " + format_bytes(bytes) + "; " + format_bytes(memory_left()) +
         " of memory are left";
}

}  // namespace voxfuse::io::detail
