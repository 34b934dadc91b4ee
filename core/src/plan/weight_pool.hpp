// Keeps one copy of equal weights: among the slabs of a layer, and among networks of several sizes.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include "engines/device.hpp"

namespace voxfuse::detail {

/// It compares bytes, so sharing never changes a result. It keeps nothing alive.
class WeightPool {
 public:
  /// Memory of this kind and name that holds the same bytes, or else `memory`, which others may
  /// then get. What has several owners must not be written.
  [[nodiscard]] std::shared_ptr<std::byte> intern(const Device& device,
                                                  std::shared_ptr<std::byte> memory,
                                                  std::size_t bytes, MemoryKind kind,
                                                  const std::string& name = {});

  /// Held while a network that has the pool packs its weights.
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

 private:
  std::mutex mutex_;
  std::multimap<std::tuple<std::string, MemoryKind, std::size_t>, std::weak_ptr<std::byte>> known_;
};

}  // namespace voxfuse::detail
