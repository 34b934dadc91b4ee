#include "graph/node.hpp"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {

int add_node(Nodes& nodes, Operation work, std::vector<int> sources, const Shape& shape) {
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

int add_copy(Nodes& nodes, const Node& node) {
  const int index = add_node(nodes, node.work, node.sources, node.shape);
  nodes[index].largest_exact = node.largest_exact;
  nodes[index].stays_wide = node.stays_wide;
  return index;
}

int find_node(const Nodes& nodes, const std::string& key) {
  std::size_t index = nodes.size();
  std::from_chars(key.data(), key.data() + key.size(), index);
  return index < nodes.size() && nodes[index].key == key ? static_cast<int>(index) : -1;
}

std::string name_of(const Nodes& nodes, int index) {
  const Node& node = nodes[index];
  if (!node.name.empty()) return node.name;
  const auto* step = node.as<Step>();
  return text(step ? name_of(*step) : node.kind().name, '_', index);
}

std::string outline_of(const Node& node) {
  const NodeKind& kind = node.kind();
  return text(kind.name, node.shape, joined(node.sources),
              kind.settings ? kind.settings(node) : "");
}

std::vector<std::vector<int>> readers_in(const Nodes& nodes) {
  std::vector<std::vector<int>> readers(nodes.size());
  for (auto index = static_cast<int>(nodes.size()); index-- > 0;) {
    std::ranges::reverse(readers[index]);
    if (readers[index].empty() && !nodes[index].is<OutputPort>()) continue;
    for (const int source : nodes[index].sources) readers[source].push_back(index);
  }
  return readers;
}

const Node& origin_of(const Nodes& nodes, int index) {
  while (nodes[index].kind().view) index = nodes[index].sources[0];
  return nodes[index];
}

std::int64_t start_of_part(const Nodes& nodes, const Node& concat, std::ptrdiff_t nth) {
  std::int64_t start = 0;
  for (std::ptrdiff_t part = 0; part < nth; ++part)
    start += nodes[concat.sources[part]].shape[concat.get<Concat>().axis];
  return start;
}

TensorSpec inner_spec_of(const Node& node, ElementType type, bool channels_last) {
  return node.kind().layout ? node.kind().layout(node, type)
                            : inner_spec(type, node.shape, channels_last);
}

bool pads_circularly(const Node& node) {
  return node.kind().pads_circularly && node.kind().pads_circularly(node);
}

void keep_wide(Nodes& nodes, int value) {
  for (std::vector waiting{value}; !waiting.empty();) {
    Node& node = nodes[waiting.back()];
    waiting.pop_back();
    if (!std::exchange(node.stays_wide, true) && !node.is<Convolution>())
      waiting.insert(waiting.end(), node.sources.begin(), node.sources.end());
  }
}

Shape broadcast_shape(const char* argument, const Shape& one, const Shape& other) {
  if (one.size() < other.size()) return broadcast_shape(argument, other, one);
  Shape shape = one;
  for (std::size_t axis = 0; axis < other.size(); ++axis) {
    std::int64_t& extent = shape[one.size() - other.size() + axis];
    if (extent != other[axis] && extent != 1 && other[axis] != 1)
      throw Error(argument, text("would have the shapes ", one, " and ", other,
                                 " broadcast, which they cannot"));
    extent = extent == 1 ? other[axis] : extent;
  }
  return shape;
}

int end_call(Nodes& nodes, std::size_t first, int last) {
  if (std::cmp_greater_equal(last, first)) nodes[last].first_of_call = static_cast<int>(first);
  return last;
}

void check_rank(const char* argument, const Shape& shape, std::size_t least, std::size_t most) {
  if (shape.size() < least || shape.size() > most) {
    throw Error(argument,
                text("has shape ", shape, "; it must have ", least, " to ", most, " axes"));
  }
}

void check_one_per_axis(const char* argument, std::size_t count, const Shape& shape) {
  if (count != shape.size()) {
    throw Error(argument, text("has ", count, " values; it needs one for each axis of ", shape));
  }
}

std::size_t position_in(const Shape& shape, int axis, const char* argument) {
  const auto rank = static_cast<int>(shape.size());
  if (axis < -rank || axis >= rank) {
    throw Error(argument,
                text("names axis ", axis, ", which a value of shape ", shape, " does not have"));
  }
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

}  // namespace voxfuse::detail
