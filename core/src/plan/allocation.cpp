#include "plan/allocation.hpp"

#include <cstdint>
#include <exception>
#include <voxfuse/detail/host_memory.hpp>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "kernel/summary.hpp"

namespace voxfuse::detail {
namespace {

bool exceeds(std::size_t bytes, double (*left)()) {
  constexpr std::size_t least_checked_bytes = 1 << 20;  // asking takes as long as filling less
  if (bytes < least_checked_bytes || static_cast<double>(bytes) <= left()) return false;
  release_freed_memory();
  return static_cast<double>(bytes) > left();
}

}  // namespace

std::shared_ptr<std::byte> allocate(const Device& device, const std::string& argument,
                                    std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto refusal = [&] {
    return OutOfMemory(argument,
                       text("needs ", bytes, " bytes, which ", device.name(), " cannot allocate"));
  };
  // A system that overcommits would grant them, and kill the process once a pass writes there.
  if (device.is_cpu() && exceeds(bytes, memory_left)) throw refusal();
  try {
    std::shared_ptr<std::byte> memory = device.allocate("voxfuse::" + argument, bytes);
    if (device.is_cpu()) prefer_huge_pages(memory.get(), bytes);
    return memory;
  } catch (const std::exception&) {
    throw refusal();
  }
}

void check_host_has(const std::string& argument, std::size_t bytes) {
  if (!exceeds(bytes, fillable_host_memory)) return;
  throw OutOfMemory(argument, text("needs ", bytes, " bytes, which the host cannot allocate"));
}

void WorkspaceSlot::lend(const Workspace& workspace) {
  if (workspace.bytes() < bytes_) {
    throw Error("workspace",
                text("has ", workspace.bytes(), " bytes; this ", owner_, " needs ", bytes_));
  }
  if (!device_.reaches(workspace.memory())) {
    throw Error("workspace", text("is in memory that ", device_.name(), " cannot access"));
  }
  constexpr std::size_t alignment = alignof(Partial<double>);
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % alignment != 0) {
    throw Error("workspace", text("starts at ", workspace.data(), "; it must be aligned to ",
                                  alignment, " bytes"));
  }
  memory_ = {std::make_shared<Workspace>(workspace), static_cast<std::byte*>(workspace.data())};
  lent_ = {row_major(type_, {static_cast<std::int64_t>(bytes_ / size_of(type_))}), memory_.get()};
}

std::byte* WorkspaceSlot::data() const {
  if (!memory_ && bytes_ > 0) throw Error("workspace", "was deferred; call set_workspace first");
  return memory_.get();
}

}  // namespace voxfuse::detail
