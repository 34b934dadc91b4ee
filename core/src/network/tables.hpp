// All that a network keeps on the device apart from its plans' constants, in one allocation.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "network/scheduling.hpp"
#include "plan/arguments.hpp"

namespace voxfuse::detail {

struct PackedTables {
  std::vector<std::byte> bytes;  ///< until they are on the device
  std::vector<std::size_t> partition_offsets;
  std::vector<std::size_t> store_offsets;
};

class NetworkTables {
 public:
  NetworkTables(const Device& device, const NetworkSchedule& network);

  /// Anew, from a network of the same structure.
  void fill(const Device& device, const NetworkSchedule& network);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] const std::byte* of_store(std::size_t store) const {
    return at(tables_.store_offsets[store]);
  }
  /// The taps of a resize or a pad, or what follows a norm.
  [[nodiscard]] const std::byte* of_partition(std::size_t partition) const {
    return at(tables_.partition_offsets[partition]);
  }
  [[nodiscard]] LinkedTables linked(const Fused& fused, std::size_t partition) const;

 private:
  [[nodiscard]] std::byte* at(std::size_t offset) const { return memory_.get() + offset; }

  std::size_t entry_bytes_;
  PackedTables tables_;
  std::size_t bytes_ = 0;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace voxfuse::detail
