// In place of the two files that need the ONNX and protobuf libraries.
#include <voxfuse/error.hpp>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

Model read_model(const Path& file) {
  throw Error(file.string(),
              "this voxfuse was built without ONNX; install ONNX and protobuf, and configure with "
              "-DVOXFUSE_ENABLE_ONNX=ON");
}

Model parse_model(std::span<const std::byte> /*bytes*/) { return read_model("model"); }

}  // namespace voxfuse::io::detail::onnx
