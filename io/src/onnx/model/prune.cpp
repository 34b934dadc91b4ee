#include <algorithm>
#include <set>

#include "onnx/model/check.hpp"
#include "onnx/model/operator.hpp"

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

/// The first input of the node that made a value, if that node is an `op`. Otherwise empty.
std::string source_of(const Producers& producers, const std::string& name, const std::string& op) {
  const Node* node = made_by(producers, name, op);
  return node == nullptr || node->inputs.empty() ? "" : node->inputs.front();
}

/// For `y[mask] = number`, PyTorch lists the mask's points and repeats the number for each, in
/// tensors whose shapes depend on the data.
void find_masked_scatter(Node& node, const Body& body, const Producers& producers) {
  if (node.op != "ScatterND" || node.inputs.size() != 3) return;
  const auto before = [&](const std::string& name, const char* last, const char* first) {
    return source_of(producers, source_of(producers, name, last), first);
  };
  const std::string mask = before(node.inputs[1], "Transpose", "NonZero");
  const std::string number = before(node.inputs[2], "Reshape", "Expand");
  if (mask.empty() || number.empty()) return;
  const auto& turn = producers.at(node.inputs[1])->attributes;
  const auto* order = turn.contains("perm") ? std::get_if<Constant>(&turn.at("perm")) : nullptr;
  if (order != nullptr && (order->size() != 2 || order->whole(0) != 1)) return;
  if (const auto given = body.initializers.find(number); given != body.initializers.end()) {
    const auto* values = std::get_if<Constant>(&given->second);
    if (values == nullptr || values->size() != 1) return;
  }
  node.op = masked_scatter;
  node.inputs = {mask, number, node.inputs[0]};
}

void undo_detours(Body& body) {
  Producers producers;
  for (Node& node : body.nodes) {
    if (is_guarded_softplus(node, body, producers)) {
      node.op = "Identity";
      node.inputs = Names{node.inputs[2]};
    }
    find_masked_scatter(node, body, producers);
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
  undo_detours(body);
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
