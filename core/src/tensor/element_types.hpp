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

}  // namespace voxfuse::detail
