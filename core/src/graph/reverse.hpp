// One sweep of reverse mode, from a graph's last node to its first. It calls the `backward` of each
// node's kind, which adds the nodes for its sources' gradients to the same graph.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/term.hpp"

namespace voxfuse::detail {

/// They broadcast against the norm's source.
struct NormStatistics {
  Term shift;  ///< the negated mean
  Term inverse_deviation;
};

/// For norms of the forward pass, the `Merge` there that has their statistics.
using Statistics = std::map<int, int>;

class Reverse {
 public:
  /// The graph's norms have no parameters; see `with_parameters_apart`.
  Reverse(Graph& graph, const std::vector<int>& inputs, std::set<std::string> weights,
          Statistics merges);

  /// Adds to the gradient of a node of the forward pass.
  void seed(int node, const Term& gradient);
  void run();
  /// Nothing if no output depends on it.
  [[nodiscard]] std::optional<Term> of_input(int node) const { return totals_[node]; }
  [[nodiscard]] std::optional<Term> of_weight(const std::string& name) const;

  // For the rules.

  [[nodiscard]] const Node& node() const { return forward_[index_]; }
  [[nodiscard]] const Shape& source_shape(std::size_t nth = 0) const {
    return forward_[node().sources[nth]].shape;
  }
  /// Of the node's value, and in its shape.
  [[nodiscard]] Term gradient() const { return totals_[index_].value(); }  // NOLINT: it has one
  /// Values of the forward pass. Those that are cheap are computed again.
  [[nodiscard]] Term source(std::size_t nth = 0) { return value_of(node().sources[nth]); }
  [[nodiscard]] Term result() { return value_of(index_); }
  [[nodiscard]] bool computes_source_again() const { return !is_kept(forward_[node().sources[0]]); }
  /// Of the node's step, unless it is a number.
  [[nodiscard]] Term operand();
  /// A norm's result in nodes that no other reader shares, so that they fuse and are not stored.
  [[nodiscard]] Term normalised() { return normalised(index_); }
  [[nodiscard]] NormStatistics statistics() { return statistics_of(index_); }

  [[nodiscard]] bool wants(std::size_t nth) const { return varies_[node().sources[nth]]; }
  [[nodiscard]] bool wants(const Tensor& weight) const;
  /// The gradient, times `by`, is summed along the axes along which the source was broadcast.
  void give(std::size_t nth, const Term& gradient, const std::optional<Term>& by = {});
  /// It has as many elements as the weight.
  void give(const Tensor& weight, const Term& gradient);
  [[noreturn]] void refuse(const std::string& what) const;

  /// Of x, times `by`, down to a shape that broadcasts against it. Sums over all voxels are shared,
  /// so that those of a norm and of its parameters read their tensors once.
  [[nodiscard]] Term summed(const Shape& shape, const Term& x, const std::optional<Term>& by = {});

 private:
  [[nodiscard]] bool is_kept(const Node& own) const;
  [[nodiscard]] Term value_of(int index);
  [[nodiscard]] Term part_of(int concat, int part);
  [[nodiscard]] Term normalised(int norm);
  [[nodiscard]] NormStatistics statistics_of(int norm);
  [[nodiscard]] Term voxel_sums(const Term& x, const std::optional<Term>& by);

  Graph& graph_;
  Nodes forward_;
  std::set<std::string> weights_;
  Statistics merges_;
  std::vector<bool> varies_;  ///< with something whose gradient is wanted
  std::vector<std::optional<Term>> totals_;
  std::map<std::string, Term> weight_totals_;
  std::map<int, int> kept_in_;  ///< for a part of a concatenation that is kept, that node
  std::map<int, Term> recomputed_;
  std::map<int, NormStatistics> statistics_;
  std::map<std::pair<int, int>, Term> voxel_sums_;
  int index_ = 0;
};

/// If x is a product with a factor that is the same for all voxels: the rest, and that factor.
std::optional<std::pair<Term, Term>> factored(const Term& x);

// In norm_gradients.cpp.

/// A norm as a plain one, and steps for its parameters. Its statistics are added to `merges`,
/// unless that is null.
Term with_parameters_apart(const Term& x, Step norm, Statistics* merges);
NormStatistics norm_statistics(Reverse& back, const Term& x, const Step& norm);
/// From their `Merge`.
NormStatistics norm_statistics(const Term& merged, const Step& norm, const Shape& source);
void norm_backward(Reverse& back);

// In graph/kinds.

void convolution_backward(Reverse& back);
void step_backward(Reverse& back);
void pool_backward(Reverse& back);

}  // namespace voxfuse::detail
