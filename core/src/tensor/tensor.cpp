#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>
#include <voxfuse/tensor.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse {

std::string_view to_string(ElementType type) noexcept {
  if (type == ElementType::float16) return "float16";
  if (type == ElementType::bfloat16) return "bfloat16";
  return type == ElementType::float32 ? "float32" : "float64";
}

std::size_t size_of(ElementType type) noexcept {
  if (type == ElementType::float16 || type == ElementType::bfloat16) return sizeof(Float16);
  return type == ElementType::float32 ? sizeof(float) : sizeof(double);
}

double error_bound(Math math, ElementType type) noexcept {
  if (type == ElementType::float64) return 1e-13;
  if (type == ElementType::float32) return error_bound(math);
  // Rounding to nearest is off by at most 2^-11 or 2^-8 of the value.
  const bool is_float16 = type == ElementType::float16;
  if (math == Math::fp32) return is_float16 ? 5e-4 : 4e-3;
  return std::max(error_bound(math), error_bound(is_float16 ? Math::fp16 : Math::bf16));
}

TensorSpec row_major(ElementType type, const Shape& shape) {
  TensorSpec spec{.type = type, .shape = shape, .strides = shape};
  auto bytes = static_cast<double>(size_of(type));
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  if (bytes >= 0x1p63) {
    throw Error("shape", detail::text("is ", shape, " and would need ", bytes,
                                      " bytes, more than can be addressed"));
  }
  const bool empty = shape.elements() == 0;
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    spec.strides[axis] = stride;
    const std::int64_t extent = std::max<std::int64_t>(shape[axis], 1);
    if (!empty || stride <= INT64_MAX / extent) stride *= extent;
  }
  return spec;
}

Tensor::Tensor(const void* data, const TensorSpec& spec, MemoryKind memory,
               std::shared_ptr<const void> owner)
    : borrowed_{spec, data, memory}, owner_(std::move(owner)), exists_(true) {
  detail::check_spec("spec", spec);
  if (!data && spec.shape.elements() > 0) {
    throw Error("data", detail::text("is null for a tensor of shape ", spec.shape));
  }
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(spec.type) != 0) {
    throw Error("data", detail::text("starts at ", data, "; ", to_string(spec.type),
                                     " must be aligned to ", size_of(spec.type), " bytes"));
  }
}

Tensor::Tensor(void* data, const TensorSpec& spec, MemoryKind memory,
               std::shared_ptr<const void> owner)
    : Tensor(static_cast<const void*>(data), spec, memory, std::move(owner)) {
  borrowed_.writable = true;
}

Tensor Tensor::reshaped(const Shape& new_shape) const {
  if (!*this) throw Error("shape", detail::text("is ", new_shape, ", but there is no tensor"));
  if (new_shape.elements() != shape().elements()) {
    throw Error("shape",
                detail::text("is ", new_shape, "; it must have as many elements as ", shape()));
  }
  if (!detail::is_row_major(spec())) {
    throw Error("shape", detail::text("cannot change on a tensor with strides ", spec().strides,
                                      "; it must be row-major"));
  }
  Tensor result = *this;
  result.borrowed_.spec = row_major(type(), new_shape);
  return result;
}

}  // namespace voxfuse
