// The most that the default device can do, for `bench` to compare with.
#pragma once

#include "storage.hpp"

namespace voxfuse::cli {

/// Bytes read and written in a second by a copy that is larger than the caches.
[[nodiscard]] double measure_bandwidth();

/// FLOP/s of plain multiply-adds: in float64 for that type, and in float32 for the others.
[[nodiscard]] double measure_multiply_adds(ElementType type);

/// FLOP/s of float16 products on tensor cores; 0 where no engine uses any.
[[nodiscard]] double measure_tensor_cores();

}  // namespace voxfuse::cli
