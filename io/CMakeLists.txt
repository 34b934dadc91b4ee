# Sources that do not include Kokkos are compiled apart from it, by the host compiler:
# nvcc needs many times as long for the JSON and command-line headers.
function(voxfuse_add_host_objects target)
  add_library(${target} OBJECT ${ARGN})
  voxfuse_configure_target(${target})
  voxfuse_compile_in_units(${target} 12)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/io/src
                                               ${PROJECT_SOURCE_DIR}/io/include
                                               ${PROJECT_SOURCE_DIR}/core/include)
  target_link_libraries(${target} PRIVATE HDF5::HDF5 nlohmann_json::nlohmann_json)
  voxfuse_compile_for_host(${target})
endfunction()

voxfuse_add_host_objects(
  voxfuse_io_formats
  src/boxes/box_input.cpp
  src/boxes/box_output.cpp
  src/boxes/encoding.cpp
  src/cases/case_file.cpp
  src/cases/case_graph.cpp
  src/cases/case_list.cpp
  src/cases/case_spec.cpp
  src/cases/fields.cpp
  src/cases/json_text.cpp
  src/cases/make_case.cpp
  src/common/memory.cpp
  src/common/owner_mark.cpp
  src/common/paths.cpp
  src/common/pending_file.cpp
  src/common/pieces.cpp
  src/common/spelling.cpp
  src/common/text.cpp
  src/hdf5/attributes.cpp
  src/hdf5/dataset.cpp
  src/hdf5/handle.cpp
  src/hdf5/input_file.cpp
  src/hdf5/layout.cpp
  src/hdf5/output_file.cpp
  src/hdf5/packing.cpp
  src/hdf5/reading.cpp
  src/hdf5/sources.cpp)

add_library(voxfuse_io src/stream.cpp src/views.cpp $<TARGET_OBJECTS:voxfuse_io_formats>)
add_library(voxfuse::io ALIAS voxfuse_io)
voxfuse_configure_target(voxfuse_io)
voxfuse_compile_in_units(voxfuse_io 12)
target_include_directories(
  voxfuse_io
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE src)
target_link_libraries(
  voxfuse_io
  PUBLIC voxfuse::voxfuse
  PRIVATE $<BUILD_INTERFACE:HDF5::HDF5> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>
          ${CMAKE_DL_LIBS})

add_subdirectory(src/onnx)

voxfuse_add_host_objects(
  voxfuse_command_objects
  cli/bench/bench.cpp
  cli/bench/bench_model.cpp
  cli/bench/roofline.cpp
  cli/files.cpp
  cli/inspect/inspect.cpp
  cli/inspect/inspect_model.cpp
  cli/integer_inputs.cpp
  cli/measure.cpp
  cli/models.cpp
  cli/program.cpp
  cli/ranks.cpp
  cli/run/case_job.cpp
  cli/run/comparison.cpp
  cli/run/demo.cpp
  cli/run/input_axes.cpp
  cli/run/model_inputs.cpp
  cli/run/model_job.cpp
  cli/run/output_name.cpp
  cli/run/progress.cpp
  cli/run/run.cpp
  cli/run/series.cpp
  cli/run/shared_output.cpp
  cli/run/task.cpp
  cli/scans/destination.cpp
  cli/scans/hdf5_frame.cpp
  cli/scans/preview.cpp
  cli/scans/rearranged.cpp
  cli/scans/scan.cpp
  cli/sizes.cpp
  cli/storage.cpp)
target_include_directories(voxfuse_command_objects PRIVATE cli)
target_link_libraries(voxfuse_command_objects PRIVATE CLI11::CLI11)

# The program without main(), so that tests can run it many times in one process.
add_library(
  voxfuse_commands STATIC
  cli/bench/limits.cpp
  cli/compare.cpp
  cli/computation.cpp
  cli/device.cpp
  cli/draw.cpp
  cli/run/streamed.cpp
  cli/run/windows.cpp
  $<TARGET_OBJECTS:voxfuse_command_objects>)
voxfuse_configure_target(voxfuse_commands)
voxfuse_compile_in_units(voxfuse_commands 12)
target_include_directories(voxfuse_commands PUBLIC cli src)
target_link_libraries(voxfuse_commands PUBLIC voxfuse::io HDF5::HDF5 nlohmann_json::nlohmann_json)

# voxfuse_add_format(name library stand_in source ...)
#
# For a format whose library is optional. Its sources stay out of the larger units, as C headers are
# full of macros.
function(voxfuse_add_format name library stand_in)
  if(NOT TARGET ${library})
    target_sources(voxfuse_command_objects PRIVATE ${stand_in})
    return()
  endif()
  voxfuse_add_host_objects(voxfuse_${name} ${ARGN})
  # Never built. It gives clang-tidy the flags of the file that this build leaves out.
  voxfuse_add_host_objects(voxfuse_without_${name} ${stand_in})
  set_target_properties(voxfuse_without_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  target_include_directories(voxfuse_without_${name} PRIVATE cli)
  target_include_directories(voxfuse_${name} PRIVATE cli)
  target_link_libraries(voxfuse_${name} PRIVATE ${library})
  target_link_libraries(voxfuse_commands PRIVATE voxfuse_${name} ${library})
endfunction()

voxfuse_add_format(nifti voxfuse::nifti_library cli/scans/without_nifti.cpp
                   cli/scans/nifti_reader.cpp cli/scans/nifti_writer.cpp)
voxfuse_add_format(png PNG::PNG cli/scans/without_png.cpp cli/scans/png.cpp)

if(VOXFUSE_ENABLE_MPI)
  target_sources(voxfuse_command_objects PRIVATE cli/mpi/collective_file.cpp cli/mpi/world.cpp)
  target_sources(voxfuse_commands PRIVATE cli/mpi/networks.cpp)
  target_link_libraries(voxfuse_commands PUBLIC voxfuse::mpi)
  # Never built. It gives clang-tidy the flags of the file that this build leaves out.
  add_library(voxfuse_without_mpi OBJECT EXCLUDE_FROM_ALL cli/mpi/without_mpi.cpp)
  voxfuse_configure_target(voxfuse_without_mpi)
  target_link_libraries(voxfuse_without_mpi PRIVATE voxfuse_commands)
else()
  target_sources(voxfuse_commands PRIVATE cli/mpi/without_mpi.cpp)
endif()

add_executable(voxfuse_cli cli/main.cpp)
voxfuse_configure_target(voxfuse_cli)
set_target_properties(voxfuse_cli PROPERTIES OUTPUT_NAME voxfuse)
target_link_libraries(voxfuse_cli PRIVATE voxfuse_commands)
