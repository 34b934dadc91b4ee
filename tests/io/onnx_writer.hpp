// Small ONNX models, written by the tests.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <string>
#include <vector>

#include "harness.hpp"

namespace voxfuse::test {

namespace proto = ::ONNX_NAMESPACE;

/// Starts with the input "x" of shape (N, 1, D, 2, 2), the output "y" and no node.
class OnnxWriter {
 public:
  explicit OnnxWriter(std::int64_t opset = 17, int type_of_x = proto::TensorProto::FLOAT) {
    model_.add_opset_import()->set_version(opset);
    input("x", type_of_x);
    graph().add_output()->set_name("y");
  }

  proto::GraphProto& graph() { return *model_.mutable_graph(); }

  void input(const std::string& name, int element_type = proto::TensorProto::FLOAT) {
    auto& port = *graph().add_input();
    port.set_name(name);
    auto& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(element_type);
    auto& shape = *type.mutable_shape();
    shape.add_dim()->set_dim_param("N");
    shape.add_dim()->set_dim_value(1);
    shape.add_dim()->set_dim_param("D");
    shape.add_dim()->set_dim_value(2);
    shape.add_dim()->set_dim_value(2);
  }

  /// The node has its output's name.
  proto::NodeProto& node(const std::string& op, const Strings& inputs, const std::string& output) {
    auto& node = *graph().add_node();
    node.set_op_type(op);
    for (const std::string& name : inputs) node.add_input(name);
    node.add_output(output);
    return node;
  }

  proto::TensorProto& floats(const std::string& name, const Shape& shape,
                             const std::vector<float>& values) {
    auto& tensor = *graph().add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(proto::TensorProto::FLOAT);
    for (const std::int64_t extent : shape) tensor.add_dims(extent);
    for (const float value : values) tensor.add_float_data(value);
    return tensor;
  }

  void integers(const std::string& name, const std::vector<std::int64_t>& values) {
    auto& tensor = floats(name, {static_cast<std::int64_t>(values.size())}, {});
    tensor.set_data_type(proto::TensorProto::INT64);
    for (const std::int64_t value : values) tensor.add_int64_data(value);
  }

  /// One number, of a type that has its values in the field for int32.
  void integer(const std::string& name, int type, std::int32_t value) {
    auto& tensor = floats(name, {}, {});
    tensor.set_data_type(type);
    tensor.add_int32_data(value);
  }

  void cast(const std::string& input, const std::string& output, int type) {
    auto& to = *node("Cast", {input}, output).add_attribute();
    to.set_name("to");
    to.set_type(proto::AttributeProto::INT);
    to.set_i(type);
  }

  /// One float, in another file.
  void external(const std::string& name, const std::map<std::string, std::string>& entries) {
    auto& tensor = floats(name, {1}, {});
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    for (const auto& [key, value] : entries) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }

  /// Applies each of `ops` in turn. It is in ONNX's own domain, as they are.
  proto::FunctionProto& function(const std::string& name, const Strings& ops) {
    auto& function = *model_.add_functions();
    function.set_name(name);
    function.add_input("a");
    std::string value = "a";
    for (const std::string& op : ops) {
      auto& node = *function.add_node();
      node.set_op_type(op);
      node.add_input(value);
      node.add_output(value += '+');
    }
    function.add_output(value);
    return function;
  }

  /// Returns the file's name.
  std::string write(const std::string& file) const {
    write_bytes(file, model_.SerializeAsString());
    return file;
  }

 private:
  proto::ModelProto model_;
};

inline void set_text(proto::NodeProto& node, const std::string& name, const std::string& text) {
  auto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(proto::AttributeProto::STRING);
  attribute.set_s(text);
}

inline void set_integers(proto::NodeProto& node, const std::string& name,
                         const std::vector<std::int64_t>& values) {
  auto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(proto::AttributeProto::INTS);
  for (const std::int64_t value : values) attribute.add_ints(value);
}

}  // namespace voxfuse::test
