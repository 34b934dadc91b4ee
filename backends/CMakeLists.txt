# Each file with kernels stays a unit of its own, so that they compile side by side.
function(voxfuse_add_kernels)
  target_sources(voxfuse PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY voxfuse
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# How the tensor-core engines choose tiles and split weights. It needs no CUDA, so every build tests it.
set(cuda_tiling_sources
    banded/tiling correlation/blocks correlation/tiling mma/tiling split/weights thin/tiling
    pipelined/box pipelined/chains pipelined/columns pipelined/cost pipelined/scratch
    pipelined/tables pipelined/tile pipelined/tiling pipelined_correlation/tiling)
list(TRANSFORM cuda_tiling_sources REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/cuda/\\0.cpp")
set(cuda_tiling_sources ${cuda_tiling_sources} PARENT_SCOPE)

target_sources(voxfuse PRIVATE engine_names.cpp)
add_subdirectory(host)
if(Kokkos_ENABLE_CUDA)
  add_subdirectory(cuda)
elseif(Kokkos_ENABLE_HIP)
  voxfuse_add_kernels(hip/device.cpp)
elseif(Kokkos_ENABLE_SYCL)
  voxfuse_add_kernels(sycl/device.cpp)
endif()
