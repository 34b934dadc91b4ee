# Defines voxfuse::onnx_messages, if ONNX and protobuf are found: ONNX's message classes, which are
# all of it that voxfuse uses. The installed package includes this file too.

if(TARGET voxfuse::onnx_messages)
  return()
endif()

# Only protobuf's own package knows the libraries that its newer releases need. Debian has none.
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf QUIET CONFIG)
endif()
if(NOT TARGET protobuf::libprotobuf)
  find_package(Protobuf QUIET MODULE)
endif()
if(TARGET protobuf::libprotobuf)
  find_package(ONNX 1.12 QUIET CONFIG)
endif()

foreach(_voxfuse_target ONNX::onnx_proto onnx_proto)
  if(TARGET ${_voxfuse_target})
    add_library(voxfuse::onnx_messages INTERFACE IMPORTED)
    target_link_libraries(voxfuse::onnx_messages INTERFACE ${_voxfuse_target} protobuf::libprotobuf)
    # The target of ONNX 1.19 and 1.20 does not name its headers. Take those of the same prefix.
    find_path(_voxfuse_onnx_headers onnx/onnx_pb.h PATHS "${ONNX_DIR}/../../.."
              "${ONNX_DIR}/../../../.." PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
    if(_voxfuse_onnx_headers)
      target_include_directories(voxfuse::onnx_messages INTERFACE "${_voxfuse_onnx_headers}")
    endif()
    break()
  endif()
endforeach()
