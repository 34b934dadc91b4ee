voxfuse_add_test(c_test SOURCES c_test.cpp LIBRARIES voxfuse::c Kokkos::kokkos LABELS bindings)
configure_file(${PROJECT_SOURCE_DIR}/examples/fortran/closure.onnx closure.onnx COPYONLY)
if(voxfuse_has_onnx)
  target_compile_definitions(c_test PRIVATE VOXFUSE_HAS_ONNX)
endif()

if(NOT voxfuse_has_fortran)
  return()
endif()

function(voxfuse_add_fortran_program name source)
  add_executable(${name} ${source})
  voxfuse_configure_fortran(${name})
  target_link_libraries(${name} PRIVATE voxfuse::fortran)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

voxfuse_add_fortran_program(fortran_test fortran_test.f90)
add_test(NAME fortran_test COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:fortran_test>)
set_tests_properties(fortran_test PROPERTIES LABELS bindings)

# For perf/solver_closure.py.
voxfuse_add_fortran_program(time_closure ${PROJECT_SOURCE_DIR}/perf/time_closure.f90)

if(VOXFUSE_ENABLE_MPI)
  find_package(MPI QUIET COMPONENTS Fortran)
endif()
if(MPI_Fortran_HAVE_F08_MODULE)
  voxfuse_add_fortran_program(fortran_ranks_test ranks_test.f90)
  target_link_libraries(fortran_ranks_test PRIVATE MPI::MPI_Fortran)
  add_test(NAME fortran_test.ranks COMMAND ${voxfuse_mpi_launcher} 3 $<TARGET_FILE:fortran_ranks_test>)
  voxfuse_label_mpi_tests(fortran_test.ranks NEEDS fortran_ranks_test)
endif()
