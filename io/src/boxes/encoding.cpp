#include "boxes/encoding.hpp"

#include <algorithm>

namespace voxfuse::io::detail {
namespace {

template <class T>
void from_floats(const float* from, std::int64_t count, void* to) {
  std::transform(from, from + count, static_cast<T*>(to),
                 [](float value) { return static_cast<T>(value); });
}

template <class T>
void to_doubles(const void* from, std::int64_t count, double* to) {
  using Wide = std::conditional_t<sizeof(T) == 2, float, T>;
  const auto* first = static_cast<const T*>(from);
  std::transform(first, first + count, to, [](T value) { return static_cast<Wide>(value); });
}

template <class T>
Encoding encoding(const FloatRange& range, StoredType stored) {
  return {sizeof(T), range, stored, from_floats<T>, to_doubles<T>};
}

}  // namespace

Encoding encoding_of(ElementType type) {
  if (type == ElementType::float64) return encoding<double>(float64_range, StoredType::float64);
  if (type == ElementType::float16) return encoding<Float16>(float16_range, StoredType::float16);
  if (type == ElementType::bfloat16) return encoding<BFloat16>(bfloat16_range, StoredType::float32);
  return encoding<float>(float32_range, StoredType::float32);
}

}  // namespace voxfuse::io::detail
