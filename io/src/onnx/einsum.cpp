#include "onnx/algebra.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "common/text.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

constexpr std::string_view ellipsis = "...";
/// Stand for the axes of an ellipsis, which broadcast from the last. They sort before letters.
constexpr std::string_view unnamed_axes = "01234567";

std::string with_unnamed(std::string term, std::size_t count) {
  const std::size_t at = term.find(ellipsis);
  if (at == std::string::npos) return term;
  return term.replace(at, ellipsis.size(), unnamed_axes.substr(unnamed_axes.size() - count));
}

/// A label for each axis of each factor, and last of the result. Empty if they do not suit.
Names labels_of(const std::string& equation, const std::vector<Constant>& factors) {
  const std::size_t arrow = equation.find("->");
  std::istringstream left(equation.substr(0, arrow) + ',');
  Names terms;
  std::size_t unnamed = 0;
  std::string all;
  for (std::string term; std::getline(left, term, ',');) {
    if (terms.size() == factors.size()) return {};
    const std::size_t rank = factors[terms.size()].shape().size();
    const std::size_t spare = rank - std::min(rank, with_unnamed(term, 0).size());
    unnamed = std::max(unnamed, spare);
    all += terms.emplace_back(with_unnamed(term, spare));
    if (terms.back().size() != rank) return {};
  }
  if (terms.size() != factors.size()) return {};
  std::string result(ellipsis);
  for (char label = 'A'; label <= 'z'; ++label) {
    if (std::ranges::count(all, label) == 1) result += label;
  }
  result = with_unnamed(arrow == std::string::npos ? result : equation.substr(arrow + 2), unnamed);
  for (const char label : result) {
    if (all.find(label) == std::string::npos || std::ranges::count(result, label) > 1) return {};
  }
  terms.push_back(result);
  return terms;
}

/// One label, with how far each factor and the result move along it.
struct EinsumLoop {
  std::int64_t extent = 1;
  Integers strides{};
};

/// Calls `visit` with the positions in all tensors, for each combination of the loops from `level`.
template <class Visit>
void run_loops(const std::vector<EinsumLoop>& loops, std::size_t level, Integers& positions,
               const Visit& visit) {
  if (level == loops.size()) return visit(positions);
  const EinsumLoop& loop = loops[level];
  for (std::int64_t i = 0; i < loop.extent; ++i) {
    run_loops(loops, level + 1, positions, visit);
    for (std::size_t k = 0; k < positions.size(); ++k) positions[k] += loop.strides[k];
  }
  for (std::size_t k = 0; k < positions.size(); ++k) positions[k] -= loop.extent * loop.strides[k];
}

}  // namespace

Constant einsum(Builder& builder, std::string equation, const std::vector<Constant>& factors) {
  std::erase(equation, ' ');
  const Names terms = labels_of(equation, factors);
  if (terms.empty()) refuse("the equation " + in_quotes(equation) + " does not suit its inputs");
  std::map<char, EinsumLoop> by_label;
  const auto add_tensor = [&](std::size_t k, const Shape& shape) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      EinsumLoop& loop = by_label[terms[k][axis]];
      loop.extent = broadcast({loop.extent}, {shape[axis]})[0];
      loop.strides.resize(terms.size());
      loop.strides[k] += strides_of(shape)[axis];
    }
  };
  for (std::size_t k = 0; k < factors.size(); ++k) add_tensor(k, factors[k].shape());
  Integers extents;
  for (const char label : terms.back()) extents.push_back(by_label[label].extent);
  add_tensor(factors.size(), shape_from(extents));

  std::vector<EinsumLoop> loops;
  std::int64_t products = 1;
  for (const auto& entry : by_label) {
    products = product(products, loops.emplace_back(entry.second).extent);
  }
  constexpr std::int64_t products_per_element = 16;  // take about as long as making one
  builder.allowance().spend(products / products_per_element);
  const bool of_reals = is_real(factors.front().kind());
  Constant sums = builder.allocate(of_reals ? Kind::float64 : Kind::int64, shape_from(extents));
  const auto add_product = [&](const Integers& at) {
    if (of_reals) {
      double term = 1;
      for (std::size_t k = 0; k < factors.size(); ++k) term *= factors[k].real(at[k]);
      return sums.set_real(at.back(), sums.real(at.back()) + term);
    }
    std::uint64_t term = 1;  // which wraps around
    for (std::size_t k = 0; k < factors.size(); ++k) term *= factors[k].whole(at[k]);
    sums.set_whole(at.back(), static_cast<std::int64_t>(sums.whole(at.back()) + term));
  };
  Integers positions(terms.size());
  if (products > 0) run_loops(loops, 0, positions, add_product);
  return builder.converted(sums, factors.front().kind());
}

}  // namespace voxfuse::io::detail::onnx
