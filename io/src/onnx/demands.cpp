#include "onnx/demands.hpp"

#include <algorithm>

#include "onnx/integers.hpp"
#include "onnx/model/operator.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

using Demands = std::map<std::string, Demand>;

void add_demand(Demands& demands, const std::string& name, const Demand& more) {
  Demand& demand = demands.try_emplace(name, more).first->second;
  ++demand.reads;
  demand.known = demand.known || more.known;
  demand.exactness = std::max(demand.exactness, more.exactness);
}

/// What a node needs of its data, if that is needed of its results.
Exactness exactness_before(const Node& node, Exactness after) {
  if (node.op == "CastLike") return Exactness::always;
  if (node.op == "Cast" && node.attributes.contains("to")) {
    const auto* to = std::get_if<Constant>(&node.attributes.at("to"));
    const auto kind = to != nullptr && to->size() == 1 ? kind_of(to->whole(0)) : std::nullopt;
    if (kind == Kind::boolean) return Exactness::if_integer;
    return kind && is_real(*kind) && after != Exactness::always ? Exactness::none
                                                                : Exactness::always;
  }
  const OnIntegers action = action_on_integers(node.op);
  if (action == OnIntegers::selects) return after;
  return action == OnIntegers::computes ? std::max(after, Exactness::if_integer)
                                        : Exactness::if_integer;
}

/// `of_outputs.last_reader` is the If that the body is a branch of, or null.
void add_demands(Demands& demands, const Body& body, const Demand& of_outputs) {
  for (const std::string& name : body.outputs) add_demand(demands, name, of_outputs);
  for (auto node = body.nodes.rbegin(); node != body.nodes.rend(); ++node) {
    Demand after{.last_reader = of_outputs.last_reader ? of_outputs.last_reader : &*node};
    for (const std::string& name : node->outputs) {
      if (!demands.contains(name)) continue;
      after.known = after.known || demands.at(name).known;
      after.exactness = std::max(after.exactness, demands.at(name).exactness);
    }
    for (const auto& attribute : node->attributes) {
      if (const auto* branch = std::get_if<std::shared_ptr<const Body>>(&attribute.second)) {
        add_demands(demands, **branch, after);
      }
    }
    const Exactness exactness = exactness_before(*node, after.exactness);
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      const char role = find_operator(node->op)->role_of(i);
      if (node->inputs[i].empty()) continue;
      const Exactness own = role == 'i' ? Exactness::if_integer : exactness;
      add_demand(demands, node->inputs[i],
                 {role == 'c' || (role != 's' && after.known), role == 's' ? Exactness::none : own,
                  after.last_reader});
    }
  }
}

}  // namespace

Demands demands_in(const Model& model) {
  Demands demands;
  add_demands(demands, model.body, {.exactness = Exactness::if_integer});
  return demands;
}

Names exact_inputs(const Model& model) {
  Demands demands = demands_in(model);
  Names names;
  for (const Port& port : model.inputs) {
    const bool matters = demands[port.name].exactness != Exactness::none;
    if (port.kind == Kind::boolean || (port.kind && !is_real(*port.kind) && matters)) {
      names.push_back(port.name);
    }
  }
  return names;
}

}  // namespace voxfuse::io::detail::onnx
