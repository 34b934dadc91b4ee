// Moves whole and partial vectors between registers and tensors of any element type. The only
// instructions that are called by name are here.
#pragma once

#include "host/vector/vec.hpp"

#if defined(__AVX__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace voxfuse::detail::host::VOXFUSE_ISA {

enum class Half : std::uint16_t {};
enum class BrainHalf : std::uint16_t {};

/// Calls `body` with a pointer to the tensor's elements.
template <class Body>
VOXFUSE_INLINE void with_elements(const TensorRef& tensor, const Body& body) {
  if (tensor.storage == Storage::native) return body(static_cast<float*>(tensor.data));
  if (tensor.storage == Storage::float16) return body(static_cast<Half*>(tensor.data));
  body(static_cast<BrainHalf*>(tensor.data));
}

template <class Element>
VOXFUSE_INLINE Vec widened(Halves bits) {
  if constexpr (std::is_same_v<Element, BrainHalf>) {
    return bits_as<Floats>(__builtin_convertvector(bits, Words) << 16U);
  } else {
#if defined(__AVX512F__)
    return bits_as<Floats>(_mm512_maskz_cvtph_ps(0xffff, bits_as<__m256i>(bits)));
#elif defined(__F16C__)
    return bits_as<Floats>(_mm256_cvtph_ps(bits_as<__m128i>(bits)));
#elif defined(__aarch64__)
    return bits_as<Floats>(vcvt_f32_f16(bits_as<float16x4_t>(bits)));
#else
    std::uint16_t halves[lanes];
    float values[lanes];
    __builtin_memcpy(halves, &bits, sizeof(bits));
    widen_each(halves, values, lanes);
    return load(values);
#endif
  }
}

/// Rounds to nearest, ties to even.
template <class Element>
VOXFUSE_INLINE Halves narrowed(Vec x) {
  if constexpr (std::is_same_v<Element, BrainHalf>) {
    const auto word = bits_as<Words>(x.all);
    const Vec rounded = bits_as<Floats>(word + 0x7fffU + (word >> 16U & 1U));
    const Vec quiet = bits_as<Floats>(word | 0x40'0000U);
    return __builtin_convertvector(bits_as<Words>(if_nan(x, quiet, rounded).all) >> 16U, Halves);
  } else {
#if defined(__AVX512F__)
    return bits_as<Halves>(_mm512_maskz_cvtps_ph(0xffff, x.all, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__F16C__)
    return bits_as<Halves>(_mm256_cvtps_ph(x.all, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__aarch64__)
    return bits_as<Halves>(vcvt_f16_f32(bits_as<float32x4_t>(x.all)));
#else
    float values[lanes];
    std::uint16_t halves[lanes];
    store(values, x);
    narrow_each(values, halves, lanes);
    return __builtin_bit_cast(Halves, halves);
#endif
  }
}

template <class Element>
VOXFUSE_INLINE Vec load(const Element* elements) {
  Halves bits;
  __builtin_memcpy(&bits, elements, sizeof(bits));
  return widened<Element>(bits);
}

template <class Element>
VOXFUSE_INLINE void store(Element* elements, Vec x) {
  const Halves bits = narrowed<Element>(x);
  __builtin_memcpy(elements, &bits, sizeof(bits));
}

/// Lane i is `elements[offset_of(i)]`, or zero where that offset is negative.
template <class Element, class Offsets>
VOXFUSE_INLINE Vec gather(const Element* elements, const Offsets& offset_of) {
  Element loaded[lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    const std::int64_t offset = offset_of(lane);
    loaded[lane] = offset < 0 ? Element{} : elements[offset];
  }
  return load(loaded);
}

template <class Element>
VOXFUSE_INLINE void scatter(Element* elements, std::int64_t stride, int count, Vec x) {
  Element stored[lanes];
  store(stored, x);
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane < count) elements[lane * stride] = stored[lane];
  }
}

VOXFUSE_INLINE std::uint16_t bits_below(int lane) {
  return static_cast<std::uint16_t>((1U << greater(lesser(lane, lanes), 0)) - 1);
}

/// The lanes from `begin` to before `end`, and zeros. No other element is touched.
template <class Element>
VOXFUSE_INLINE Vec load_lanes(const Element* elements, int begin, int end) {
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  const auto mask = static_cast<__mmask16>(bits_below(end) & ~bits_below(begin));
  if constexpr (sizeof(Element) == 2) {
    return widened<Element>(bits_as<Halves>(_mm256_maskz_loadu_epi16(mask, elements)));
  } else {
    return bits_as<Floats>(_mm512_maskz_loadu_ps(mask, elements));
  }
#else
  if (begin <= 0 && end >= lanes) return load(elements);
#if defined(__AVX__) && !defined(__AVX512F__)
  if constexpr (sizeof(Element) == 4) {
    const Mask numbers = lane_numbers(EachLane{});
    const Mask mask = (numbers >= begin) & (numbers < end);
    return bits_as<Floats>(_mm256_maskload_ps(elements, bits_as<__m256i>(mask)));
  }
#endif
  return gather(elements, [&](int lane) { return lane >= begin && lane < end ? lane : -1; });
#endif
}

/// As many lanes as there are, up to `count`.
template <class Element>
VOXFUSE_INLINE void store_lanes(Element* elements, int count, Vec x) {
  if (count >= lanes) return store(elements, x);
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  if constexpr (sizeof(Element) == 2) {
    _mm256_mask_storeu_epi16(elements, bits_below(count), bits_as<__m256i>(narrowed<Element>(x)));
  } else {
    _mm512_mask_storeu_ps(elements, bits_below(count), x.all);
  }
#else
  scatter(elements, 1, count, x);
#endif
}

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
