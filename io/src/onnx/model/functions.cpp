#include "onnx/model/messages.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace voxfuse::io::detail::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<proto::NodeProto>;

/// Functions that each call the next twice would turn a small file into more than fits in memory.
class Allowance {
 public:
  explicit Allowance(std::size_t file_bytes) : bytes_((1 << 22) + 32 * file_bytes) {}

  void spend(std::size_t bytes) {
    if (bytes > bytes_) refuse("its functions grow out of all proportion to the file");
    bytes_ -= bytes;
  }

 private:
  std::size_t bytes_;
};

/// One call, whose arguments take the place of the function's parameters.
class Instance {
 public:
  /// `suffix` sets the function's inner names apart from all others.
  Instance(const proto::NodeProto& call, const proto::FunctionProto& function, std::string suffix,
           Allowance& allowance)
      : call_(call), function_(function), suffix_(std::move(suffix)), allowance_(allowance) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      refuse("node " + in_quotes(call.name()) + " has more inputs or outputs than the function " +
             in_quotes(function.name()));
    }
    for (int i = 0; i < function.input_size(); ++i) {
      arguments_[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    }
  }

  /// Nothing if an attribute needs its default.
  std::optional<Nodes> nodes() {
    allowance_.spend(function_.ByteSizeLong());
    Nodes nodes = function_.node();
    for (proto::NodeProto& node : nodes) bind(node);
    for (int i = 0; i < call_.output_size(); ++i) {
      proto::NodeProto& result = *nodes.Add();  // an output may be an input, or be listed twice
      result.set_op_type("Identity");
      result.add_input(function_.output(i));
      bind(result);
      result.add_output(call_.output(i));
    }
    return needs_default_ ? std::nullopt : std::optional(std::move(nodes));
  }

 private:
  void rename(std::string& name) const {
    const auto argument = arguments_.find(name);
    if (argument != arguments_.end()) {
      name = argument->second;
    } else if (!name.empty()) {
      name += suffix_;
    }
    allowance_.spend(name.size());
  }

  void bind(proto::GraphProto& branch) {
    for (auto& tensor : *branch.mutable_initializer()) rename(*tensor.mutable_name());
    for (auto& output : *branch.mutable_output()) rename(*output.mutable_name());
    for (auto& node : *branch.mutable_node()) bind(node);
  }

  void bind(proto::NodeProto& node) {
    node.set_name((call_.name().empty() ? call_.op_type() : call_.name()) + '/' + node.op_type());
    allowance_.spend(node.name().size());
    for (std::string& name : *node.mutable_input()) rename(name);
    for (std::string& name : *node.mutable_output()) rename(name);
    for (proto::AttributeProto& attribute : std::exchange(*node.mutable_attribute(), {})) {
      const std::string& wanted = attribute.ref_attr_name();
      if (wanted.empty()) {
        if (attribute.has_g()) bind(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
        continue;
      }
      const auto given = std::find_if(call_.attribute().begin(), call_.attribute().end(),
                                      [&](const auto& other) { return other.name() == wanted; });
      if (given != call_.attribute().end()) {
        allowance_.spend(given->ByteSizeLong());
        (*node.add_attribute() = *given).set_name(attribute.name());
      } else if (std::count(function_.attribute().begin(), function_.attribute().end(), wanted) ==
                 0) {
        needs_default_ = true;
      }
    }
  }

  const proto::NodeProto& call_;
  const proto::FunctionProto& function_;
  std::string suffix_;
  Allowance& allowance_;
  std::map<std::string, std::string> arguments_;
  bool needs_default_ = false;
};

class Inliner {
 public:
  explicit Inliner(const proto::ModelProto& model) : allowance_(model.ByteSizeLong()) {
    for (const proto::FunctionProto& function : model.functions()) {
      functions_.emplace(std::pair(function.domain(), function.name()), &function);
    }
  }

  Nodes expanded(Nodes nodes, int depth = 0) {
    constexpr int deepest = 100;
    if (depth > deepest) refuse("its functions call themselves, or are nested too deeply");
    Nodes result;
    for (proto::NodeProto& node : nodes) {
      if (std::optional<Nodes> body = body_for(node)) {
        for (auto& inner : expanded(std::move(*body), depth + 1)) *result.Add() = std::move(inner);
        continue;
      }
      for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
        if (!attribute.has_g()) continue;
        Nodes& branch = *attribute.mutable_g()->mutable_node();
        branch = expanded(std::exchange(branch, {}), depth + 1);
      }
      *result.Add() = std::move(node);
    }
    return result;
  }

 private:
  std::optional<Nodes> body_for(const proto::NodeProto& call) {
    const std::pair name(call.domain(), call.op_type());
    if (functions_.count(name) != 1) return std::nullopt;
    const std::string suffix = " in call " + std::to_string(++calls_);
    return Instance(call, *functions_.find(name)->second, suffix, allowance_).nodes();
  }

  std::multimap<std::pair<std::string, std::string>, const proto::FunctionProto*> functions_;
  Allowance allowance_;
  std::size_t calls_ = 0;
};

}  // namespace

void inline_functions(proto::ModelProto& model) {
  if (model.functions().empty()) return;
  Inliner inliner(model);
  Nodes& nodes = *model.mutable_graph()->mutable_node();
  nodes = inliner.expanded(std::exchange(nodes, {}));
}

}  // namespace voxfuse::io::detail::onnx
