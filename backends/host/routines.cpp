#include "host/routines.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <voxfuse/error.hpp>
#include <voxfuse/float16.hpp>

#include "common/text.hpp"

namespace voxfuse::detail::host {
namespace {

const Routines& choose_routines() {
  const char* const setting = std::getenv("VOXFUSE_SIMD");
  const std::string_view limit = setting && *setting != '\0' ? setting : "avx512";
  if (limit != "avx512" && limit != "avx2" && limit != "baseline") {
    throw Error("VOXFUSE_SIMD", text("is \"", limit, "\"; it must be avx512, avx2 or baseline"));
  }
#ifdef VOXFUSE_HAS_AVX
  // These also ask whether the operating system saves the registers. Every CPU with AVX2 has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (limit == "avx512" && has_avx2 && __builtin_cpu_supports("avx512f") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return avx512_routines;
  }
  if (limit != "baseline" && has_avx2) return avx2_routines;
#endif
  return baseline_routines;
}

}  // namespace

const Routines& best_routines() {
  static const Routines& best = choose_routines();
  return best;
}

void widen_each(const std::uint16_t* halves, float* values, int count) {
  std::transform(halves, halves + count, values,
                 [](std::uint16_t bits) { return static_cast<float>(same_bits<Float16>(bits)); });
}

void narrow_each(const float* values, std::uint16_t* halves, int count) {
  std::transform(values, values + count, halves, [](float x) { return Float16(x).bits; });
}

}  // namespace voxfuse::detail::host
