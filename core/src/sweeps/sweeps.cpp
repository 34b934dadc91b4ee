#include "sweeps/sweeps.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <utility>

#include "graph/geometry.hpp"
#include "sweeps/statistics.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Whether a block of its result needs more voxels than it has.
bool widens_blocks(const Geometry& geometry) {
  return std::ranges::any_of(geometry.axes, [&](const AxisGeometry& axis) {
    const std::int64_t span = std::int64_t{axis.kernel - 1} * axis.dilation + 1;
    return geometry.transposed ? span > axis.stride : span > 1 || axis.stride > 1;
  });
}

class SweepPlanner {
 public:
  SweepPlanner(const Nodes& graph, const SweepRules& rules) : rules_(rules) {
    SplitNodes split = with_statistics_split(graph);
    plan_.nodes = std::move(split.nodes);
    plan_.axes = volume_axes_of(nodes());
    readers_ = readers_in(nodes());
    facts_.resize(nodes().size());
    for (const int value : split.values) {
      if (value >= 0) facts_[value].can_be_stored = !nodes()[value].is<OutputPort>();
    }
    for (int index = 0; index < std::ssize(nodes()); ++index) study(index);
    number_extents();
  }

  Sweeps run() && {
    store_shared_values();
    cut_at_depth();
    store_shared_values();
    list_sweeps();
    return std::move(plan_);
  }

 private:
  struct Facts {
    bool can_be_stored = false;  ///< the caller's graph has it, so it may be rounded to its type
    bool is_stored = false;
    double flops = 0;
    int summaries_before = 0;  ///< on the longest path to it
    bool is_layer = false;     ///< it counts towards the depth
    bool ends_layer = false;   ///< it is a layer, or in the tail of one
    bool takes_pool = false;   ///< and that tail has no pool yet
    int extents = 0;           ///< the rank of its extents among all
    int round = 0;             ///< how many sweeps must run in turn before it
  };

  /// A sweep's round and extents, by which sweeps are ordered.
  using SweepKey = std::pair<int, int>;

  /// The first and the last sweep that compute a value.
  struct SweepSpan {
    SweepKey first{INT_MAX, 0};
    SweepKey last{-1, 0};

    bool operator==(const SweepSpan&) const = default;
  };

  [[nodiscard]] const Nodes& nodes() const { return plan_.nodes; }
  [[nodiscard]] bool is_needed(int index) const {
    return !readers_[index].empty() || nodes()[index].is<OutputPort>();
  }
  [[nodiscard]] bool has_volume(int index) const { return plan_.axes[index] != no_volume; }
  [[nodiscard]] double elements(int index) const {
    return static_cast<double>(nodes()[index].shape.elements());
  }
  /// Whether its readers find it in memory or in a file.
  [[nodiscard]] bool is_held(int index) const {
    const Node& node = nodes()[index];
    return node.sources.empty() || node.is<Summary>() || facts_[index].is_stored;
  }
  /// A summary or an output, which reads its source in the sweep that computes it.
  [[nodiscard]] bool is_sink(int index) const {
    return nodes()[index].is<Summary>() || nodes()[index].is<OutputPort>();
  }
  [[nodiscard]] bool is_target(int index) const {
    return is_needed(index) && (is_sink(index) || facts_[index].is_stored);
  }
  [[nodiscard]] SweepKey key_of(int target) const {
    return {facts_[target].round, facts_[target].extents};
  }
  void store(int index) { facts_[index].is_stored = !nodes()[index].sources.empty(); }

