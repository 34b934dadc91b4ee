#include "plan/weight_pool.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace voxfuse::detail {
namespace {

bool are_equal(const Device& device, const std::byte* first, const std::byte* second,
               std::size_t bytes, MemoryKind kind) {
  if (kind == MemoryKind::host) return std::memcmp(first, second, bytes) == 0;
  constexpr std::size_t glance = 4 << 10;  // which mostly tells them apart
  constexpr std::size_t chunk = 4 << 20;
  std::vector<std::byte> one;
  std::vector<std::byte> other;
  for (std::size_t done = 0; done < bytes; done += one.size()) {
    one.resize(std::min(done == 0 ? glance : chunk, bytes - done));
    other.resize(one.size());
    device.download(one, {.data = first + done, .memory = kind});
    device.download(other, {.data = second + done, .memory = kind});
    if (one != other) return false;
  }
  return true;
}

}  // namespace

std::shared_ptr<std::byte> WeightPool::intern(const Device& device,
                                              std::shared_ptr<std::byte> memory, std::size_t bytes,
                                              MemoryKind kind, const std::string& name) {
  if (bytes == 0) return memory;
  const std::tuple key(name, kind, bytes);
  for (auto [entry, end] = known_.equal_range(key); entry != end;) {
    std::shared_ptr<std::byte> other = entry->second.lock();
    if (!other || other == memory) {
      entry = known_.erase(entry);
    } else if (are_equal(device, memory.get(), other.get(), bytes, kind)) {
      return other;
    } else {
      ++entry;
    }
  }
  known_.emplace(key, memory);
  return memory;
}

}  // namespace voxfuse::detail
