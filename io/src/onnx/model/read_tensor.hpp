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

}  // namespace voxfuse::io::detail::onnx
