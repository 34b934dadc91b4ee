// Marks functions that kernels call too, in headers that do not include Kokkos.
#pragma once

#if defined(__CUDACC__) || defined(__HIP__)
#define VOXFUSE_HOST_DEVICE __host__ __device__
#else
#define VOXFUSE_HOST_DEVICE
#endif

#define VOXFUSE_FORCE_INLINE VOXFUSE_HOST_DEVICE __attribute__((always_inline)) inline
