// A value that knows its graph, so that formulas can be written as formulas. Each operator adds a
// node, and shapes broadcast as in NumPy.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

class Term {
 public:
  Term(Graph& graph, int index) : graph_(&graph), index_(index) {}
  Term(Graph& graph, const Graph::Value& value)
      : Term(graph, GraphAccess::index_of(graph, value)) {}

  [[nodiscard]] Graph& graph() const { return *graph_; }
  [[nodiscard]] Nodes& nodes() const { return GraphAccess::nodes(*graph_); }
  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] Graph::Value value() const { return GraphAccess::value_at(*graph_, index_); }
  /// A copy, as nodes move when one is added.
  [[nodiscard]] Shape shape() const { return nodes()[index_].shape; }

  // These three give other values of its graph.
  [[nodiscard]] Term constant(const Tensor& values) const;
  [[nodiscard]] Term number(double value) const;
  /// Nothing unless it is a step whose operand is a tensor or a value.
  [[nodiscard]] std::optional<Term> operand() const;

  [[nodiscard]] Term then(const Tail& steps) const;
  /// A step in its form for five axes, with no operand.
  [[nodiscard]] Term then(const Step& step) const;
  [[nodiscard]] Term then(std::string_view activation) const;
  [[nodiscard]] Term reshaped(const Shape& shape) const;
  [[nodiscard]] Term transposed(const std::vector<int>& order) const;
  /// Repeated along its axes of one element.
  [[nodiscard]] Term expanded(const Shape& wanted) const;

 private:
  Graph* graph_;
  int index_;
};

Term operator+(const Term& left, const Term& right);
Term operator-(const Term& left, const Term& right);
Term operator*(const Term& left, const Term& right);
Term operator/(const Term& left, const Term& right);
inline Term operator+(const Term& x, double by) { return x.then(Tail{}.add(by)); }
inline Term operator*(const Term& x, double by) { return x.then(Tail{}.multiply(by)); }
inline Term operator-(const Term& x) { return x * -1; }
inline Term operator-(double from, const Term& x) { return -x + from; }
inline Term squared(const Term& x) { return x * x; }
Term computed(Function function, const std::vector<Term>& operands);
/// Zero where the mask is, even for NaN and infinity.
inline Term masked(const Term& x, const Term& mask) {
  return computed(Function::where, {mask, x, x.number(0)});
}

/// With axes of one element before its own.
Shape with_rank(const Shape& shape, std::size_t rank);

struct Addend {
  std::int64_t position;
  double weight = 1;
};
/// A sparse matrix: for each position of a result, those of its source that add up to it.
using Sums = std::vector<std::vector<Addend>>;

Term weighted_sums(const Term& x, std::size_t axis, const Sums& sums);
/// For a source of this extent.
Sums transposed(const Sums& sums, std::int64_t extent);
/// A position of -1 gives zero. It takes no pass if they are evenly spaced.
Term gathered(const Term& x, std::size_t axis, const std::vector<std::int64_t>& positions);

}  // namespace voxfuse::detail
