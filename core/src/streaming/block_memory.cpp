#include "streaming/block_memory.hpp"

#include <exception>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/allocation.hpp"

namespace voxfuse::detail {
namespace {

template <class Memory>
Workspace workspace_at(std::byte* start, std::size_t bytes) {
  return Kokkos::View<char*, Memory, Kokkos::MemoryTraits<Kokkos::Unmanaged>>(
      reinterpret_cast<char*>(start), bytes);
}

}  // namespace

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
    throw Error("memory", text("needs ", sizes.pinned, " bytes, which the host cannot pin"));
  }
}

std::span<std::byte> BlockMemory::on_host() const {
  if (setting_.shares_memory()) return {on_device_.get(), sizes_.on_device};
  return {pinned_.get(), sizes_.pinned};
}

Workspace BlockMemory::workspace() const {
  if (setting_.shares_memory())
    return workspace_at<Kokkos::HostSpace>(reads(0) + footprint_.staging(), footprint_.workspace);
  return workspace_at<Kokkos::DefaultExecutionSpace::memory_space>(on_device_.get() + slot_bytes(),
                                                                   footprint_.workspace);
}

}  // namespace voxfuse::detail
