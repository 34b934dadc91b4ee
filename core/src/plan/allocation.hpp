#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <voxfuse/options.hpp>

#include "engines/device.hpp"

namespace voxfuse::detail {

/// Throws an `OutOfMemory` about `argument` that gives the size if the memory cannot be had.
std::shared_ptr<std::byte> allocate(const Device& device, const std::string& argument,
                                    std::size_t bytes);

/// Likewise, before so much host memory is allocated and filled at once.
void check_host_has(const std::string& argument, std::size_t bytes);

/// Checks memory that the caller lends, and keeps it alive.
std::shared_ptr<std::byte> adopt(const Device& device, const Workspace& workspace);

/// For the tests of overlap.
inline Borrowed as_tensor(const void* data, std::size_t bytes, ElementType type) {
  return {row_major(type, {static_cast<std::int64_t>(bytes / size_of(type))}), data};
}

}  // namespace voxfuse::detail