  void study(int index) {
    const Node& node = nodes()[index];
    if (node.sources.empty() || !is_needed(index)) return;
    Facts& facts = facts_[index];
    for (const int source : node.sources) {
      const int before = facts_[source].summaries_before + (nodes()[source].is<Summary>() ? 1 : 0);
      facts.summaries_before = std::max(facts.summaries_before, before);
      // It runs as one block, which should not take the layers before it along.
      if (has_volume(source) && !has_volume(index) && !node.is<Summary>()) store(source);
    }
    const int source = node.sources[0];
    if (pads_circularly(node) || node.kind().reads_anywhere) store(source);
    const auto* step = node.as<Step>();
    const auto* convolution = node.as<Convolution>();
    bool pools = false;
    if (convolution) {
      const Geometry geometry = make_geometry(*convolution, lifted(nodes()[source].shape));
      facts.flops = geometry.flops();
      facts.is_layer = facts.takes_pool = widens_blocks(geometry);
    } else if (node.kind().may_pool) {
      pools = voxel_count(node.shape) < voxel_count(nodes()[source].shape) ||
              (step && step->kernel_size != Triple(1));
      facts.is_layer = pools && !(continues(source, index) && facts_[source].takes_pool);
    } else {
      return;
    }
    facts.is_layer = facts.is_layer && has_volume(index);
    facts.ends_layer = facts.is_layer;
    for (const int before : node.sources) {
      if (facts.ends_layer || !continues(before, index)) continue;
      facts.ends_layer = true;
      facts.takes_pool = facts_[before].takes_pool && !pools;
    }
  }

  /// Whether storing `next` is as good as storing `value`, which ends a layer.
  [[nodiscard]] bool continues(int value, int next) const {
    return facts_[value].ends_layer && readers_[value].size() == 1 &&
           facts_[value].summaries_before == facts_[next].summaries_before &&
           elements(next) <= elements(value);
  }

  void cut_at_depth() {
    std::vector<int> depths(nodes().size());
    const auto depth_before = [&](int index) {
      int depth = 0;
      for (const int source : nodes()[index].sources) {
        if (!is_held(source)) depth = std::max(depth, depths[source]);
      }
      return depth;
    };
    for (int index = 0; index < std::ssize(nodes()); ++index) {
      if (!is_needed(index)) continue;
      if (facts_[index].is_layer && depth_before(index) >= rules_.depth) {
        for (int earlier = store_ends_before(index, depths); earlier < index; ++earlier)
          depths[earlier] = depth_before(earlier) + (facts_[earlier].is_layer ? 1 : 0);
      }
      depths[index] = depth_before(index) + (facts_[index].is_layer ? 1 : 0);
    }
  }

  /// Stores the ends of the layers before this one, skipping concatenations and norms between.
  /// Returns the first node whose depth may change.
  int store_ends_before(int layer, const std::vector<int>& depths) {
    std::set<int> waiting(nodes()[layer].sources.begin(), nodes()[layer].sources.end());
    int first = layer;
    while (!waiting.empty()) {
      const int index = waiting.extract(std::prev(waiting.end())).value();
      if (is_held(index) || depths[index] < rules_.depth) continue;
      first = index;
      if (facts_[index].ends_layer && facts_[index].can_be_stored) {
        store(index);
      } else {
        waiting.insert(nodes()[index].sources.begin(), nodes()[index].sources.end());
      }
    }
    return first;
  }

  void number_extents() {
    std::map<std::array<std::int64_t, 3>, std::vector<int>> alike;
    for (int index = 0; index < std::ssize(nodes()); ++index)
      alike[plan_.extents_of(index)].push_back(index);
    int number = 0;
    for (const auto& entry : alike) {
      for (const int index : entry.second) facts_[index].extents = number;
      ++number;
    }
  }

  /// Each target goes into the first sweep that can have it. Nodes before `first` stay as they are.
  void assign_rounds(int first) {
    for (int index = first; index < std::ssize(nodes()); ++index) {
      int round = 0;
      for (const int source : nodes()[index].sources) {
        const bool waits =
            nodes()[source].is<Summary>() || (facts_[source].is_stored && !is_sink(index));
        round = std::max(round, facts_[source].round + (waits ? 1 : 0));
      }
      facts_[index].round = round;
    }
  }

