#pragma once

#include <type_traits>
#include <voxfuse/detail/host_device.hpp>

namespace voxfuse::detail {

/// A number in both precisions, so that no kernel converts it.
class Number {
 public:
  Number() = default;
  explicit Number(double value) : wide_(value), narrow_(static_cast<float>(value)) {}

  template <class T>
  [[nodiscard]] VOXFUSE_FORCE_INLINE T as() const {
    return std::is_same_v<T, float> ? static_cast<T>(narrow_) : static_cast<T>(wide_);
  }

 private:
  double wide_ = 0;
  float narrow_ = 0;
};

}  // namespace voxfuse::detail
