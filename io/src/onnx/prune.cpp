#include <algorithm>
#include <set>

#include "onnx/check.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Producers = std::map<std::string, const Node*>;

const Node* made_by(const Producers& producers, const std::string& name, const std::string& op) {
  const auto found = producers.find(name);
  return found != producers.end() && found->second->op == op ? found->second : nullptr;
}

/// PyTorch writes Where(x > 20, x, Softplus(x)), to keep an exponential from overflowing.
/// Ours does not overflow, and from 20 on the two sides are equal in float32.
bool is_guarded_softplus(const Node& node, const Body& body, const Producers& producers) {
  if (node.op != "Where" || node.inputs.size() != 3) return false;
  const std::string& x = node.inputs[1];
  const Node* test = made_by(producers, node.inputs[0], "Greater");
  const Node* softplus = made_by(producers, node.inputs[2], "Softplus");
  if (test == nullptr || softplus == nullptr || softplus->inputs != Names{x} ||
      test->inputs.size() != 2 || test->inputs[0] != x) {
    return false;
  }
  const auto limit = body.initializers.find(test->inputs[1]);
  if (limit == body.initializers.end()) return false;
  const auto* threshold = std::get_if<Constant>(&limit->second);
  return threshold != nullptr && threshold->shape().empty() && threshold->real(0) >= 20;
}

void drop_guards(Body& body) {
  Producers producers;
  for (Node& node : body.nodes) {
    if (is_guarded_softplus(node, body, producers)) {
      node.op = "Identity";
      node.inputs = Names{node.inputs[2]};
    }
    for (const std::string& output : node.outputs) producers[output] = &node;
  }
}

void add_uses(const Node& node, std::set<std::string>& used) {
  used.insert(node.inputs.begin(), node.inputs.end());
  for (const auto& attribute : node.attributes) {
    if (const auto* branch = std::get_if<std::shared_ptr<const Body>>(&attribute.second)) {
      used.insert((*branch)->outputs.begin(), (*branch)->outputs.end());
      for (const Node& inner : (*branch)->nodes) add_uses(inner, used);
    }
  }
}

}  // namespace

void prune(Body& body) {
  drop_guards(body);
  std::set<std::string> used(body.outputs.begin(), body.outputs.end());
  std::vector<Node> kept;
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    bool needed = false;
    for (std::string& output : node->outputs) {
      if (!used.contains(output)) output.clear();
      needed = needed || !output.empty();
    }
    if (!needed) continue;
    add_uses(*node, used);
    kept.push_back(std::move(*node));
  }
  std::reverse(kept.begin(), kept.end());
  body.nodes = std::move(kept);
}

}  // namespace voxfuse::io::detail::onnx
