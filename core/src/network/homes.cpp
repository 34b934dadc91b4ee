#include "network/homes.hpp"

#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

TensorSpec spec_under(const PartitioningRules& rules, const Node& node) {
  // Indices must stay exact, and rounding a tensor without voxels would save nothing.
  const bool stays_wide =
      node.stays_wide || node.kind().gives_indices || voxel_count(node.shape) == 1;
  return inner_spec_of(node, stays_wide ? rules.arithmetic : rules.inner, rules.channels_last);
}

}  // namespace

Place add_inner(Partitioning& partitioning, ElementType type, const Shape& shape,
                bool channels_last) {
  partitioning.stores.push_back({Store::Home::workspace, dense_bytes(shape, type)});
  return {.store = static_cast<int>(partitioning.stores.size() - 1),
          .spec = inner_spec(type, shape, channels_last)};
}

Place add_inner(Partitioning& partitioning, const PartitioningRules& rules, const Node& node) {
  const TensorSpec spec = spec_under(rules, node);
  Place place = add_inner(partitioning, spec.type, node.shape, rules.channels_last);
  place.spec = spec;
  return place;
}

Place part_of(const Nodes& nodes, const Node& concat, std::size_t index, const Place& whole) {
  const std::size_t axis = concat.get<Concat>().axis;
  const std::int64_t start = start_of_part(nodes, concat, static_cast<std::ptrdiff_t>(index));
  return sliced(whole, {axis, start, 1}, nodes[concat.sources[index]].shape[axis]);
}

std::optional<Place> source_place(const Nodes& nodes, const Node& view, const Place& place) {
  if (!view.kind().unview) return std::nullopt;
  return view.kind().unview(view, nodes[view.sources[0]].shape, place);
}

std::vector<Place> choose_homes(const Nodes& nodes, const Fusion& fusion,
                                const PartitioningRules& rules, Partitioning& partitioning) {
  std::vector<Place> homes(nodes.size());
  // No pass can be planned to read an output whose strides are not known.
  const auto offer = [&](int value, const Place& place) {
    const auto chain = fusion.chains.find(value);
    const std::size_t fused = chain != fusion.chains.end() && chain->second.summary >= 0 ? 1 : 0;
    if (!homes[value] && (!place.in_output || fusion.readers[value].size() == 1 + fused))
      homes[value] = place;
  };
  std::size_t port = rules.outputs.size();
  for (auto index = static_cast<int>(nodes.size()); index-- > 0;) {
    const Node& node = nodes[index];
    Place& home = homes[index];
    const auto norm = fusion.norms.find(index);
    if (!fusion.is_needed[index]) continue;
    if (const auto* output = node.as<OutputPort>()) {
      partitioning.stores.push_back({.home = Store::Home::output, .port = --port});
      home = place_of_output(static_cast<int>(partitioning.stores.size() - 1),
                             rules.outputs[port].spec);
      if (output->is_saved) {
        const TensorSpec inner = spec_under(rules, nodes[node.sources[0]]);
        if (inner.type == home.spec.type && same_strides(inner, home.spec)) home.in_output.reset();
      }
      offer(node.sources[0], home);
    } else if (node.is<Concat>()) {
      if (!home) home = add_inner(partitioning, rules, node);
      for (std::size_t part = 0; part < node.sources.size(); ++part) {
        offer(node.sources[part], part_of(nodes, node, part, home));
      }
    } else if (home && norm != fusion.norms.end() && norm->second.is_lazy) {
      offer(nodes[norm->second.nodes.front()].sources[0], home);
    } else if (const auto place = home ? source_place(nodes, node, home) : std::nullopt) {
      offer(node.sources[0], *place);
    }
  }
  return homes;
}

}  // namespace voxfuse::detail
