#include "bench/roofline.hpp"

#include <algorithm>

namespace voxfuse::cli {

double arithmetic_limit(const Limits& limits, const std::string& engine, ElementType type,
                        Math math) {
  const bool has_tensor_cores =
      engine == "mma" || engine == "thin" || engine == "banded" || engine == "pipelined";
  if (limits.tensor_flops == 0 || !has_tensor_cores) {
    return limits.multiply_add_flops;
  }
  if (math != Math::fp32) return limits.tensor_flops;
  // Float32 accuracy takes high x high, high x low and low x high. Two bytes have no low part.
  return limits.tensor_flops / (type == ElementType::float32 ? 3 : 2);
}

Share share_of(const Work& work, const Work& per_second, double milliseconds) {
  const double memory = work.bytes / per_second.bytes;
  const double arithmetic = work.flops / per_second.flops;
  return {memory >= arithmetic ? "memory" : "arithmetic",
          milliseconds > 0 ? 1e3 * std::max(memory, arithmetic) / milliseconds : 0};
}

}  // namespace voxfuse::cli
