// The buffers of a sweep. Blocks take turns in the host's two slots.
//
//   host:    reads | writes | reads | writes | wrapping
//   device:  reads | writes | workspace
//
// A device that shares the host's memory computes right in the slots, and its workspace follows.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "streaming/sweep_part.hpp"

namespace voxfuse::detail {

class BlockMemory {
 public:
  explicit BlockMemory(const StreamSetting& setting) : setting_(setting) {}

  /// Allocates only if the sizes are not those that it has.
  void prepare(const Allocations& sizes, const Footprint& footprint);

  [[nodiscard]] std::span<std::byte> on_host() const;
  [[nodiscard]] std::byte* reads(std::size_t block) const {
    return on_host().data() + block % footprint_.slots * slot_bytes();
  }
  [[nodiscard]] std::byte* writes(std::size_t block) const {
    return reads(block) + footprint_.reads;
  }
  [[nodiscard]] std::byte* wrapping() const { return reads(0) + footprint_.slots * slot_bytes(); }

  [[nodiscard]] std::byte* device_reads(std::size_t block) const {
    return setting_.shares_memory() ? reads(block) : on_device_.get();
  }
  [[nodiscard]] std::byte* device_writes(std::size_t block) const {
    return device_reads(block) + footprint_.reads;
  }
  [[nodiscard]] Workspace workspace() const;

 private:
  [[nodiscard]] std::size_t slot_bytes() const { return footprint_.reads + footprint_.writes; }

  const StreamSetting& setting_;
  Allocations sizes_;
  Footprint footprint_;
  std::shared_ptr<std::byte> pinned_;
  std::shared_ptr<std::byte> on_device_;
};

}  // namespace voxfuse::detail
