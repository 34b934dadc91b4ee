#include "graph/reverse.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/geometry.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

std::vector<Tensor> tensors_of(const Node& node) {
  if (const auto* layer = node.as<Convolution>()) return {weight_of(*layer), bias_of(*layer)};
  const auto* const step = node.as<Step>();
  const Tensor* const values = step ? std::get_if<Tensor>(&step->by.value()) : node.as<Tensor>();
  return values ? std::vector{*values} : std::vector<Tensor>{};
}

bool is_norm(const Node& node) { return node.is<Step>() && detail::is_norm(node.get<Step>()); }

Term summed_at_once(const Term& x, const Shape& shape) {
  Axes over;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != x.shape()[axis])
      over.list.push_back(static_cast<Axis>(axes_of_rank(shape.size())[axis]));
  }
  return over.list.empty() ? x : x.then(Tail{}.sum(over, true));
}

}  // namespace

std::optional<std::pair<Term, Term>> factored(const Term& x) {
  const Node node = x.nodes()[x.index()];
  const auto* const step = node.as<Step>();
  if (!step || step->kind != StepKind::multiply) return std::nullopt;
  const Term rest(x.graph(), node.sources[0]);
  const std::optional<Term> factor = x.operand();
  if (!factor || rest.shape() != node.shape ||
      voxel_count(with_rank(factor->shape(), node.shape.size())) > 1) {
    return std::nullopt;
  }
  return std::pair(rest, *factor);
}

Reverse::Reverse(Graph& graph, const std::vector<int>& inputs, std::set<std::string> weights,
                 Statistics merges)
    : graph_(graph),
      forward_(nodes_of(graph)),
      weights_(std::move(weights)),
      merges_(std::move(merges)),
      totals_(forward_.size()) {
  for (const Node& own : forward_) {
    const bool follows =
        std::ranges::count(inputs, std::ssize(varies_)) > 0 ||
        std::ranges::any_of(own.sources, [&](int source) -> bool { return varies_[source]; }) ||
        std::ranges::any_of(tensors_of(own), [&](const Tensor& one) { return wants(one); });
    if (own.is<Concat>() && is_kept(own)) {
      for (const int part : own.sources) kept_in_.emplace(part, varies_.size());
    }
    varies_.push_back(follows && !own.kind().gives_indices);
  }
}

void Reverse::seed(int node, const Term& gradient) {
  std::optional<Term>& total = totals_[node];
  if (varies_[node]) total = total ? gradient + *total : gradient;
}

void Reverse::run() {
  Nodes& nodes = GraphAccess::nodes(graph_);
  for (index_ = static_cast<int>(forward_.size()); index_-- > 0;) {
    if (!totals_[index_] || node().is<InputPort>()) continue;
    // What was computed again for one layer is not kept through the next.
    if (node().is<Convolution>()) recomputed_.clear();
    const std::size_t first = nodes.size();
    try {
      if (!node().kind().backward) refuse(node().kind().name);
      node().kind().backward(*this);
    } catch (const Error& error) {
      throw Error("graph", text("has no gradient at the node \"", name_of(forward_, index_),
                                "\": ", error.what()));
    }
    for (std::size_t added = first; added < nodes.size(); ++added)
      nodes[added].name = name_of(forward_, index_) + " backward";
  }
}

void Reverse::refuse(const std::string& what) const { throw Error(what, "has no rule"); }

std::optional<Term> Reverse::of_weight(const std::string& name) const {
  const auto found = weight_totals_.find(name);
  return found == weight_totals_.end() ? std::nullopt : std::optional(found->second);
}

bool Reverse::wants(const Tensor& weight) const {
  return weights_.contains(TensorAccess::name_of(weight));
}

void Reverse::give(std::size_t nth, const Term& gradient, const std::optional<Term>& by) {
  if (wants(nth)) seed(node().sources[nth], summed(source_shape(nth), gradient, by));
}

void Reverse::give(const Tensor& weight, const Term& gradient) {
  const auto [total, is_new] = weight_totals_.emplace(TensorAccess::name_of(weight), gradient);
  if (is_new) return;
  total->second = gradient.reshaped(total->second.shape()) + total->second;
  GraphAccess::nodes(graph_)[total->second.index()].stays_wide = true;
}

