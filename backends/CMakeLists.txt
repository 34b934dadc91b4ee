# Each file with kernels stays a unit of its own, so that they compile side by side.
function(voxfuse_add_kernels)
  target_sources(voxfuse PRIVATE ${ARGN})
  set_source_files_properties(${ARGN} TARGET_DIRECTORY voxfuse
                              PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

add_subdirectory(host)
if(Kokkos_ENABLE_CUDA)
  add_subdirectory(cuda)
elseif(Kokkos_ENABLE_HIP)
  voxfuse_add_kernels(hip/device.cpp)
elseif(Kokkos_ENABLE_SYCL)
  voxfuse_add_kernels(sycl/device.cpp)
endif()
