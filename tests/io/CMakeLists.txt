# ctest needs only the build folder, so the fixtures are copied there.
set(fixtures ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
file(GLOB_RECURSE fixture_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.h5)
foreach(file IN LISTS fixture_files ITEMS perf_test.sh process_test.sh)
  configure_file(${file} ${file} COPYONLY)
endforeach()

# These do not include Kokkos.
voxfuse_add_host_objects(
  voxfuse_io_test_objects
  bad_input_test.cpp
  bench_test.cpp
  cases_test.cpp
  harness.cpp
  inspect_test.cpp
  run_test.cpp
  storage_test.cpp)
target_include_directories(voxfuse_io_test_objects PRIVATE ${PROJECT_SOURCE_DIR}/io/cli)
target_link_libraries(voxfuse_io_test_objects PRIVATE voxfuse_test_main)
# Not a -D flag, whose quotes nvcc_wrapper mangles.
file(CONFIGURE OUTPUT fixtures_folder.hpp CONTENT "#define VOXFUSE_FIXTURES \"@fixtures@\"\n" @ONLY)
target_include_directories(voxfuse_io_test_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

voxfuse_add_test(
  io_test
  SOURCES views_test.cpp $<TARGET_OBJECTS:voxfuse_io_test_objects>
  LIBRARIES voxfuse_commands
  LABELS io
  TAGS files demo outside)

add_test(NAME io_test.process COMMAND sh process_test.sh $<TARGET_FILE:voxfuse_cli> ${fixtures})
set_tests_properties(io_test.process PROPERTIES LABELS io)

find_package(Python3 3.10 QUIET COMPONENTS Interpreter)
if(Python3_FOUND)
  file(GLOB perf_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
       ${PROJECT_SOURCE_DIR}/perf/*.py)
  foreach(file IN LISTS perf_files ITEMS perf/cases/layers.json)
    configure_file(${PROJECT_SOURCE_DIR}/${file} ${file} COPYONLY)
  endforeach()
  add_test(NAME io_test.perf
           COMMAND sh perf_test.sh ${Python3_EXECUTABLE} $<TARGET_FILE:voxfuse_cli> perf)
  set_tests_properties(io_test.perf PROPERTIES LABELS io)
endif()