Term Reverse::operand() {
  return node().sources.size() > 1 ? source(1) : Term(graph_, index_).operand().value();  // NOLINT
}

/// Products and reductions are kept. So is a value of two others of its size, or else each sum in a
/// row of residual blocks would need all those before it. A layer that writes into a concatenation
/// would otherwise be copied, but in dense blocks each of those would hold all before it.
bool Reverse::is_kept(const Node& own) const {
  if (own.sources.empty()) return true;
  if (own.stays_wide || own.kind().gives_indices)
    return false;  // as an output, it could be rounded
  if (own.is<Convolution>() || own.is<Attention>()) return true;
  if (const auto* const concat = own.as<Concat>()) {
    const auto has = [&](const NodeKind& kind) {
      return std::ranges::any_of(own.sources,
                                 [&](int part) { return &forward_[part].kind() == &kind; });
    };
    return concat->axis == c_axis && has(convolution_kind) && !has(Concat::node_kind);
  }
  const auto* const step = own.as<Step>();
  if (step && !is_elementwise(*step) && !is_norm(*step)) return true;
  return std::ranges::count(own.sources, own.shape,
                            [&](int source) { return forward_[source].shape; }) > 1;
}

Term Reverse::value_of(int index) {
  if (kept_in_.contains(index)) return part_of(kept_in_.at(index), index);
  Node own = forward_[index];
  if (is_kept(own)) return {graph_, index};
  if (const auto found = recomputed_.find(index); found != recomputed_.end()) return found->second;
  if (is_norm(own)) return recomputed_.emplace(index, normalised(index)).first->second;
  for (int& source : own.sources)
    source = (is_norm(forward_[source]) ? normalised(source) : value_of(source)).index();
  return recomputed_.emplace(index, Term(graph_, add_copy(GraphAccess::nodes(graph_), own)))
      .first->second;
}

Term Reverse::part_of(int concat, int part) {
  const Node& whole = forward_[concat];
  const std::int64_t start = start_of_part(
      forward_, whole, std::ranges::find(whole.sources, part) - whole.sources.begin());
  return {graph_, add_slice(GraphAccess::nodes(graph_), concat, {c_axis, start, 1},
                            forward_[part].shape[c_axis])};
}

Term Reverse::normalised(int norm) {
  const NormStatistics by = statistics_of(norm);
  return (value_of(forward_[norm].sources[0]) + by.shift) * by.inverse_deviation;
}

NormStatistics Reverse::statistics_of(int norm) {
  if (!statistics_.contains(norm)) {
    const Node& own = forward_[norm];
    statistics_.emplace(
        norm, merges_.contains(norm)
                  ? norm_statistics({graph_, merges_.at(norm)}, own.get<Step>(), own.shape)
                  : norm_statistics(*this, value_of(own.sources[0]), own.get<Step>()));
  }
  return statistics_.at(norm);
}

Term Reverse::summed(const Shape& shape, const Term& x, const std::optional<Term>& by) {
  if (shape.elements() == x.shape().elements()) return (by ? x * *by : x).reshaped(shape);
  check_rank("gradient", x.shape(), 1, axis_count);
  const Shape aligned = with_rank(shape, x.shape().size());
  const bool takes_voxels = voxel_count(aligned) == 1 && voxel_count(x.shape()) > 1;
  return summed_at_once(takes_voxels ? voxel_sums(x, by) : (by ? x * *by : x), aligned)
      .reshaped(shape);
}

Term Reverse::voxel_sums(const Term& x, const std::optional<Term>& by) {
  const std::pair key(x.index(), by ? by->index() : -1);
  if (const auto found = voxel_sums_.find(key); found != voxel_sums_.end()) return found->second;
  if (const auto product = factored(x)) return voxel_sums(product->first, by) * product->second;
  Shape shape = x.shape();
  for (std::size_t axis = d_axis; axis < shape.size(); ++axis) shape[axis] = 1;
  return voxel_sums_.emplace(key, summed_at_once(by ? x * *by : x, shape)).first->second;
}

}  // namespace voxfuse::detail
