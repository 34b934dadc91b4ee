// Keeps the two consumers out of step, so that one multiplies while the other does the rest.
#pragma once

#include "cuda/pipelined/arguments.hpp"

namespace voxfuse::detail::cuda::pipelined {

/// With one patch, sums are long, and the consumers take turns at each run of products. With two,
/// the epilogue weighs more, and the second starts its own only when the first has ended.
template <int Shape>
struct Turns {
  int consumer;

  __device__ __forceinline__ void begin() const {
    if (consumer == 1) signal(0);
  }
  __device__ __forceinline__ void end() const {
    if (consumer == 0) wait();
  }

  __device__ __forceinline__ void before_products() const {
    if constexpr (at_products) wait();
  }
  __device__ __forceinline__ void after_products() const {
    if constexpr (at_products) signal(consumer ^ 1);
  }

  __device__ __forceinline__ void before_epilogue() const {
    if constexpr (!at_products) {
      wait();
      begin();
    }
  }
  __device__ __forceinline__ void after_epilogue() const {
    if (!at_products && consumer == 0) signal(1);
  }

 private:
  static constexpr bool at_products = kernel_shapes[Shape].patches == 1;
  static constexpr int threads = consumers * group_threads;

  __device__ __forceinline__ void wait() const { meet_at<threads>(consumer_barrier + consumer); }
  __device__ __forceinline__ static void signal(int other) {
    signal_at<threads>(consumer_barrier + other);
  }
};

}  // namespace voxfuse::detail::cuda::pipelined
