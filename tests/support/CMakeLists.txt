# Apart from main(), so that Catch2's runner is compiled without Kokkos.
add_library(voxfuse_test_kokkos STATIC with_kokkos.cpp)
voxfuse_configure_target(voxfuse_test_kokkos)
target_include_directories(voxfuse_test_kokkos PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(voxfuse_test_kokkos PRIVATE voxfuse::voxfuse)

add_library(voxfuse_test_main STATIC main.cpp)
voxfuse_configure_target(voxfuse_test_main)
voxfuse_compile_as_tests(voxfuse_test_main)
voxfuse_compile_for_host(voxfuse_test_main)
target_compile_definitions(
  voxfuse_test_main
  PUBLIC VOXFUSE_CATCH2_MAJOR=${Catch2_VERSION_MAJOR}
  PRIVATE VOXFUSE_SKIP_STATUS=${VOXFUSE_SKIP_STATUS})
target_link_libraries(voxfuse_test_main PUBLIC Catch2::Catch2 voxfuse_test_kokkos)
