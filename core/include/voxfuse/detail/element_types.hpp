#pragma once

#include <voxfuse/tensor.hpp>

namespace voxfuse::detail {

/// Calls `body` with a zero of that type.
template <class Body>
auto with_element_type(ElementType type, const Body& body) {
  if (type == ElementType::float16) return body(Float16{});
  if (type == ElementType::bfloat16) return body(BFloat16{});
  return type == ElementType::float32 ? body(float{}) : body(double{});
}

/// Whole numbers up to this one are exact.
inline std::int64_t largest_exact_in(ElementType type) {
  constexpr int digits[] = {24, 53, 11, 8};  // as ElementType
  return std::int64_t{1} << digits[static_cast<int>(type)];
}

}  // namespace voxfuse::detail
