// Packs buffers into one allocation. Those that are never alive together share memory.
#pragma once

#include <cstddef>
#include <vector>

namespace voxfuse::detail {

/// Of every buffer, so that engines may use their widest loads.
inline constexpr std::size_t buffer_alignment = 256;

struct Lifetime {
  std::size_t bytes;
  std::size_t first;    ///< the first pass, partition or sweep that uses the buffer
  std::size_t last;     ///< and the last
  std::size_t* offset;  ///< to be set
};

/// Returns the bytes that all take. Throws if that is more than can be addressed.
std::size_t place_by_lifetime(std::vector<Lifetime> buffers);

}  // namespace voxfuse::detail
