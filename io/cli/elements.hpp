// A DeviceArray as kernels see it.
#pragma once

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdint>
#include <voxfuse/float16.hpp>

#include "device.hpp"

namespace voxfuse::cli {

using Elements =
    Kokkos::RangePolicy<Kokkos::DefaultExecutionSpace, Kokkos::IndexType<std::int64_t>>;

inline Elements elements_of(const DeviceArray& array) { return {0, array.shape().elements()}; }

/// An array of any type and layout, as doubles in row-major order.
class AsDouble {
 public:
  explicit AsDouble(const DeviceArray& array)
      : data_(array.data()),
        type_(array.type()),
        strided_axes_(array.is_row_major() ? 0 : static_cast<int>(array.shape().size())) {
    std::copy(array.shape().begin(), array.shape().end(), extents_.data());
    std::copy(array.placement().strides.begin(), array.placement().strides.end(), strides_.data());
  }

  KOKKOS_FUNCTION double operator[](std::int64_t i) const {
    if (type_ == ElementType::float64) return at<double>(i);
    if (type_ == ElementType::float32) return at<float>(i);
    if (type_ == ElementType::float16) return static_cast<float>(at<Float16>(i));
    return static_cast<float>(at<BFloat16>(i));
  }

  KOKKOS_FUNCTION void set(std::int64_t i, double value) const {
    if (type_ == ElementType::float64) {
      at<double>(i) = value;
    } else if (type_ == ElementType::float32) {
      at<float>(i) = static_cast<float>(value);
    } else if (type_ == ElementType::float16) {
      at<Float16>(i) = Float16(static_cast<float>(value));
    } else {
      at<BFloat16>(i) = BFloat16(static_cast<float>(value));
    }
  }

 private:
  template <class T>
  [[nodiscard]] KOKKOS_FUNCTION T& at(std::int64_t position) const {
    std::int64_t offset = 0;
    for (int axis = strided_axes_ - 1; axis >= 0; --axis) {
      offset += position % extents_[axis] * strides_[axis];
      position /= extents_[axis];
    }
    return static_cast<T*>(data_)[strided_axes_ == 0 ? position : offset];
  }

  void* data_;
  ElementType type_;
  int strided_axes_;
  Kokkos::Array<std::int64_t, Shape::max_rank> extents_{};
  Kokkos::Array<std::int64_t, Shape::max_rank> strides_{};
};

}  // namespace voxfuse::cli
