# The ONNX reader, as more sources of voxfuse_io.

voxfuse_add_host_objects(
  voxfuse_onnx_model
  demands.cpp
  model/allowance.cpp
  model/check.cpp
  model/constant.cpp
  model/external_data.cpp
  model/kind.cpp
  model/operator.cpp
  model/ports.cpp
  model/prune.cpp
  model/shapes.cpp)

if(NOT voxfuse_has_onnx)
  target_sources(voxfuse_onnx_model PRIVATE model/without_onnx.cpp)
else()
  # Never built here; it gives the linters and editors the flags for this source.
  voxfuse_add_host_objects(voxfuse_without_onnx model/without_onnx.cpp)
  set_target_properties(voxfuse_without_onnx PROPERTIES EXCLUDE_FROM_ALL ON)
  target_sources(voxfuse_onnx_model PRIVATE model/functions.cpp model/read_model.cpp model/read_tensor.cpp)
  target_link_libraries(voxfuse_onnx_model PRIVATE voxfuse::onnx_messages)
  target_link_libraries(voxfuse_io PRIVATE $<BUILD_INTERFACE:voxfuse::onnx_messages>)
endif()

add_library(
  voxfuse_onnx_graph OBJECT
  algebra.cpp
  assignment.cpp
  builder.cpp
  call.cpp
  choices.cpp
  einsum.cpp
  evaluate.cpp
  input_axes.cpp
  integers.cpp
  matrices.cpp
  movement.cpp
  onnx_model.cpp
  operators/activations.cpp
  operators/arithmetic.cpp
  operators/attention.cpp
  operators/constants.cpp
  operators/formulas.cpp
  operators/indexing.cpp
  operators/listings.cpp
  operators/logic.cpp
  operators/norms.cpp
  operators/products.cpp
  operators/reductions.cpp
  operators/sampling.cpp
  operators/shapes.cpp
  operators/windows.cpp
  pooling.cpp
  spellings.cpp
  statistics.cpp
  translate.cpp
  wrapping.cpp)
voxfuse_configure_target(voxfuse_onnx_graph)
voxfuse_compile_in_units(voxfuse_onnx_graph 30)
target_include_directories(voxfuse_onnx_graph PRIVATE .. ../../include)
target_link_libraries(voxfuse_onnx_graph PRIVATE voxfuse::voxfuse)

target_sources(voxfuse_io PRIVATE $<TARGET_OBJECTS:voxfuse_onnx_model>
                                  $<TARGET_OBJECTS:voxfuse_onnx_graph>)
