// The device's limits, which of them binds a case, and how near to it the case comes.
#pragma once

#include <string>
#include <voxfuse/math.hpp>

#include "storage.hpp"

namespace voxfuse::cli {

/// All per second.
struct Limits {
  double bytes = 0;
  double multiply_add_flops = 0;
  double tensor_flops = 0;  ///< in float16; 0 if all engines are held to the other rate
};

/// The FLOP/s of the direct convolution that the units of this engine allow.
[[nodiscard]] double arithmetic_limit(const Limits& limits, const std::string& engine,
                                      ElementType type, Math math);

/// Amounts, or amounts per second.
struct Work {
  double bytes = 0;
  double flops = 0;
};

struct Share {
  std::string limit;    ///< "memory" or "arithmetic"
  double fraction = 0;  ///< the least time that this limit allows, over the time taken
};

[[nodiscard]] Share share_of(const Work& work, const Work& per_second, double milliseconds);

/// Bytes read and written in a second by a copy that is larger than the caches.
[[nodiscard]] double measure_bandwidth();

/// FLOP/s of plain multiply-adds: in float64 for that type, and in float32 for the others.
[[nodiscard]] double measure_multiply_adds(ElementType type);

/// FLOP/s of float16 products on tensor cores; 0 where no engine uses any.
[[nodiscard]] double measure_tensor_cores();

}  // namespace voxfuse::cli
