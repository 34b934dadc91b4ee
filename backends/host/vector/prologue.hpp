// The loader's `Prologue` on vectors.
#pragma once

#include "host/vector/elements.hpp"

namespace voxfuse::detail::host::VOXFUSE_ISA {

class VectorPrologue {
 public:
  /// Each lane takes a channel, and the last channel the remaining lanes. Null does nothing.
  VOXFUSE_INLINE VectorPrologue(const Affine<float>* first, int channels)
      : is_on_(first != nullptr) {
    for (int lane = 0; is_on_ && lane < channels; ++lane) {
      shift_ = first_lanes(shift_, lane, first[lane].shift);
      scale_ = first_lanes(scale_, lane, first[lane].scale);
      offset_ = first_lanes(offset_, lane, first[lane].offset);
      slope_ = first_lanes(slope_, lane, first[lane].slope);
    }
  }

  VOXFUSE_INLINE Vec operator()(Vec x) const {
    if (!is_on_) return x;
    x = (x + shift_) * scale_ + offset_;
    return if_less(0, x, x, x * slope_);
  }

  /// Like `load_lanes`.
  template <class Element>
  VOXFUSE_INLINE Vec of_lanes(const Element* elements, int begin, int end) const {
    const Vec x = load_lanes(elements, begin, end);
    return is_on_ ? first_lanes(0, begin, first_lanes((*this)(x), end, 0)) : x;
  }

  /// Like `gather`.
  template <class Element, class Offsets>
  VOXFUSE_INLINE Vec of_gathered(const Element* elements, const Offsets& offset_of) const {
    const Vec x = gather(elements, offset_of);
    if (!is_on_) return x;
    float signs[lanes];
    for (int lane = 0; lane < lanes; ++lane) signs[lane] = offset_of(lane) < 0 ? -1 : 1;
    return if_less(load(signs), 0, 0, (*this)(x));
  }

 private:
  bool is_on_;
  Vec shift_ = 0;
  Vec scale_ = 0;
  Vec offset_ = 0;
  Vec slope_ = 0;
};

}  // namespace voxfuse::detail::host::VOXFUSE_ISA
