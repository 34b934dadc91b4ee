# Plain C++ that shares no code with the library.
add_library(
  voxfuse_test_reference STATIC
  reference/array.cpp
  reference/convolve.cpp
  reference/fields.cpp
  reference/model.cpp
  reference/moves.cpp
  reference/problem.cpp
  reference/problem_json.cpp
  reference/random_model.cpp
  reference/random_problem.cpp
  reference/reference.cpp
  reference/steps.cpp)
voxfuse_configure_target(voxfuse_test_reference)
voxfuse_compile_in_units(voxfuse_test_reference 12)
voxfuse_compile_for_host(voxfuse_test_reference)
target_include_directories(voxfuse_test_reference PUBLIC ${PROJECT_SOURCE_DIR}/tests)

# The only files here that include Kokkos, which is slow to compile and to lint.
add_library(
  voxfuse_test_views OBJECT
  harness/networked.cpp
  harness/planned.cpp
  harness/streamed.cpp
  device_test.cpp
  float16_test.cpp
  functor_test.cpp
  gradients_test.cpp
  graph_test.cpp
  joint_nodes_test.cpp
  sizes_test.cpp
  sliding_test.cpp
  solver_test.cpp
  streamed_graph_test.cpp
  views_test.cpp)
voxfuse_configure_target(voxfuse_test_views)
voxfuse_compile_as_tests(voxfuse_test_views)
target_link_libraries(voxfuse_test_views PRIVATE voxfuse::voxfuse voxfuse_test_main)

# The host's part of the tensor-core engines, which only a CUDA build has in the library.
add_library(voxfuse_test_cuda OBJECT cuda_tiling_test.cpp pipelined_tables_test.cpp
                                     split_weights_test.cpp)
voxfuse_configure_target(voxfuse_test_cuda)
voxfuse_compile_as_tests(voxfuse_test_cuda)
target_link_libraries(voxfuse_test_cuda PRIVATE voxfuse::voxfuse voxfuse_test_main)
foreach(target IN ITEMS voxfuse_test_views voxfuse_test_cuda)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/src
                                               ${PROJECT_SOURCE_DIR}/backends)
endforeach()
get_target_property(library_sources voxfuse SOURCES)
if(NOT library_sources MATCHES "split/weights")
  target_sources(voxfuse_test_cuda PRIVATE ${cuda_tiling_sources})
endif()

# Reading the KernelBench cases needs nlohmann_json.
set(kernelbench_tag "")
if(VOXFUSE_ENABLE_IO)
  set(kernelbench_tag kernelbench)
endif()

# One program, because each one that links CUDA is large and slow to start.
voxfuse_add_test(
  core_tests
  SOURCES harness/check.cpp
          harness/check_model.cpp
          harness/difference.cpp
          harness/enlarged.cpp
          harness/hard_data.cpp
          harness/setup.cpp
          harness/tour.cpp
          choices_test.cpp
          determinism_test.cpp
          elementwise_test.cpp
          errors_test.cpp
          folds_test.cpp
          geometry_test.cpp
          host_test.cpp
          large_test.cpp
          layouts_test.cpp
          lean_test.cpp
          lines_test.cpp
          locality_test.cpp
          marching_test.cpp
          means_test.cpp
          modes_test.cpp
          network_test.cpp
          nodes_test.cpp
          nonfinite_test.cpp
          numbers_test.cpp
          pipelined_test.cpp
          plan_test.cpp
          pointwise_test.cpp
          pools_test.cpp
          random_test.cpp
          reductions_test.cpp
          reference_test.cpp
          saved_test.cpp
          splits_test.cpp
          steps_test.cpp
          storage_test.cpp
          streamed_test.cpp
          tails_test.cpp
          tensor_test.cpp
          tiled_test.cpp
          tiles_test.cpp
          tour_test.cpp
          transposes_test.cpp
          winograd_test.cpp
  LIBRARIES voxfuse_test_reference voxfuse_test_views voxfuse_test_cuda
  LABELS core
  TAGS reference geometry tiles layouts steps tails numbers nonfinite random plan views errors
       tools tuned pools lines reductions folds modes storage elementwise splits sizes sanitize host
       locality marching pipelined tiled cuda_tiling winograd network nodes graph solver stream
       sliding gradients ${kernelbench_tag})
voxfuse_compile_for_host(core_tests)

add_executable(outliving outliving.cpp)
voxfuse_configure_target(outliving)
target_link_libraries(outliving PRIVATE voxfuse::voxfuse)
set_target_properties(outliving PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME core_tests.outliving COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:outliving>)
set_tests_properties(core_tests.outliving PROPERTIES LABELS core)

add_executable(online_training ${PROJECT_SOURCE_DIR}/examples/online_training/online_training.cpp)
voxfuse_configure_target(online_training)
target_link_libraries(online_training PRIVATE voxfuse::voxfuse)
set_target_properties(online_training PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_test(NAME example.online_training COMMAND ${voxfuse_on_one_rank} $<TARGET_FILE:online_training>)
set_tests_properties(example.online_training PROPERTIES LABELS core)

if(VOXFUSE_ENABLE_LARGE_TESTS)
  voxfuse_add_slow_test(core_tests large LABELS large)
  voxfuse_add_slow_test(core_tests huge LABELS large gpu)
  voxfuse_add_slow_test(core_tests repeats LABELS gpu)
endif()
if(Kokkos_ENABLE_OPENMP OR Kokkos_ENABLE_THREADS OR Kokkos_ENABLE_PTHREAD)
  configure_file(thread_counts.sh thread_counts.sh COPYONLY)
  add_test(NAME core_tests.threads COMMAND bash thread_counts.sh $<TARGET_FILE:core_tests>)
  set_tests_properties(core_tests.threads PROPERTIES LABELS core)
endif()

# The other tests use the widest instructions that the CPU has.
if(TARGET voxfuse_avx2 AND NOT VOXFUSE_ENABLE_SANITIZERS)
  foreach(isa IN ITEMS avx2 baseline)
    add_test(NAME core_tests.${isa} COMMAND core_tests
             "[host],[steps],[lines],[pools],[random],[loader],[winograd],[correlation]")
    set_tests_properties(core_tests.${isa} PROPERTIES LABELS core ENVIRONMENT VOXFUSE_SIMD=${isa})
  endforeach()
  configure_file(wide_symbols.sh wide_symbols.sh COPYONLY)
  foreach(isa IN ITEMS avx2 avx512)
    voxfuse_add_script_test(
      symbols.${isa} NEEDS ${CMAKE_NM} LABELS core
      COMMAND sh wide_symbols.sh ${CMAKE_NM} ${isa} $<TARGET_OBJECTS:voxfuse_${isa}>)
  endforeach()
endif()

# For the headers that need no Kokkos.
target_include_directories(core_tests PRIVATE ${PROJECT_SOURCE_DIR}/core/include)

if(VOXFUSE_ENABLE_IO)
  # ctest needs only the build folder, so the list is copied there.
  set(case_list ${CMAKE_CURRENT_BINARY_DIR}/kernelbench_small.json)
  configure_file(kernelbench_small.json ${case_list} COPYONLY)
  # Not a -D flag, whose quotes nvcc_wrapper mangles.
  file(CONFIGURE OUTPUT kernelbench_file.hpp
       CONTENT "#define VOXFUSE_KERNELBENCH_FILE \"@case_list@\"\n" @ONLY)
  target_sources(core_tests PRIVATE kernelbench_test.cpp)
  target_include_directories(core_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(core_tests PRIVATE nlohmann_json::nlohmann_json)
endif()
