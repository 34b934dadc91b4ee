#include "streaming/block_memory.hpp"

#include <exception>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/allocation.hpp"

namespace voxfuse::detail {

void BlockMemory::prepare(const Allocations& sizes, const Footprint& footprint) {
  footprint_ = footprint;
  if (sizes == sizes_) return;
  pinned_.reset();
  on_device_.reset();
  sizes_ = sizes;
  on_device_ = allocate(*setting_.device, "memory", sizes.on_device);
  if (sizes.pinned == 0) return;
  try {
    pinned_ = setting_.device->allocate_pinned("voxfuse::staging", sizes.pinned);
  } catch (const std::exception&) {
    throw OutOfMemory("memory", text("needs ", sizes.pinned, " bytes, which the host cannot pin"));
  }
}

std::span<std::byte> BlockMemory::on_host() const {
  if (setting_.shares_memory()) return {on_device_.get(), sizes_.on_device};
  return {pinned_.get(), sizes_.pinned};
}

Workspace BlockMemory::workspace() const {
  std::byte* const start =
      setting_.shares_memory() ? reads(0) + footprint_.staging() : on_device_.get() + slot_bytes();
  return {start, footprint_.workspace, setting_.device->own_memory()};
}

}  // namespace voxfuse::detail
