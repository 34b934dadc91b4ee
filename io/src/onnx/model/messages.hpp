// What takes protobuf's messages.
#pragma once

#include <onnx/onnx_pb.h>

#include <variant>

#include "onnx/model/external_data.hpp"
#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

namespace proto = ::ONNX_NAMESPACE;

/// Allocates only for values that the files hold, whatever the tensor's shape claims.
[[nodiscard]] std::variant<Unreadable, Constant> read_tensor(const proto::TensorProto& tensor,
                                                             ExternalData& external);

/// Inlines the operators that a file defines itself. Overloads and the defaults of attributes are
/// newer than the oldest ONNX library that this builds with, so a call that needs either is left
/// alone.
void inline_functions(proto::ModelProto& model);

}  // namespace voxfuse::io::detail::onnx
