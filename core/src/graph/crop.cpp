#include "graph/crop.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "graph/geometry.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// A node of the cropped graph, and the box of the original value that it holds.
struct HeldPart {
  int node;
  Box box;
};

int add_part(Nodes& nodes, const HeldPart& held, Box box) {
  for (std::size_t axis = 0; axis < box.start.size(); ++axis)
    box.start[axis] -= held.box.start[axis];
  return add_box(nodes, held.node, box);
}

NodeCrop crop_node(const Nodes& nodes, const Node& node, const Box& wanted, bool may_wrap) {
  NodeCrop crop{node.kind().crop ? wanted : all_of(node.shape), {}, node.work};
  for (const int source : node.sources) crop.needs.push_back(all_of(nodes[source].shape));
  if (node.kind().crop) node.kind().crop(crop, node, may_wrap);
  return crop;
}

NodeCrop summary_of_box(const Nodes& nodes, const Node& node, const Box& box) {
  NodeCrop crop{all_of(node.shape), {box}, node.work};
  if (const std::optional<Correlation>& products = node.get<Summary>().products)
    crop.needs.push_back(correlated_box(*products, box, nodes[node.sources[1]].shape));
  return crop;
}

}  // namespace

int add_box(Nodes& nodes, int value, const Box& box) {
  for (std::size_t axis = 0; axis < box.start.size(); ++axis)
    value = add_slice(nodes, value, {axis, box.start[axis], 1}, box.extents[axis]);
  return value;
}

Crop::Crop(const Nodes& nodes, const std::vector<bool>& is_given, std::vector<Part> wanted)
    : nodes_(&nodes), wanted_(std::move(wanted)) {
  const auto is_read = [&](int node) { return is_given[node] || nodes[node].sources.empty(); };
  std::map<int, Box> needed;
  const auto need = [&](int node, const Box& box) {
    if (is_empty(box)) return;
    const auto [place, is_new] = needed.emplace(node, box);
    if (!is_new) place->second = hull(place->second, box);
  };
  for (const Part& part : wanted_) need(part.node, part.box);
  while (!needed.empty()) {
    const auto last = needed.extract(std::prev(needed.end()));
    const int index = last.key();
    const Box& box = last.mapped();
    const Node& node = nodes[index];
    if (is_read(index)) {
      reads_.push_back({index, box});
      continue;
    }
    const bool summarises_box =
        node.is<Summary>() && std::ranges::count(wanted_, index, &Part::node) > 0;
    const NodeCrop& crop =
        crops_.emplace_back(summarises_box ? summary_of_box(nodes, node, box)
                                           : crop_node(nodes, node, box, is_read(node.sources[0])));
    computed_.push_back({index, crop.box});
    for (std::size_t i = 0; i < crop.needs.size(); ++i) need(node.sources[i], crop.needs[i]);
  }
  std::ranges::reverse(reads_);
  std::ranges::reverse(computed_);
  std::ranges::reverse(crops_);
}

double Crop::flops() const {
  double total = 0;
  for (const NodeCrop& crop : crops_) {
    if (const auto* convolution = crop.work.as<Convolution>())
      total += make_geometry(*convolution, lifted(crop.needs[0].extents)).flops();
  }
  return total;
}

std::vector<std::int64_t> Crop::signature(bool with_taps) const {
  std::vector<std::int64_t> numbers;
  std::map<int, Shape> starts;
  const auto add_box = [&](int node, const Box& box) {
    numbers.push_back(node);
    if (is_empty(box)) return;
    for (std::size_t axis = 0; axis < box.start.size(); ++axis)
      numbers.insert(numbers.end(), {box.start[axis] - starts.at(node)[axis], box.extents[axis]});
  };
  const auto add_held = [&](const Part& part) {
    starts[part.node] = part.box.start;
    add_box(part.node, part.box);
  };
  for (const Part& part : reads_) add_held(part);
  for (std::size_t index = 0; index < crops_.size(); ++index) {
    const NodeCrop& crop = crops_[index];
    const Node& node = (*nodes_)[computed_[index].node];
    const std::vector<int>& sources = node.sources;
    add_held(computed_[index]);
    for (std::size_t i = 0; i < sources.size(); ++i) add_box(sources[i], crop.needs[i]);
    numbers.insert(numbers.end(), crop.traits.begin(), crop.traits.end());
    if (with_taps) numbers.insert(numbers.end(), crop.taps.begin(), crop.taps.end());
  }
  for (const Part& part : wanted_) {
    if (!(*nodes_)[part.node].is<Summary>()) add_box(part.node, part.box);
  }
  return numbers;
}

std::vector<int> Crop::add_to(Nodes& target, const std::vector<int>& values) const {
  std::map<int, HeldPart> held;
  for (std::size_t i = 0; i < reads_.size(); ++i) held[reads_[i].node] = {values[i], reads_[i].box};
  for (std::size_t index = 0; index < crops_.size(); ++index) {
    const NodeCrop& crop = crops_[index];
    const int original = computed_[index].node;
    const Node& node = (*nodes_)[original];
    std::vector<int> sources;
    for (std::size_t i = 0; i < node.sources.size(); ++i) {
      if (!is_empty(crop.needs[i]))
        sources.push_back(add_part(target, held.at(node.sources[i]), crop.needs[i]));
    }
    int added = sources[0];
    if (!node.is<OutputPort>() && !(node.is<Concat>() && sources.size() == 1)) {
      added = add_node(target, crop.work, std::move(sources), crop.box.extents);
      target[added].name = name_of(*nodes_, original);
      target[added].largest_exact = node.largest_exact;
      target[added].stays_wide = node.stays_wide;
    }
    held[original] = {added, crop.box};
  }
  std::vector<int> results;
  results.reserve(wanted_.size());
  for (const Part& part : wanted_) {
    const HeldPart& whole = held.at(part.node);
    results.push_back((*nodes_)[part.node].is<Summary>() ? whole.node
                                                         : add_part(target, whole, part.box));
  }
  return results;
}

}  // namespace voxfuse::detail
