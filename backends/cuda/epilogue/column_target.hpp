#pragma once

#include <cstdint>

#include "cuda/machine.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda {

/// Moves through the planes of a thread's column, in a tensor of any type.
class ColumnTarget {
 public:
  /// `lead` planes before the voxel's come first.
  __device__ __forceinline__ ColumnTarget(const TensorRef& tensor, int sample, int channel,
                                          Index3 voxel, int lead)
      : next_(static_cast<char*>(tensor.data) +
              stored_bytes<float>(tensor) *
                  (stride_times(sample, tensor.n) + stride_times(channel, tensor.c) +
                   tensor.offset(voxel) - lead * tensor.d)) {}

  template <class Element>
  __device__ __forceinline__ Element* take(std::int64_t stride) {
    auto* element = reinterpret_cast<Element*>(next_);
    __builtin_assume(__isGlobal(element));
    Element* const taken = element;
    M::advance(element, stride);
    next_ = reinterpret_cast<char*>(element);
    return taken;
  }

 private:
  char* next_;
};

}  // namespace voxfuse::detail::cuda
