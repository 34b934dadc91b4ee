// A graph's values. The members that add nodes are in graph/kinds.
#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "graph/node.hpp"

namespace voxfuse {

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

void Graph::set_name(const Value& value, std::string name) {
  const int last = index_of("value", value);
  for (int index = nodes_[last].first_of_call; index < last; ++index) nodes_[index].name = name;
  nodes_[last].name = std::move(name);
}

void Graph::keep_exact(const Value& value, double largest) {
  double& so_far = nodes_[index_of("value", value)].largest_exact;
  so_far = std::max(so_far, largest);
}

}  // namespace voxfuse
