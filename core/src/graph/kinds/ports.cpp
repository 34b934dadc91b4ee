// A graph's inputs, constants and outputs.
#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

void check_new_name(const char* argument, const std::string& name,
                    const std::vector<Graph::Port>& ports) {
  if (name.empty()) throw Error(argument, "has no name");
  if (std::ranges::count(ports, name, &Graph::Port::name) > 0) {
    throw Error(argument, text('"', name, "\" is declared twice"));
  }
}

}  // namespace

bool is_wide_port(const Node& node) {
  return node.is<InputPort>() ? node.get<InputPort>().is_wide
                              : node.is<OutputPort>() && node.get<OutputPort>().is_wide;
}

const NodeKind InputPort::node_kind{.name = "input"};
const NodeKind constant_kind{.name = "constant", .backward = [](Reverse& back) {
                               back.give(back.node().get<Tensor>(), back.gradient());
                             }};
const NodeKind OutputPort::node_kind{
    .name = "output", .crop = [](NodeCrop& crop, const Node&, bool) { crop.needs[0] = crop.box; }};

}  // namespace detail

Graph::Value Graph::input(std::string name, const TensorSpec& spec) {
  detail::check_new_name("input", name, inputs());
  detail::check_spec("input", spec);
  const int index = add_node(nodes_, detail::InputPort{{name, spec}}, {}, spec.shape);
  nodes_[index].name = std::move(name);
  return value_at(index);
}

Graph::Value Graph::constant(Tensor values) {
  if (!values) throw Error("constant", "holds no tensor");
  const Shape shape = values.shape();
  return value_at(add_node(nodes_, std::move(values), {}, shape));
}

Tensor Graph::weight(const std::string& name, Tensor values) {
  detail::check_new_name("weight", name, weights_);
  if (!values) throw Error("weight", "holds no tensor");
  weights_.push_back({name, row_major(values.type(), values.shape())});
  return detail::TensorAccess::named(std::move(values), name);
}

std::vector<Graph::Port> Graph::weights() const {
  return detail::GraphAccess::remake(*this) ? remade_weights_ : weights_;
}

void Graph::set_remake(std::vector<Port> weights, Remake remake) {
  remade_weights_ = std::move(weights);
  remake_ = std::move(remake);
  remade_nodes_ = nodes_.size();
}

void Graph::output(std::string name, const Value& value) {
  int source = index_of("output", value);
  detail::check_new_name("output", name, outputs());
  const Port port{name, row_major(ElementType::float32, value.shape()),
                  origin_of(nodes_, source).kind().gives_indices};
  if (value.shape().elements() == 0) {  // so no node before it is needed
    source = add_node(nodes_, detail::TensorAccess::seen_as({}, port.spec), {}, value.shape());
  }
  const int index = add_node(nodes_, detail::OutputPort{port}, {source}, value.shape());
  nodes_[index].name = std::move(name);
}

std::vector<Graph::Port> Graph::inputs() const {
  std::vector<Port> ports;
  for (const detail::Node& node : nodes_) {
    if (const auto* input = node.as<detail::InputPort>()) ports.push_back(input->port);
  }
  return ports;
}

std::vector<Graph::Port> Graph::outputs() const {
  const std::vector<Port> given = inputs();
  const ElementType type = given.empty() ? ElementType::float32 : given.front().spec.type;
  std::vector<Port> ports;
  for (const detail::Node& node : nodes_) {
    if (const auto* output = node.as<detail::OutputPort>())
      ports.emplace_back(output->port).spec.type =
          output->is_wide ? detail::arithmetic_for(type) : type;
  }
  return ports;
}

}  // namespace voxfuse
