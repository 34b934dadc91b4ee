// An element type in memory, for the code that moves boxes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <voxfuse/tensor.hpp>

#include "common/numbers.hpp"

namespace voxfuse::io::detail {

struct Encoding {
  std::size_t bytes;
  FloatRange range;
  StoredType stored;  ///< in an output file
  void (*from_floats)(const float* from, std::int64_t count, void* to);
  void (*to_doubles)(const void* from, std::int64_t count, double* to);

  /// Whether a file holds the very bytes that memory does.
  [[nodiscard]] bool is_stored_as(StoredType type) const {
    return type == stored && size_of(type) == bytes;
  }
};

[[nodiscard]] Encoding encoding_of(ElementType type);

}  // namespace voxfuse::io::detail
