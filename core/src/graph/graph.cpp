// A graph's values and ports.
#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

template <class Kind>
std::vector<Graph::Port> ports_in(const Nodes& nodes) {
  std::vector<Graph::Port> ports;
  for (const Node& node : nodes) {
    if (const auto* kind = node.as<Kind>()) ports.push_back(kind->port);
  }
  return ports;
}

void check_new_name(const char* argument, const std::string& name,
                    const std::vector<Graph::Port>& ports) {
  if (name.empty()) throw Error(argument, "has no name");
  if (std::ranges::count(ports, name, &Graph::Port::name) > 0) {
    throw Error(argument, text('"', name, "\" is declared twice"));
  }
}

bool comes_from_argmax(const Nodes& nodes, int index) {
  while (nodes[index].is<Reshape>() || nodes[index].is<Permutation>() ||
         nodes[index].is<Stepping>()) {
    index = nodes[index].sources[0];
  }
  return nodes[index].is<Argmax>();
}

}  // namespace

int add_node(Nodes& nodes, Node::Work work, std::vector<int> sources, const Shape& shape) {
  static std::atomic<std::uint64_t> serial;
  check_shape("value", ElementType::float64, shape);
  const auto is_empty = [&](int source) { return nodes[source].shape.elements() == 0; };
  if (!sources.empty() && std::ranges::any_of(sources, is_empty) != (shape.elements() == 0)) {
    throw Error("value", text("would have shape ", shape,
                              "; it must be empty if what it is made from is, and only then"));
  }
  const auto index = static_cast<int>(nodes.size());
  nodes.push_back({.work = std::move(work),
                   .sources = std::move(sources),
                   .shape = shape,
                   .key = text(index, '#', serial++),
                   .first_of_call = index});
  return index;
}

int find_node(const Nodes& nodes, const std::string& key) {
  std::size_t index = nodes.size();
  std::from_chars(key.data(), key.data() + key.size(), index);
  return index < nodes.size() && nodes[index].key == key ? static_cast<int>(index) : -1;
}

std::string name_of(const Nodes& nodes, int index) {
  // In the order of Node::Work.
  constexpr std::array kinds{"input",  "output",   "constant", "convolve", "step",    "resize",
                             "pad",    "gather",   "concat",   "slice",    "reshape", "transpose",
                             "argmax", "resample", "summary",  "merge"};
  static_assert(kinds.size() == std::variant_size_v<Node::Work>);
  const Node& node = nodes[index];
  if (!node.name.empty()) return node.name;
  const auto* step = node.as<Step>();
  return text(step ? name_of(*step) : kinds[node.work.index()], '_', index);
}

void check_rank(const char* argument, const Shape& shape, std::size_t least, std::size_t most) {
  if (shape.size() < least || shape.size() > most) {
    throw Error(argument,
                text("has shape ", shape, "; it must have ", least, " to ", most, " axes"));
  }
}

}  // namespace detail

using detail::text;

Graph::Graph() = default;
Graph::Graph(const Graph& other) = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(const Graph& other) = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

Graph::Value::operator Operand() const {
  return Input{key_, row_major(ElementType::float32, shape_)};
}

int Graph::index_of(const char* argument, const Value& value) const {
  const int index = detail::find_node(nodes_, value.key_);
  if (index < 0) throw Error(argument, "is no value of this graph");
  return index;
}

Graph::Value Graph::value_at(int index) const {
  Value value;
  value.key_ = nodes_[index].key;
  value.shape_ = nodes_[index].shape;
  return value;
}

Graph::Value Graph::input(std::string name, const TensorSpec& spec) {
  const std::vector<Port> others = inputs();
  detail::check_new_name("input", name, others);
  detail::check_spec("input", spec);
  if (!others.empty() && others.front().spec.type != spec.type) {
    throw Error("input",
                text('"', name, "\" holds ", to_string(spec.type), "; it must hold ",
                     to_string(others.front().spec.type), " like \"", others.front().name, '"'));
  }
  const int index = add_node(nodes_, detail::InputPort{{name, spec}}, {}, spec.shape);
  nodes_[index].name = std::move(name);
  return value_at(index);
}

Graph::Value Graph::constant(Tensor values) {
  if (!values) throw Error("constant", "holds no tensor");
  const Shape shape = values.shape();
  return value_at(add_node(nodes_, std::move(values), {}, shape));
}

void Graph::output(std::string name, const Value& value) {
  int source = index_of("output", value);
  detail::check_new_name("output", name, outputs());
  const Port port{name, row_major(ElementType::float32, value.shape()),
                  detail::comes_from_argmax(nodes_, source)};
  if (value.shape().elements() == 0) {  // so no node before it is needed
    source = add_node(nodes_, detail::TensorAccess::seen_as({}, port.spec), {}, value.shape());
  }
  const int index = add_node(nodes_, detail::OutputPort{port}, {source}, value.shape());
  nodes_[index].name = std::move(name);
}

void Graph::set_name(const Value& value, std::string name) {
  const int last = index_of("value", value);
  for (int index = nodes_[last].first_of_call; index < last; ++index) nodes_[index].name = name;
  nodes_[last].name = std::move(name);
}

void Graph::keep_exact(const Value& value, double largest) {
  double& so_far = nodes_[index_of("value", value)].largest_exact;
  so_far = std::max(so_far, largest);
}

std::vector<Graph::Port> Graph::inputs() const {
  return detail::ports_in<detail::InputPort>(nodes_);
}

std::vector<Graph::Port> Graph::outputs() const {
  std::vector<Port> ports = detail::ports_in<detail::OutputPort>(nodes_);
  const std::vector<Port> given = inputs();
  for (Port& port : ports) {
    if (!given.empty()) port.spec.type = given.front().spec.type;
  }
  return ports;
}

}  // namespace voxfuse
