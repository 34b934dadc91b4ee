# Large kernels are past nvcc's usual limit for inlining them into Kokkos' own. They would then spill
# registers, and wgmma would run serially. The flag is what -aggressive-inline stands for, which
# nvcc lacks before 12.8. nvcc_wrapper does not pass it on, so it goes through the environment.
function(voxfuse_inline_kernels target)
  get_property(launcher GLOBAL PROPERTY RULE_LAUNCH_COMPILE)
  set(flags "NVCC_APPEND_FLAGS=$ENV{NVCC_APPEND_FLAGS} -Xcicc --Xopt,-inline-budget=40000")
  set_property(TARGET ${target}
               PROPERTY RULE_LAUNCH_COMPILE "\"${CMAKE_COMMAND}\" -E env \"${flags}\" ${launcher}")
endfunction()

if(Kokkos_VERSION AND Kokkos_VERSION VERSION_LESS 5)
  message(STATUS "voxfuse: with Kokkos ${Kokkos_VERSION}, some CUDA kernels copy their arguments to "
                 "each thread's local memory, which slows them; Kokkos 5 does not")
endif()

# nvcc before 12.4 cannot compile the constrained destructors in GCC's std::variant, which public
# headers use. With this older level of concepts, libstdc++ does without them, in the same layout.
set(older_concepts -U__cpp_concepts -D__cpp_concepts=201907L)
if(Kokkos_CXX_COMPILER_ID STREQUAL "NVIDIA" AND Kokkos_CXX_COMPILER_VERSION VERSION_LESS 12.4)
  target_compile_options(voxfuse PUBLIC "$<$<COMPILE_LANGUAGE:CXX>:${older_concepts}>")
endif()

voxfuse_inline_kernels(voxfuse)
voxfuse_add_kernels(device.cpp)

# The engines follow the architecture that Kokkos was built for.
get_target_property(kokkos_options Kokkos::kokkoscore INTERFACE_COMPILE_OPTIONS)
string(REGEX MATCH "arch=sm_([0-9]+)" architecture_flag "${kokkos_options}")
set(architecture "${CMAKE_MATCH_1}")
if(NOT architecture GREATER_EQUAL 80)
  message(STATUS "voxfuse: no tensor-core engines, as Kokkos' flags name no sm_80 or later")
  return()
endif()

target_sources(voxfuse PRIVATE ${cuda_tiling_sources} mma/weights.cpp thin/weights.cpp)
voxfuse_add_kernels(attention/kernel.cpp banded/engine.cpp correlation/correlator.cpp mma/direct.cpp
                    mma/engine.cpp thin/engine.cpp thin/rounded.cpp thin/split.cpp)
set_property(SOURCE device.cpp TARGET_DIRECTORY voxfuse
             APPEND PROPERTY COMPILE_DEFINITIONS VOXFUSE_HAS_MMA)

if(NOT kokkos_options MATCHES "[;:]-arch=sm_90[;>]" OR Kokkos_ENABLE_CUDA_RELOCATABLE_DEVICE_CODE)
  message(STATUS "voxfuse: no pipelined engine; it needs nvcc, sm_90 and no relocatable device code")
  voxfuse_add_kernels(peak.cpp)
  return()
endif()

# wgmma needs sm_90a, and nvcc_wrapper takes one architecture flag. So these files do not link
# Kokkos but copy the library's settings, less that flag. Nothing reaches the user's targets.
add_library(voxfuse_hopper OBJECT peak.cpp pipelined/engine.cpp pipelined/rounded_kernels.cpp
                                  pipelined/split_kernels.cpp pipelined_correlation/kernels.cpp)
voxfuse_inline_kernels(voxfuse_hopper)
target_compile_features(voxfuse_hopper PRIVATE cxx_std_20)
target_include_directories(voxfuse_hopper PRIVATE ${PROJECT_SOURCE_DIR}/core/include
                           ${PROJECT_SOURCE_DIR}/core/src ${PROJECT_SOURCE_DIR}/backends)
target_include_directories(voxfuse_hopper SYSTEM PRIVATE
                           $<TARGET_PROPERTY:Kokkos::kokkos,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(voxfuse_hopper PRIVATE $<TARGET_PROPERTY:voxfuse,COMPILE_DEFINITIONS>)
target_compile_options(
  voxfuse_hopper PRIVATE "$<FILTER:$<TARGET_PROPERTY:voxfuse,COMPILE_OPTIONS>,EXCLUDE,^-arch=sm_90$>"
                        -gencode=arch=compute_90a,code=sm_90a)
target_sources(voxfuse PRIVATE $<TARGET_OBJECTS:voxfuse_hopper>)
set_property(SOURCE device.cpp TARGET_DIRECTORY voxfuse
             APPEND PROPERTY COMPILE_DEFINITIONS VOXFUSE_HAS_PIPELINED)
