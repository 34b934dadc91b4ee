# The only files here that include Kokkos.
add_library(voxfuse_mpi_test_views OBJECT distributed.cpp internals_test.cpp one_rank_test.cpp
                                          views_test.cpp with_mpi.cpp)
voxfuse_configure_target(voxfuse_mpi_test_views)
voxfuse_compile_as_tests(voxfuse_mpi_test_views)
target_include_directories(voxfuse_mpi_test_views PRIVATE ${PROJECT_SOURCE_DIR}/core/src
                                                          ${PROJECT_SOURCE_DIR}/backends)
target_link_libraries(voxfuse_mpi_test_views PRIVATE voxfuse::mpi voxfuse_test_main)

add_executable(mpi_tests check.cpp network_test.cpp streamed_test.cpp
                         ../core/harness/difference.cpp ../core/harness/setup.cpp)
voxfuse_configure_target(mpi_tests)
voxfuse_compile_as_tests(mpi_tests)
voxfuse_compile_for_host(mpi_tests)
target_include_directories(mpi_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/include)
target_link_libraries(mpi_tests PRIVATE voxfuse_mpi_test_views voxfuse_test_reference
                                        voxfuse_test_main MPI::MPI_CXX)

add_executable(heat_example ${PROJECT_SOURCE_DIR}/examples/mpi/heat.cpp)
voxfuse_configure_target(heat_example)
target_link_libraries(heat_example PRIVATE voxfuse::mpi)
set_target_properties(mpi_tests heat_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)

set(on_1 "~[several]~[.]") # the rest would make the whole entry a skip
foreach(ranks RANGE 1 4)
  add_test(NAME mpi_tests.${ranks} COMMAND ${voxfuse_mpi_launcher} ${ranks}
                                           $<TARGET_FILE:mpi_tests> ${on_${ranks}})
  voxfuse_label_mpi_tests(mpi_tests.${ranks} NEEDS mpi_tests)
endforeach()
add_test(NAME example.heat COMMAND ${voxfuse_mpi_launcher} 4 $<TARGET_FILE:heat_example>)
voxfuse_label_mpi_tests(example.heat NEEDS heat_example)

if(VOXFUSE_ENABLE_LARGE_TESTS)
  add_test(NAME mpi_tests.large COMMAND ${voxfuse_mpi_launcher} 2 $<TARGET_FILE:mpi_tests> [large])
  voxfuse_label_mpi_tests(mpi_tests.large NEEDS mpi_tests)
  set_tests_properties(mpi_tests.large PROPERTIES LABELS "mpi;large" RUN_SERIAL ON)
endif()
