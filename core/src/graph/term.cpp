#include "graph/term.hpp"

#include <algorithm>
#include <utility>

#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// Steps and gathers take five axes at most.
Shape three_axes_around(const Shape& shape, std::size_t axis) {
  Shape three{1, shape[axis], 1};
  for (std::size_t other = 0; other < shape.size(); ++other) {
    if (other != axis) three[other < axis ? 0 : 2] *= shape[other];
  }
  return three;
}

Term combined(Tail& (Tail::*step)(Operand), const Term& left, const Term& right) {
  const Shape shape = broadcast_shape("operand", left.shape(), right.shape());
  const bool is_flat = shape.size() > axis_count && left.shape() == right.shape();
  const auto aligned = [&](const Term& x) {
    return x.reshaped(is_flat ? three_axes_around(shape, 1) : with_rank(x.shape(), shape.size()));
  };
  const Graph::Value source = aligned(left).value();
  Tail steps;
  (steps.*step)(aligned(right).value());
  return Term(left.graph(), left.graph().apply(source, steps)).reshaped(shape);
}

Term nth_addends(const Term& x, std::size_t axis, const Sums& sums, std::size_t nth) {
  std::vector<std::int64_t> positions;
  std::vector<double> weights;
  for (const std::vector<Addend>& sum : sums) {
    const Addend addend = nth < sum.size() ? sum[nth] : Addend{ResampleTap::fills};
    positions.push_back(addend.position);
    weights.push_back(addend.weight);
  }
  const Term values = gathered(x, axis, positions);
  if (std::ranges::count(weights, 1) == std::ssize(weights)) return values;
  Shape line = filled_shape(x.shape().size(), 1);
  line[axis] = std::ssize(sums);
  return values.then(Tail{}.multiply(on_host(std::move(weights), line)));
}

}  // namespace

Shape with_rank(const Shape& shape, std::size_t rank) {
  Shape result = filled_shape(rank - shape.size(), 1);
  for (const std::int64_t extent : shape) result.push_back(extent);
  return result;
}

Term Term::constant(const Tensor& values) const { return {*graph_, graph_->constant(values)}; }

Term Term::number(double value) const { return constant(on_host({value}, {1})); }

std::optional<Term> Term::operand() const {
  const Node node = nodes()[index_];
  const auto* const step = node.as<Step>();
  if (step && node.sources.size() > 1) return Term(*graph_, node.sources[1]);
  const auto* const values = step ? std::get_if<Tensor>(&step->by.value()) : nullptr;
  if (!values) return std::nullopt;
  return constant(TensorAccess::lowered(*values, node.shape.size()));
}

Term Term::then(const Tail& steps) const { return {*graph_, graph_->apply(value(), steps)}; }

Term Term::then(const Step& step) const {
  Tail steps;
  TailAccess::append(steps, step);
  return then(steps);
}

Term Term::then(std::string_view activation) const { return then(Tail{}.activation(activation)); }

Term Term::reshaped(const Shape& shape) const { return {*graph_, graph_->reshape(value(), shape)}; }

Term Term::transposed(const std::vector<int>& order) const {
  return {*graph_, graph_->transpose(value(), order)};
}

Term Term::expanded(const Shape& wanted) const {
  Term result = reshaped(with_rank(shape(), wanted.size()));
  for (std::size_t axis = 0; axis < wanted.size(); ++axis) {
    if (result.shape()[axis] != wanted[axis])
      result = gathered(result, axis, std::vector<std::int64_t>(wanted[axis]));
  }
  return result;
}

Term operator+(const Term& left, const Term& right) { return combined(&Tail::add, left, right); }

Term operator-(const Term& left, const Term& right) {
  return combined(&Tail::subtract, left, right);
}

Term operator*(const Term& left, const Term& right) {
  return combined(&Tail::multiply, left, right);
}

Term operator/(const Term& left, const Term& right) { return combined(&Tail::divide, left, right); }

Term computed(Function function, const std::vector<Term>& operands) {
  std::vector<Graph::Value> values(operands.size());
  std::ranges::transform(operands, values.begin(), &Term::value);
  Graph& graph = operands.front().graph();
  return {graph, graph.compute(function, values)};
}

Term gathered(const Term& x, std::size_t axis, const std::vector<std::int64_t>& positions) {
  const std::int64_t step = positions.size() > 1 ? positions[1] - positions[0] : 1;
  const auto is_other = [&](std::int64_t one, std::int64_t next) { return next - one != step; };
  if (step != 0 && std::ranges::min(positions) >= 0 &&
      std::ranges::adjacent_find(positions, is_other) == positions.end()) {
    return {x.graph(),
            add_slice(x.nodes(), x.index(), {axis, positions[0], step}, std::ssize(positions))};
  }
  Shape shape = x.shape();
  if (shape.size() <= axis_count)
    return {x.graph(), add_gather(x.nodes(), x.index(), axis, positions)};
  const Term flat = x.reshaped(three_axes_around(shape, axis));
  shape[axis] = std::ssize(positions);
  return gathered(flat, 1, positions).reshaped(shape);
}

/// Each addend of the longest sum takes a gather, so long sums are taken in parts.
Term weighted_sums(const Term& x, std::size_t axis, const Sums& sums) {
  constexpr std::size_t most_addends = 4;
  const std::size_t longest = std::ranges::max(sums, {}, &Sums::value_type::size).size();
  if (longest > most_addends) {
    Sums parts;
    Sums of_parts(sums.size());
    for (std::size_t at = 0; at < sums.size(); ++at) {
      for (std::size_t nth = 0; nth < sums[at].size(); ++nth) {
        if (nth % most_addends == 0) {
          of_parts[at].push_back({std::ssize(parts)});
          parts.emplace_back();
        }
        parts.back().push_back(sums[at][nth]);
      }
    }
    return weighted_sums(weighted_sums(x, axis, parts), axis, of_parts);
  }
  Term total = nth_addends(x, axis, sums, 0);
  for (std::size_t nth = 1; nth < longest; ++nth) total = nth_addends(x, axis, sums, nth) + total;
  return total;
}

Sums transposed(const Sums& sums, std::int64_t extent) {
  Sums result(static_cast<std::size_t>(extent));
  for (std::int64_t at = 0; at < std::ssize(sums); ++at) {
    for (const auto& [position, weight] : sums[at]) result[position].push_back({at, weight});
  }
  return result;
}

}  // namespace voxfuse::detail
