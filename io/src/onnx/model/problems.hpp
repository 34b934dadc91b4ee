// All that is wrong with a model, gathered for one message.
#pragma once

#include <map>
#include <string>

#include "onnx/model/model.hpp"

namespace voxfuse::io::detail::onnx {

class Problems {
 public:
  void add(const std::string& problem) { nodes_of(problem); }
  void add(const Node& node, const std::string& problem) {
    nodes_of(shortened(node.op) + ": " + problem).push_back(in_quotes(node.name));
  }

  [[nodiscard]] bool empty() const { return order_.empty(); }

  /// Throws if there is one. Each is named once, with all the nodes that have it.
  void refuse_any() const {
    if (order_.empty()) return;
    std::string text = order_.size() > 1 ? std::to_string(order_.size()) + " problems: " : "";
    for (const std::string& problem : order_) {
      const Names& nodes = nodes_.at(problem);
      text += (&problem == order_.data() ? "" : "; ") + problem;
      for (const std::string& node : nodes) {
        text += (&node != nodes.data() ? ", " : nodes.size() > 1 ? " [nodes " : " [node ") + node;
      }
      if (!nodes.empty()) text += ']';
    }
    refuse(text);
  }

 private:
  Names& nodes_of(const std::string& problem) {
    if (!nodes_.contains(problem)) order_.push_back(problem);
    return nodes_[problem];
  }

  Names order_;
  std::map<std::string, Names> nodes_;
};

}  // namespace voxfuse::io::detail::onnx
