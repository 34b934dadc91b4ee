#include "network/rewrites.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "common/text.hpp"
#include "plan/constants.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

const Conv3d* joinable_layer(const Node& node) {
  const auto* layer = std::get_if<Conv3d>(node.as<Convolution>());
  return layer && layer->groups == 1 ? layer : nullptr;
}

bool read_alike(const Conv3d& a, const Conv3d& b) {
  const auto reading = [](const Conv3d& layer) {
    Shape kernel = layer.weight.shape();
    kernel[0] = 1;
    return std::tuple(kernel, layer.stride, layer.padding,
                      layer.padding_end.value_or(layer.padding), layer.dilation,
                      layer.padding_mode);
  };
  return reading(a) == reading(b);
}

/// The readers of a value that could be joined, in groups.
std::vector<std::vector<int>> sibling_groups(const Nodes& nodes, const std::vector<int>& readers) {
  std::vector<std::vector<int>> groups;
  for (const int reader : readers) {
    const Conv3d* layer = joinable_layer(nodes[reader]);
    if (!layer) continue;
    const auto group = std::ranges::find_if(groups, [&](const std::vector<int>& others) {
      return read_alike(*layer, *joinable_layer(nodes[others.front()]));
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(reader);
  }
  std::erase_if(groups, [](const std::vector<int>& group) { return group.size() < 2; });
  return groups;
}

std::string joined_name(const Nodes& nodes, const std::vector<int>& group) {
  std::vector<std::string> names(group.size());
  std::ranges::transform(group, names.begin(), [&](int index) { return name_of(nodes, index); });
  return joined(names, " and ");
}

Node joined_node(const Nodes& nodes, const std::vector<int>& group, const Device& device) {
  Node whole = nodes[group.front()];
  Conv3d layer = *joinable_layer(whole);
  std::vector<double> weights;
  std::vector<double> biases;
  for (const int index : group) {
    const Conv3d& part = *joinable_layer(nodes[index]);
    std::ranges::copy(values_of(device, part.weight), std::back_inserter(weights));
    if (part.bias) {
      std::ranges::copy(values_of(device, part.bias), std::back_inserter(biases));
    } else {
      biases.insert(biases.end(), static_cast<std::size_t>(part.weight.shape()[0]), 0.0);
    }
  }
  Shape weight_shape = layer.weight.shape();
  weight_shape[0] = whole.shape[c_axis] = std::ssize(biases);
  layer.weight = on_host(std::move(weights), weight_shape);
  layer.bias = on_host(std::move(biases), {weight_shape[0]});
  whole.work = Convolution(std::move(layer));
  whole.name = joined_name(nodes, group);
  return whole;
}

}  // namespace

Nodes with_siblings_joined(const Nodes& nodes, const Device& device, const Estimator& estimator) {
  const auto pays = [&](const std::vector<int>& group) {
    const Node& first = nodes[group.front()];
    Geometry geometry =
        make_geometry(first.get<Convolution>(), lifted(nodes[first.sources[0]].shape));
    double apart = 0;
    std::int64_t channels = 0;
    for (const int index : group) {
      geometry.out_channels = static_cast<int>(nodes[index].shape[c_axis]);
      channels += geometry.out_channels;
      // Once joined, the steps after each layer need a pass of their own.
      apart += estimator.seconds(geometry) - estimator.pass_seconds(nodes[index].shape);
    }
    if (channels > max_extent / (geometry.in_channels * geometry.kernel().volume())) return false;
    geometry.out_channels = static_cast<int>(channels);
    constexpr double clear_gain = 0.85;  // for the error of the estimates, and the extra memory
    return estimator.seconds(geometry) < clear_gain * apart;
  };
  std::map<int, std::vector<int>> groups;  // by their first node
  for (const std::vector<int>& readers : readers_in(nodes)) {
    for (const std::vector<int>& group : sibling_groups(nodes, readers)) {
      if (estimator.has_layer(joined_name(nodes, group), false, [&] { return pays(group); }))
        groups[group.front()] = group;
    }
  }

  Rewritten result(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (result.moved_to[index] >= 0) continue;
    const auto group = groups.find(index);
    if (group == groups.end()) {
      result.copy(index);
      continue;
    }
    const auto whole = static_cast<int>(result.nodes.size());
    Node& node = result.nodes.emplace_back(joined_node(nodes, group->second, device));
    node.sources = {result.moved_to[node.sources[0]]};
    std::int64_t start = 0;
    for (const int part : group->second) {
      result.moved_to[part] = result.add(part, Stepping{c_axis, start, 1}, {whole});
      start += nodes[part].shape[c_axis];
    }
  }
  return std::move(result.nodes);
}

}  // namespace voxfuse::detail
