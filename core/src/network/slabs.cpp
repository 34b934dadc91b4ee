// Computes a run of layers slab by slab. The values that outlast it are concatenations along d.
#include <algorithm>

#include <utility>

#include "graph/crop.hpp"
#include "network/rewrites.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Whether the node can go on with a run over voxels like those of `first`.
bool continues_run(const Node& node, const Node& first) {
  if (node.shape.size() != axis_count) return false;
  for (int axis = d_axis; axis < axis_count; ++axis) {
    if (node.shape[axis] != first.shape[axis]) return false;
  }
  const auto* step = node.as<Step>();
  return !step || !spanned_axes(*step, axis_count)[d_axis];
}

/// `starts` are the first nodes of the slabs.
Nodes with_first_layers_ahead(const Nodes& nodes, const std::vector<int>& starts) {
  Rewritten result(nodes);
  const auto copy_up_to = [&](int begin, int end) {
    for (int index = begin; index < end; ++index) {
      if (result.moved_to[index] < 0) result.copy(index);
    }
  };
  copy_up_to(0, starts.front());
  for (std::size_t slab = 0; slab < starts.size(); ++slab) {
    int layer = starts[slab];
    while (nodes[layer].is<Stepping>()) ++layer;
    copy_up_to(starts[slab], layer + 1);
    if (slab > 0) copy_up_to(starts[slab - 1], starts[slab]);
  }
  copy_up_to(starts.back(), static_cast<int>(nodes.size()));
  return std::move(result.nodes);
}

/// The nodes from `begin` up to `end`, less the inputs and constants among them.
class SlabbedRun {
 public:
  SlabbedRun(const Nodes& nodes, int begin, int end)
      : nodes_(nodes), is_given_(nodes.size(), true) {
    const std::vector<std::vector<int>> readers = readers_in(nodes);
    const auto outlasts = [&](int reader) {
      return reader >= end || nodes[reader].is<OutputPort>();
    };
    for (int index = begin; index < end; ++index) {
      if (nodes[index].sources.empty() || nodes[index].is<OutputPort>()) continue;
      is_given_[index] = false;
      last_ = index;
      if (std::ranges::any_of(readers[index], outlasts)) {
        kept_.push_back(index);
      } else if (nodes[index].kind().makes_voxels) {
        largest_inner_ = std::max(largest_inner_, nodes[index].shape.elements());
        inner_values_ = std::min(inner_values_ + 1, most_alive);
      }
    }
  }

  /// No slabs if they would save no memory, or repeat too much work.
  [[nodiscard]] std::vector<Crop> slabs(std::int64_t large) const {
    if (largest_inner_ * inner_values_ <= large) return {};
    constexpr std::int64_t thinnest = 8;     // planes, for the halos to be a small part
    constexpr double most_work = 1.25;       // times that of the whole
    constexpr std::int64_t most_slabs = 32;  // as each is planned
    const std::int64_t depth = nodes_[last_].shape[d_axis];
    // A multiple of four keeps strides and the engines' stacks of planes alike in all slabs.
    const std::int64_t count =
        std::min(divide_up(largest_inner_ * inner_values_, large), most_slabs);
    const std::int64_t planes = std::max(round_up(divide_up(depth, count), 4), thinnest);
    if (planes >= depth) return {};
    std::vector<Crop> slabs;
    double flops = 0;
    for (std::int64_t first = 0; first < depth; first += planes) {
      const Crop& slab = slabs.emplace_back(crop({first, std::min(first + planes, depth)}));
      flops += slab.flops();
      const auto wraps = [&](const Part& read) {
        return overlap(read.box, all_of(nodes_[read.node].shape)) != read.box;
      };
      if (std::ranges::any_of(slab.reads(), wraps)) return {};
    }
    if (flops > most_work * crop({0, depth}).flops()) return {};
    return slabs;
  }

  /// With `runs_ahead`, each slab's first layer comes before the rest of the slab before it. The
  /// result can then be written over what that layer reads, though the halos overlap.
  [[nodiscard]] Nodes assembled(const std::vector<Crop>& slabs, bool runs_ahead) const {
    Rewritten result(nodes_);
    std::vector<int> outputs;  // which keep their order
    std::vector<int> starts;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (nodes_[index].is<OutputPort>()) {
        outputs.push_back(index);
      } else if (is_given_[index]) {
        result.copy(index);
      }
      if (index == last_) starts = add_slabs(result, slabs);
      if (index < last_) continue;
      for (const int output : std::exchange(outputs, {})) result.copy(output);
    }
    return runs_ahead ? with_first_layers_ahead(result.nodes, starts) : std::move(result.nodes);
  }

 private:
  [[nodiscard]] Crop crop(const Range& planes) const {
    std::vector<Part> wanted;
    for (const int value : kept_) {
      wanted.push_back({value, all_of(nodes_[value].shape)});
      set_range(wanted.back().box, d_axis, planes);
    }
    return {nodes_, is_given_, std::move(wanted)};
  }

  /// Returns the first node of each.
  std::vector<int> add_slabs(Rewritten& result, const std::vector<Crop>& slabs) const {
    std::vector<int> starts;
    std::vector<std::vector<int>> parts(kept_.size());
    for (const Crop& slab : slabs) {
      starts.push_back(static_cast<int>(result.nodes.size()));
      std::vector<int> reads;
      for (const auto& [node, box] : slab.reads())
        reads.push_back(add_box(result.nodes, result.moved_to[node], box));
      const std::vector<int> values = slab.add_to(result.nodes, reads);
      for (std::size_t i = 0; i < values.size(); ++i) parts[i].push_back(values[i]);
    }
    for (std::size_t i = 0; i < kept_.size(); ++i)
      result.moved_to[kept_[i]] = result.add(kept_[i], Concat{d_axis}, parts[i]);
    return starts;
  }

  /// Of the results of layers within a slab, about so many are alive at once.
  static constexpr int most_alive = 3;

  const Nodes& nodes_;
  std::vector<bool> is_given_;
  std::vector<int> kept_;
  int last_ = 0;
  std::int64_t largest_inner_ = 0;
  int inner_values_ = 0;
};

}  // namespace

std::vector<Nodes> with_a_run_in_slabs(const Nodes& nodes, std::int64_t large) {
  std::vector<Nodes> results;
  for (int begin = 0; begin < std::ssize(nodes); ++begin) {
    // Steps stay with the layer or the norm before them.
    const Node& first = nodes[begin];
    if (first.sources.empty() || first.is<Step>() || !continues_run(first, first)) continue;
    int end = begin + 1;
    while (end < std::ssize(nodes) && (nodes[end].sources.empty() || nodes[end].is<OutputPort>() ||
                                       continues_run(nodes[end], first))) {
      ++end;
    }
    const SlabbedRun run(nodes, begin, end);
    if (const std::vector<Crop> slabs = run.slabs(large); !slabs.empty()) {
      for (const bool runs_ahead : {false, true})
        results.push_back(run.assembled(slabs, runs_ahead));
    }
    begin = end - 1;
  }
  return results;
}

}  // namespace voxfuse::detail
