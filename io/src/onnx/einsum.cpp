#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "common/text.hpp"
#include "onnx/matrices.hpp"
#include "onnx/movement.hpp"
#include "onnx/statistics.hpp"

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
Names labels_of(const std::string& equation, const Values& factors) {
  const std::size_t arrow = equation.find("->");
  std::istringstream left(equation.substr(0, arrow) + ',');
  Names terms;
  std::size_t unnamed = 0;
  std::string all;
  for (std::string term; std::getline(left, term, ',');) {
    if (terms.size() == factors.size()) return {};
    const std::size_t rank = shape_of(factors[terms.size()]).size();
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

Constant sum_of_products(Builder& builder, const Names& terms,
                         const std::vector<Constant>& factors) {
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

struct Labelled {
  Value value;
  std::string labels;
};

/// Those of `labels` that are among `others`, or else those that are not.
std::string among(std::string labels, const std::string& others, bool wanted = true) {
  std::erase_if(labels, [&](char it) { return (others.find(it) != std::string::npos) != wanted; });
  return labels;
}

Shape extents_under(const Labelled& x, const std::string& labels) {
  Shape shape;
  for (const char label : labels) shape.push_back(shape_of(x.value)[x.labels.find(label)]);
  return shape;
}

/// With these axes, in this order. It is summed over the others.
Value arranged(Builder& builder, const Labelled& x, const std::string& labels) {
  const std::string kept = among(x.labels, labels);
  AxisList summed;
  for (const char label : among(x.labels, labels, false)) summed.push_back(x.labels.find(label));
  AxisList order;
  for (const char label : labels) order.push_back(kept.find(label));
  const Value sum = reduce(builder, x.value, summed, Reduction::sum);
  return transpose(builder, reshape(builder, sum, extents_under(x, kept)), order);
}

/// One batched product, which keeps the labels that are still `needed`.
Labelled contracted(Builder& builder, const Labelled& left, const Labelled& right,
                    const std::string& needed) {
  const std::string shared = among(left.labels, right.labels);
  const std::string batch = among(shared, needed);
  const std::string inner = among(shared, needed, false);
  const std::string rows = among(among(left.labels, shared, false), needed);
  const std::string columns = among(among(right.labels, shared, false), needed);
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    const Shape each{extents_under(x, down).elements(), extents_under(x, across).elements()};
    return reshape(builder, arranged(builder, x, batch + down + across),
                   spliced(each, 0, 0, extents_under(x, batch)));
  };
  const Value first = matrices(left, rows, inner);
  const Value result = matmul(builder, first, matrices(right, inner, columns));
  const Shape each = spliced(extents_under(right, columns), 0, 0, extents_under(left, rows));
  return {reshape(builder, result, spliced(shape_of(result), batch.size(), batch.size() + 2, each)),
          batch + rows + columns};
}

}  // namespace

Value einsum(Builder& builder, std::string equation, const Values& factors) {
  std::erase(equation, ' ');
  const Names terms = labels_of(equation, factors);
  if (terms.empty()) refuse("the equation " + in_quotes(equation) + " does not suit its inputs");
  if (std::ranges::all_of(factors, is_known)) {
    std::vector<Constant> known;
    for (const Value& factor : factors) known.push_back(std::get<Constant>(factor));
    return sum_of_products(builder, terms, known);
  }
  for (const std::string& term : terms) {
    if (std::set(term.begin(), term.end()).size() != term.size()) {
      refuse("a diagonal, as in " + in_quotes(equation) + ", is supported only for constants");
    }
  }
  Labelled result{factors[0], terms[0]};
  for (std::size_t k = 1; k < factors.size(); ++k) {
    std::string needed;
    for (std::size_t later = k + 1; later < terms.size(); ++later) needed += terms[later];
    result = contracted(builder, result, {factors[k], terms[k]}, needed);
  }
  return arranged(builder, result, terms.back());
}

}  // namespace voxfuse::io::detail::onnx
