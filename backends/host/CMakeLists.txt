voxfuse_add_kernels(device.cpp)
target_sources(
  voxfuse
  PRIVATE attention.cpp
          correlator.cpp
          direct_method.cpp
          direct_tiling.cpp
          doubles.cpp
          passes.cpp
          peak.cpp
          prefetcher.cpp
          resample.cpp
          routines.cpp
          simd_engine.cpp
          slicing.cpp
          staged_tile.cpp
          winograd_engine.cpp
          winograd_tiling.cpp
          winograd_weights.cpp)

# The vector routines for one instruction set. They do not link Kokkos, so its flags do not reach
# them, and theirs reach nothing else.
function(voxfuse_add_routines isa)
  set(target voxfuse_${isa})
  add_library(${target} OBJECT vector/routines.cpp)
  voxfuse_configure_target(${target})
  voxfuse_compile_for_host(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/include
                                               ${PROJECT_SOURCE_DIR}/core/src
                                               ${PROJECT_SOURCE_DIR}/backends)
  target_compile_definitions(${target} PRIVATE VOXFUSE_WITHOUT_KOKKOS VOXFUSE_ISA=${isa}
                                               VOXFUSE_ROUTINES=${isa}_routines)
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  # Optimised in every build type, so that no copy of a shared inline function is left in them.
  # Only sanitizers keep their own level, as this one takes them six times as long.
  if(NOT VOXFUSE_ENABLE_SANITIZERS)
    target_compile_options(${target} PRIVATE -O2)
  endif()
  target_sources(voxfuse PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

voxfuse_add_routines(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mfma -mf16c)
  voxfuse_add_routines(avx2 ${avx2_flags})
  voxfuse_add_routines(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(voxfuse PRIVATE VOXFUSE_HAS_AVX)
endif()
