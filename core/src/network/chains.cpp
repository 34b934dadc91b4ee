#include "network/chains.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Far below the limit of a tail, and far above what one pass runs.
constexpr std::size_t longest_chain = 256;

bool is_norm_over_voxels(const Node& node) {
  const auto* step = node.as<Step>();
  return step && (step->kind == StepKind::instance_norm || step->kind == StepKind::group_norm) &&
         voxel_count(node.shape) > 1;
}

bool is_constant_by_channel(const Operand& operand) {
  const auto* tensor = std::get_if<Tensor>(&operand.value());
  return tensor ? tensor->shape().elements() == tensor->shape()[c_axis]
                : std::holds_alternative<double>(operand.value());
}

bool is_rectifier(const Step& step) {
  return step.kind == StepKind::leaky_relu || step.kind == StepKind::prelu ||
         (step.kind == StepKind::activation && step.name == "relu");
}

class Fuser {
 public:
  Fuser(const Nodes& nodes, const AppliesPrologue& applies_prologue)
      : nodes_(nodes), applies_prologue_(applies_prologue), is_taken_(nodes.size()) {}

  Fusion run() && {
    fusion_.readers = readers_in(nodes_);
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      fusion_.is_needed.push_back(!fusion_.readers[index].empty() ||
                                  nodes_[index].is<OutputPort>());
    }
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (fusion_.is_needed[index] && is_norm_over_voxels(nodes_[index])) consider_table(index);
    }
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (const auto first = chain_start(index)) grow_chain(*first);
    }
    return std::move(fusion_);
  }

 private:
  void consider_table(int norm) {
    TabledNorm table{{norm}};
    for (bool is_affine = true; is_affine;) {
      const std::vector<int>& readers = fusion_.readers[table.nodes.back()];
      const Node& next = nodes_[readers.front()];
      const auto* step = next.as<Step>();
      if (readers.size() > 1 || !step || next.shape != nodes_[norm].shape ||
          !is_constant_by_channel(step->by)) {
        break;
      }
      is_affine = step->kind <= StepKind::divide;
      if (is_affine || is_rectifier(*step)) table.nodes.push_back(readers.front());
    }
    const int source = nodes_[norm].sources[0];
    table.is_lazy = can_be_lazy(table.nodes.back(), fusion_.readers[source].size() > 1);
    // A chain could not go on from a shared value, and would read it once more for the statistics.
    const bool is_shared = fusion_.readers[source].size() > 1 &&
                           (nodes_[source].is<Step>() || nodes_[source].is<Convolution>());
    if (!table.is_lazy && !is_shared) return;
    for (const int index : table.nodes) is_taken_[index] = true;
    fusion_.norms[table.nodes.back()] = std::move(table);
  }

  /// Whether the norm can stay a prologue: a convolution gains, and no reader needs it stored.
  [[nodiscard]] bool can_be_lazy(int value, bool saves_copy) const {
    int concats = 0;
    bool reaches_loader = false;
    for (const int reader : fusion_.readers[value]) {
      const Node& node = nodes_[reader];
      if (node.is<Step>() && node.sources.size() == 1 && !is_norm_over_voxels(node)) continue;
      const auto loads = [&](int index) {
        return nodes_[index].is<Convolution>() && applies_prologue_(index, saves_copy);
      };
      // The table lies within that of the concatenation, so there can be only one.
      const auto* concat = node.as<Concat>();
      const bool takes_table = concat ? concat->axis == c_axis && ++concats == 1 &&
                                            std::ranges::all_of(fusion_.readers[reader], loads)
                                      : loads(reader);
      if (!takes_table) return false;
      reaches_loader = true;
    }
    return reaches_loader;
  }

  /// The node as a step on `value`, with the sides of a sum or product swapped if need be.
  [[nodiscard]] std::optional<Chain::Link> step_on(int value, int index) const {
    const Node& node = nodes_[index];
    const auto* step = node.as<Step>();
    if (!step || is_taken_[index]) return std::nullopt;
    if (node.sources.size() == 1) return Chain::Link{index, value};
    const bool is_left = node.sources[0] == value;
    const bool commutes = step->kind == StepKind::add || step->kind == StepKind::multiply;
    // A value that is broadcast makes a better operand than a source.
    if (nodes_[value].shape != node.shape || !(is_left || commutes)) return std::nullopt;
    return Chain::Link{index, value, node.sources[is_left ? 1 : 0]};
  }

  [[nodiscard]] std::optional<Chain::Link> chain_start(int index) const {
    const Node& node = nodes_[index];
    if (const auto norm = fusion_.norms.find(index); norm != fusion_.norms.end()) {
      return norm->second.is_lazy ? std::nullopt : std::optional(Chain::Link{index, index});
    }
    if (!fusion_.is_needed[index] || is_taken_[index]) return std::nullopt;
    if (node.is<Convolution>()) return Chain::Link{index, node.sources[0]};
    if (!node.is<Step>()) return std::nullopt;
    for (const int source : node.sources) {
      if (const auto link = step_on(source, index)) return link;
    }
    return Chain::Link{index, node.sources[0], node.sources[1]};
  }

  /// Of two convolutions that a step joins, the later runs it. The earlier one's source is then
  /// free sooner.
  [[nodiscard]] bool is_left_to_operand(const Chain::Link& link) const {
    return link.operand > link.source && nodes_[link.operand].is<Convolution>() &&
           fusion_.readers[link.operand].size() == 1 && step_on(link.operand, link.node);
  }

  /// Follows first readers as far as they are steps, and keeps the longest start of that path
  /// whose inner values have no reader outside it.
  void grow_chain(const Chain::Link& first) {
    Chain chain{{first}};
    std::size_t length = 1;
    std::size_t open_reads = 0;  // of inner values, by nodes that are not in the chain yet
    const auto is_inner = [&](int value) {
      return std::ranges::count(chain.links, value, &Chain::Link::node) > 0;
    };
    while (chain.links.size() < longest_chain) {
      const int value = chain.links.back().node;
      const auto next = step_on(value, fusion_.readers[value].front());
      if (!next || is_left_to_operand(*next)) break;
      open_reads += fusion_.readers[value].size() - (is_inner(next->operand) ? 2 : 1);
      chain.links.push_back(*next);
      if (open_reads == 0) length = chain.links.size();
    }
    chain.links.resize(length);
    for (const Chain::Link& link : chain.links) is_taken_[link.node] = true;
    chain.summary = summary_of(chain.links.back().node);
    fusion_.chains[chain.links.back().node] = chain;
  }

  /// A pass takes one statistic, and engines store a value only beside its moments.
  [[nodiscard]] int summary_of(int value) const {
    const std::vector<int>& readers = fusion_.readers[value];
    int found = -1;
    for (const int reader : readers) {
      if (is_norm_over_voxels(nodes_[reader])) return -1;
      const auto* summary = nodes_[reader].as<Summary>();
      if (summary && !summary->products &&
          (readers.size() == 1 || summary->reducer == Reducer::moments))
        found = reader;
    }
    return found;
  }

  const Nodes& nodes_;
  const AppliesPrologue& applies_prologue_;
  Fusion fusion_;
  std::vector<bool> is_taken_;
};

}  // namespace

Fusion fuse(const Nodes& nodes, const AppliesPrologue& applies_prologue) {
  return Fuser(nodes, applies_prologue).run();
}

}  // namespace voxfuse::detail
