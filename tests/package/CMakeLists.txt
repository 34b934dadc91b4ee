add_executable(consumer_example ${PROJECT_SOURCE_DIR}/examples/consumer/consumer.cpp)
voxfuse_configure_target(consumer_example)
target_link_libraries(consumer_example PRIVATE voxfuse::voxfuse)
set_target_properties(consumer_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                  ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example.consumer COMMAND consumer_example)

# Runs `script` of this folder, on a node that has it and the `tools`.
set(tools bash)
function(voxfuse_add_package_test name script)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  voxfuse_add_script_test(package.${name} NEEDS ${script} ${tools} LABELS package
                          COMMAND bash ${script} ${ARGN})
endfunction()

voxfuse_add_package_test(spack_recipe spack_recipe.sh)
voxfuse_add_package_test(slurm_script slurm_script.sh)
voxfuse_add_package_test(gpu_notice gpu_notice.sh)

# The rest need a compiler, and one compiles the library again.
if(NOT VOXFUSE_ENABLE_PACKAGE_TESTS)
  return()
endif()

list(APPEND tools ${CMAKE_COMMAND} ${CMAKE_CXX_COMPILER})
set(toolchain ${CMAKE_CURRENT_BINARY_DIR}/toolchain.sh)
file(
  GENERATE
  OUTPUT ${toolchain}
  CONTENT
    "cmake='${CMAKE_COMMAND}'
build='${PROJECT_BINARY_DIR}'
kokkos_dir='${Kokkos_DIR}'
has_onnx='${voxfuse_has_onnx}'
warnings_as_errors='${VOXFUSE_WARNINGS_AS_ERRORS}'
export CXX='${CMAKE_CXX_COMPILER}' CMAKE_GENERATOR='${CMAKE_GENERATOR}'
export CMAKE_CXX_COMPILER_LAUNCHER='${CMAKE_CXX_COMPILER_LAUNCHER}'
")

if(VOXFUSE_ENABLE_MPI AND VOXFUSE_ENABLE_INSTALL)
  voxfuse_add_package_test(mpi mpi.sh ${toolchain} ${voxfuse_mpi_launcher})
  voxfuse_label_mpi_tests(package.mpi NEEDS voxfuse_mpi)
  if(VOXFUSE_ENABLE_IO)
    add_dependencies(mpi_test_programs voxfuse_cli) # it is installed too
  endif()
endif()
voxfuse_add_package_test(add_subdirectory embedded.sh ${toolchain} add_subdirectory)
voxfuse_add_package_test(fetch_content embedded.sh ${toolchain} fetch_content)
voxfuse_add_package_test(onnx_prefix onnx_prefix.sh ${toolchain})
voxfuse_add_package_test(openmp_kokkos openmp_kokkos.sh)
if(voxfuse_has_fortran AND voxfuse_has_onnx AND VOXFUSE_ENABLE_INSTALL)
  voxfuse_add_package_test(bindings bindings.sh ${toolchain} ${CMAKE_C_COMPILER}
                           ${CMAKE_Fortran_COMPILER})
endif()
if(voxfuse_has_python)
  voxfuse_add_package_test(pip pip.sh ${toolchain} ${Python_EXECUTABLE})
endif()
if(VOXFUSE_ENABLE_IO)
  voxfuse_add_package_test(scripts scripts.sh ${toolchain})
  if(VOXFUSE_ENABLE_INSTALL)
    # Never built here; it gives the linters and editors the flags for this source.
    add_library(with_io_flags OBJECT EXCLUDE_FROM_ALL with_io/with_io.cpp)
    voxfuse_configure_target(with_io_flags)
    target_link_libraries(with_io_flags PRIVATE voxfuse::io)
    voxfuse_add_package_test(find_package find_package.sh ${toolchain})
  endif()
endif()