  void list_sweeps() {
    assign_rounds(0);
    std::map<SweepKey, std::vector<int>> groups;
    std::vector<bool> is_given(nodes().size());
    for (int index = 0; index < std::ssize(nodes()); ++index) {
      is_given[index] = nodes()[index].sources.empty();
      if (is_target(index)) groups[key_of(index)].push_back(index);
    }
    for (const auto& [key, targets] : groups) {
      plan_.list.push_back({targets, is_given});
      for (const int target : targets) is_given[target] = !nodes()[target].is<OutputPort>();
    }
  }

  /// Of the nodes from `first` on.
  void find_spans(int first, std::vector<SweepSpan>& spans) {
    assign_rounds(first);
    for (int index = static_cast<int>(nodes().size()); index-- > first;) {
      if (is_target(index)) {
        spans[index] = {key_of(index), key_of(index)};
        continue;
      }
      SweepSpan span;
      for (const int reader : readers_[index])
        span = {std::min(span.first, spans[reader].first), std::max(span.last, spans[reader].last)};
      spans[index] = span;
    }
  }

  [[nodiscard]] bool is_dear_to_compute(int value) const {
    // Without this limit, each sweep of a row of norms would apply all those before it.
    constexpr int most_norms = 2;
    // Storing it moves twice its size. Without this limit, each sum in a row of residual blocks
    // would read all the terms before it.
    constexpr double most_reads = 2.5;
    double flops = 0;
    double read = 0;
    // With the most norms, or other summaries, that are applied on a way from there to the value.
    for (std::map<int, int> waiting{{value, 0}}; !waiting.empty();) {
      const auto [index, norms] = *waiting.rbegin();
      waiting.erase(index);
      if (norms > most_norms) return true;
      if (is_held(index)) {
        read += has_volume(index) ? elements(index) : 0;
        continue;
      }
      flops += facts_[index].flops;
      for (const int source : nodes()[index].sources) {
        const bool applies = facts_[source].summaries_before < facts_[index].summaries_before;
        waiting[source] = std::max(waiting[source], norms + (applies ? 1 : 0));
      }
    }
    return read > most_reads * elements(value) ||
           (flops > 0 && flops >= rules_.flops_per_byte * elements(value) * element_bytes());
  }

  [[nodiscard]] double element_bytes() const {
    const auto input = std::ranges::find_if(nodes(), &Node::is<InputPort>);
    if (input == nodes().end()) return sizeof(float);
    return static_cast<double>(size_of(input->as<InputPort>()->port.spec.type));
  }

  /// Work is shared up to where the sweeps part, or where each block would repeat it.
  void store_shared_values() {
    std::vector<SweepSpan> spans(nodes().size());
    find_spans(0, spans);
    for (int index = 0; index < std::ssize(nodes()); ++index) {
      const auto parts = [&](int reader) {
        return spans[reader] != spans[index] || (has_volume(reader) && !has_volume(index));
      };
      if (!facts_[index].can_be_stored || is_held(index) ||
          std::ranges::none_of(readers_[index], parts) || !is_dear_to_compute(index)) {
        continue;
      }
      store(index);
      const auto is_delayed = [&](int reader) {
        return !is_sink(reader) && facts_[reader].round == facts_[index].round;
      };
      if (std::ranges::any_of(readers_[index], is_delayed)) find_spans(index, spans);
    }
  }

  SweepRules rules_;
  Sweeps plan_;
  std::vector<std::vector<int>> readers_;
  std::vector<Facts> facts_;
};

}  // namespace

std::array<std::int64_t, 3> Sweeps::extents_of(int target) const {
  const int value = boxed(target);
  std::array<std::int64_t, 3> extents{};
  if (nodes[value].shape.elements() == 0) return extents;
  std::ranges::transform(axes[value], extents.begin(),
                         [&](int axis) { return axis == no_axis ? 1 : nodes[value].shape[axis]; });
  return extents;
}

Sweeps plan_sweeps(const Nodes& graph, const SweepRules& rules) {
  return SweepPlanner(graph, rules).run();
}

}  // namespace voxfuse::detail
