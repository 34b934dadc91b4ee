# For VOXFUSE_STATIC_ONNX. Debian's ONNX has only a shared library, so its message classes are
# generated again from the schema among its headers, and linked with protobuf's static library.

find_program(VOXFUSE_PROTOC protoc REQUIRED)
find_file(VOXFUSE_ONNX_SCHEMA onnx/onnx.proto REQUIRED)
find_library(VOXFUSE_STATIC_PROTOBUF libprotobuf-lite.a REQUIRED)
cmake_path(GET VOXFUSE_ONNX_SCHEMA PARENT_PATH schema_folder)
cmake_path(GET schema_folder PARENT_PATH schema_root)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx/onnx.pb.cc ${generated}/onnx/onnx.pb.h
  COMMAND ${VOXFUSE_PROTOC} --proto_path=${schema_root} --cpp_out=lite:${generated} onnx/onnx.proto
  DEPENDS ${VOXFUSE_ONNX_SCHEMA})

add_library(voxfuse_onnx_messages STATIC ${generated}/onnx/onnx.pb.cc)
add_library(voxfuse::onnx_messages ALIAS voxfuse_onnx_messages)
voxfuse_compile_for_host(voxfuse_onnx_messages)
target_include_directories(voxfuse_onnx_messages SYSTEM PUBLIC ${generated} ${schema_root})
target_compile_definitions(voxfuse_onnx_messages PUBLIC ONNX_NAMESPACE=onnx)
target_link_libraries(voxfuse_onnx_messages PUBLIC ${VOXFUSE_STATIC_PROTOBUF})
