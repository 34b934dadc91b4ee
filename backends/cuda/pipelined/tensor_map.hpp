// Describes the input and its boxes to the copy engine.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>

#include "cuda/pipelined/tiling.hpp"
#include "kernel/storage.hpp"

namespace voxfuse::detail::cuda::pipelined {

using MapEncoder = decltype(&cuTensorMapEncodeTiled);

/// Asking the runtime for it saves linking to the driver.
inline MapEncoder find_map_encoder() {
  constexpr const char* name = "cuTensorMapEncodeTiled";
  void* found = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &found, cudaEnableDefault);
#endif
  return reinterpret_cast<MapEncoder>(found);
}

/// Returns false if the copy engine cannot read this input, as at an odd address.
inline bool map_input(const Geometry& geometry, const Layout& layout, const TensorRef& input,
                      CUtensorMap& map) {
  // NOLINTNEXTLINE(bugprone-dynamic-static-initializers): C++ initialises it once
  static const MapEncoder encode = find_map_encoder();
  if (layout.box.bytes == 0 || !encode) return false;
  struct Axis {
    std::int64_t extent;
    std::int64_t stride;
    int box;
  };
  const Index3 voxels = geometry.input();
  const Index3 box = layout.box.extents;
  Axis axes[] = {
      {std::int64_t{geometry.groups} * geometry.in_channels, input.c, layout.stage_channels()},
      {voxels.w, input.w, box.w},
      {voxels.h, input.h, box.h},
      {voxels.d, input.d, box.d},
      {geometry.samples, input.n, 1}};
  if (!layout.has_channels_last) std::rotate(axes, axes + 1, axes + 4);
  const int bytes = stored_bytes<float>(input);
  cuuint64_t extents[5];
  cuuint64_t strides[5];
  cuuint32_t sides[5];
  constexpr cuuint32_t steps[] = {1, 1, 1, 1, 1};
  for (int i = 0; i < 5; ++i) {
    if (axes[i].extent > 1 && axes[i].stride <= 0) return false;
    extents[i] = axes[i].extent;
    strides[i] = axes[i].extent > 1 ? axes[i].stride * bytes : copy_unit_bytes;
    sides[i] = axes[i].box;
  }
  return encode(&map, bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
                5, input.data, extents, strides + 1, sides, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

}  // namespace voxfuse::detail::cuda::pipelined
