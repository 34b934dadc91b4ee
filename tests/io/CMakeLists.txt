# ctest needs only the build folder, so the fixtures are copied there.
set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
file(GLOB_RECURSE fixture_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} fixtures/*)
foreach(file IN LISTS fixture_files ITEMS full_disk_test.sh perf_test.sh process_test.sh)
  configure_file(${file} ${file} COPYONLY)
endforeach()

# These do not include Kokkos.
voxfuse_add_host_objects(voxfuse_io_test_harness harness.cpp large_harness.cpp)
voxfuse_add_host_objects(
  voxfuse_io_test_objects
  bad_input_test.cpp
  bench_test.cpp
  cases_test.cpp
  datasets_test.cpp
  inspect_test.cpp
  large_process_test.cpp
  large_run_test.cpp
  limits_test.cpp
  mutation_test.cpp
  output_test.cpp
  run_test.cpp
  sources_test.cpp
  storage_test.cpp)
voxfuse_compile_as_tests(voxfuse_io_test_harness)
voxfuse_compile_as_tests(voxfuse_io_test_objects)
target_include_directories(voxfuse_io_test_harness PUBLIC ${PROJECT_SOURCE_DIR}/io/cli)
target_link_libraries(voxfuse_io_test_harness PRIVATE voxfuse_test_main)
target_link_libraries(voxfuse_io_test_objects PRIVATE voxfuse_io_test_harness voxfuse_test_main)
# Not a -D flag, whose quotes nvcc_wrapper mangles.
file(CONFIGURE OUTPUT fixtures_folder.hpp CONTENT "#define VOXFUSE_FIXTURES \"@fixtures@\"\n" @ONLY)
target_include_directories(voxfuse_io_test_harness PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
if(VOXFUSE_ENABLE_SANITIZERS) # which instrument the program, but not this file
  set_property(SOURCE large_harness.cpp APPEND PROPERTY COMPILE_DEFINITIONS VOXFUSE_IS_SANITIZED)
endif()

set(onnx_tags "")
if(voxfuse_has_onnx)
  target_sources(voxfuse_io_test_objects PRIVATE onnx_commands_test.cpp onnx_networks_test.cpp
                                                 onnx_integers_test.cpp onnx_refusals_test.cpp)
  target_sources(voxfuse_io_test_objects PRIVATE model_runs_test.cpp)
  target_link_libraries(voxfuse_io_test_objects PRIVATE voxfuse::onnx_messages)
  target_compile_definitions(voxfuse_io_test_harness PRIVATE VOXFUSE_READS_MODELS)
  set(onnx_tags onnx onnx_outside)
endif()

voxfuse_add_test(
  io_test
  SOURCES stream_test.cpp views_test.cpp $<TARGET_OBJECTS:voxfuse_io_test_objects>
          $<TARGET_OBJECTS:voxfuse_io_test_harness>
  LIBRARIES voxfuse_commands
  LABELS io
  TAGS files blocks demo lzf outside resident ${onnx_tags})

if(VOXFUSE_ENABLE_MPI)
  # It starts the launcher itself, so it is not started by one.
  voxfuse_add_host_objects(voxfuse_ranks_test_objects ranks_test.cpp)
  voxfuse_compile_as_tests(voxfuse_ranks_test_objects)
  target_link_libraries(voxfuse_ranks_test_objects PRIVATE voxfuse_test_main)
  if(voxfuse_has_onnx)
    target_compile_definitions(voxfuse_ranks_test_objects PRIVATE VOXFUSE_READS_MODELS)
  endif()
  add_executable(ranks_test $<TARGET_OBJECTS:voxfuse_ranks_test_objects>
                            $<TARGET_OBJECTS:voxfuse_io_test_harness>)
  voxfuse_configure_target(ranks_test)
  target_link_libraries(ranks_test PRIVATE voxfuse_test_main voxfuse_commands)
  set_target_properties(ranks_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  list(JOIN voxfuse_mpi_launcher " " launcher)
  add_test(NAME io_test.ranks COMMAND env "VOXFUSE_LAUNCHER=${launcher}" $<TARGET_FILE:ranks_test>)
  voxfuse_label_mpi_tests(io_test.ranks NEEDS ranks_test voxfuse_cli)
endif()

if(voxfuse_has_onnx)
  target_sources(io_test PRIVATE onnx_graph_test.cpp)
  target_link_libraries(io_test PRIVATE voxfuse::onnx_messages)

  set(example ${PROJECT_SOURCE_DIR}/examples/time_stepping)
  add_executable(time_stepping_example ${example}/time_stepping.cpp)
  voxfuse_configure_target(time_stepping_example)
  target_link_libraries(time_stepping_example PRIVATE voxfuse::io)
  set_target_properties(time_stepping_example PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  configure_file(${example}/rate.onnx rate.onnx COPYONLY)
  add_test(NAME example.time_stepping COMMAND time_stepping_example rate.onnx)
endif()

# HDF5 tries every library in a plugin's folder, so it has one to itself.
add_library(inverting_filter MODULE inverting_filter.cpp)
voxfuse_configure_target(inverting_filter)
voxfuse_compile_for_host(inverting_filter)
target_link_libraries(inverting_filter PRIVATE HDF5::HDF5)
set_target_properties(inverting_filter PROPERTIES LIBRARY_OUTPUT_DIRECTORY plugins)

add_test(NAME io_test.process COMMAND sh process_test.sh $<TARGET_FILE:voxfuse_cli> ${fixtures}
                                      $<TARGET_FILE_DIR:inverting_filter>)
add_test(NAME io_test.full_disk COMMAND sh full_disk_test.sh $<TARGET_FILE:voxfuse_cli> ${fixtures}
                                        ${VOXFUSE_SKIP_STATUS})
set_tests_properties(io_test.process io_test.full_disk
                     PROPERTIES LABELS io SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS})

file(GLOB perf_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${PROJECT_SOURCE_DIR}/perf/*.py)
foreach(file IN LISTS perf_files ITEMS perf/cases/layers.json)
  configure_file(${PROJECT_SOURCE_DIR}/${file} ${file} COPYONLY)
endforeach()
add_test(NAME io_test.perf COMMAND sh perf_test.sh $<TARGET_FILE:voxfuse_cli> perf
                                   ${VOXFUSE_SKIP_STATUS})
set_tests_properties(io_test.perf PROPERTIES LABELS io SKIP_RETURN_CODE ${VOXFUSE_SKIP_STATUS})
