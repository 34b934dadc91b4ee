#include "network/rewrites.hpp"

#include <algorithm>
#include <utility>

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// With fewer, a part's sums are too short for the engines.
constexpr std::int64_t fewest_part_channels = 16;

/// The first of the nodes just before `value` that only serve to compute it, up to a layer.
int start_of_branch(const Nodes& nodes, const std::vector<std::vector<int>>& readers, int value) {
  while (nodes[value].is<Step>() && readers[nodes[value].sources[0]].size() == 1)
    value = nodes[value].sources[0];
  return value;
}

Nodes with_sum_at(const Nodes& nodes, const std::vector<std::vector<int>>& readers, int layer) {
  const int concat = nodes[layer].sources[0];
  const std::vector<int>& parts = nodes[concat].sources;
  const std::size_t late = parts[0] > parts[1] ? 0 : 1;
  const std::size_t early = 1 - late;
  const int early_from = std::max(parts[early] + 1, start_of_branch(nodes, readers, parts[late]));
  Rewritten result(nodes);
  const auto convolve_part = [&](std::size_t part) {
    Conv3d over_part = std::get<Conv3d>(nodes[layer].get<Convolution>());
    over_part.weight = TensorAccess::sliced(over_part.weight, c_axis,
                                            part == 0 ? 0 : nodes[parts[0]].shape[c_axis],
                                            nodes[parts[part]].shape[c_axis]);
    if (part == late) over_part.bias = {};
    return result.add(layer, Convolution(over_part), {result.moved_to[parts[part]]});
  };
  int first_term = -1;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (index == early_from) first_term = convolve_part(early);
    if (index == layer) {
      const Step sum{.kind = StepKind::add, .by = Input{}};
      result.moved_to[layer] = result.add(layer, sum, {convolve_part(late), first_term});
    } else if (index != concat) {
      result.copy(index);
    }
  }
  return std::move(result.nodes);
}

/// Without the nodes that no output needs, so that none of them reads what a rewrite drops.
Nodes needed_nodes(const Nodes& nodes) {
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  Rewritten result(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (!readers[index].empty() || nodes[index].is<InputPort>() || nodes[index].is<OutputPort>())
      result.copy(index);
  }
  return std::move(result.nodes);
}

}  // namespace

std::vector<Nodes> with_a_concat_summed(const Nodes& nodes, std::int64_t large) {
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  std::vector<Nodes> results;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    const auto* concat = node.as<Concat>();
    const auto is_wide = [&](int part) {
      return nodes[part].shape[c_axis] >= fewest_part_channels;
    };
    if (!concat || concat->axis != c_axis || node.shape.elements() <= large ||
        node.sources.size() != 2 || !std::ranges::all_of(node.sources, is_wide) ||
        readers[index].size() != 1) {
      continue;
    }
    const int reader = readers[index].front();
    const auto* layer = std::get_if<Conv3d>(nodes[reader].as<Convolution>());
    if (layer && layer->groups == 1) results.push_back(with_sum_at(nodes, readers, reader));
  }
  return results;
}

Nodes with_less_memory(Nodes nodes, std::int64_t large,
                       const std::function<std::size_t(const Nodes&)>& peak_of) {
  constexpr double clear_gain = 0.95;  // as each rewrite costs some time
  const auto is_large = [&](const Node& node) { return node.shape.elements() > large; };
  if (std::ranges::none_of(nodes, is_large)) return nodes;
  nodes = needed_nodes(nodes);
  auto peak = static_cast<double>(peak_of(nodes));
  for (const auto rewrites : {with_a_concat_summed, with_a_run_in_slabs}) {
    for (bool has_gained = true; has_gained;) {
      has_gained = false;
      for (Nodes& candidate : rewrites(nodes, large)) {
        const auto lower = static_cast<double>(peak_of(candidate));
        if (lower >= clear_gain * peak) continue;
        peak = lower;
        nodes = std::move(candidate);
        has_gained = true;
      }
    }
  }
  return nodes;
}

}  // namespace voxfuse::detail
