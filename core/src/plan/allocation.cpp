#include "plan/allocation.hpp"

#include <unistd.h>

#include <cstdint>
#include <exception>
#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/error.hpp>

#include "kernel/summary.hpp"
#include "text.hpp"

namespace voxfuse::detail {
namespace {

std::size_t host_memory_bytes() {
  const auto pages = sysconf(_SC_PHYS_PAGES);
  return pages > 0 ? static_cast<std::size_t>(pages * sysconf(_SC_PAGESIZE)) : SIZE_MAX;
}

}  // namespace

std::shared_ptr<std::byte> allocate(const Device& device, const std::string& argument,
                                    std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto refusal = [&] {
    return Error(argument,
                 text("needs ", bytes, " bytes, which ", device.name(), " cannot allocate"));
  };
  // A system that overcommits would grant them, and kill the process once a pass writes there.
  if (device.is_cpu() && bytes > host_memory_bytes()) throw refusal();
  try {
    std::shared_ptr<std::byte> memory = device.allocate("voxfuse::" + argument, bytes);
    if (device.is_cpu()) prefer_huge_pages(memory.get(), bytes);
    return memory;
  } catch (const std::exception&) {
    throw refusal();
  }
}

std::shared_ptr<std::byte> adopt(const Device& device, const Workspace& workspace) {
  if (!device.reaches(reach(workspace))) {
    throw Error("workspace", text("is in memory that ", device.name(), " cannot access"));
  }
  constexpr std::size_t alignment = alignof(Partial<double>);
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % alignment != 0) {
    throw Error("workspace", text("starts at ", workspace.data(), "; it must be aligned to ",
                                  alignment, " bytes"));
  }
  return {std::make_shared<Workspace>(workspace), static_cast<std::byte*>(workspace.data())};
}

}  // namespace voxfuse::detail
