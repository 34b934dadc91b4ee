// With y = (x - mean) / deviation, and means over the norm's span:
//
//   dx = (dy - mean(dy) - y * mean(dy * y)) / deviation
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "graph/reverse.hpp"
#include "graph/summary.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// It then broadcasts against the norm's source.
Term parameter_on_its_axes(const Term& x, const Step& norm, const Tensor& parameter) {
  const std::vector<Axis> axes =
      norm.kind == StepKind::layer_norm ? norm.over.list : std::vector{Axis::c};
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int nth) { return axes[nth]; });
  Shape five = filled_shape(axis_count, 1);
  for (std::size_t nth = 0; nth < axes.size(); ++nth)
    five[static_cast<std::size_t>(axes[nth])] = parameter.shape()[nth];
  return x.constant(parameter).transposed(order).reshaped(lowered(five, x.shape().size()));
}

/// Two bytes would soon overflow with sums.
Term kept_wide(const Term& x) {
  Nodes& nodes = x.nodes();
  nodes[&origin_of(nodes, x.index()) - nodes.data()].stays_wide = true;
  return x;
}

/// Of x times `by`. Each channel of a group gets the mean of the group's sums.
Term sums_over_span(Reverse& back, const Step& norm, const Term& x,
                    const std::optional<Term>& by = {}) {
  const Shape each = span_sizes(norm, x.shape()).each;
  const Term sums = back.summed(each, x, by);
  if (norm.kind != StepKind::group_norm) return kept_wide(sums);
  const Shape grouped{each[n_axis], norm.groups, each[c_axis] / norm.groups};
  return kept_wide(sums.reshaped(grouped).then(Tail{}.mean(Axis::w, true)).expanded(grouped))
      .reshaped(each);
}

Term mean_over_span(Reverse& back, const Step& norm, const Term& x) {
  return sums_over_span(back, norm, x) * (1 / span_sizes(norm, x.shape()).count);
}

bool is_constant_over_span(const Step& norm, const Shape& shape) {
  const std::vector<bool> spanned = spanned_axes(norm, shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 1 && (spanned[axis] || (norm.kind == StepKind::group_norm && axis == c_axis)))
      return false;
  }
  return true;
}

bool spans_all_voxels(const Step& norm, const Shape& shape) {
  return norm.kind != StepKind::layer_norm && voxel_count(shape) > 1;
}

}  // namespace

Term with_parameters_apart(const Term& x, Step norm, Statistics* merges) {
  const NormOptions options = std::exchange(norm.norm, {.eps = norm.norm.eps});
  const auto parameter = [&](const Tensor& values) {
    return parameter_on_its_axes(x, norm, values);
  };
  Term y = x;
  if (norm.kind == StepKind::stored_batch_norm) {
    const Term scale = (parameter(norm.running_var) + options.eps).then("sqrt").then("reciprocal");
    y = (x - parameter(norm.running_mean)) * scale;
  } else {
    y = x.then(norm);
    if (merges && spans_all_voxels(norm, x.shape()))
      merges->emplace(y.index(), add_statistic(x.nodes(), norm, x.index(), x.shape()));
  }
  if (options.weight) y = y * parameter(options.weight);
  return options.bias ? y + parameter(options.bias) : y;
}

NormStatistics norm_statistics(const Term& merged, const Step& norm, const Shape& source) {
  const auto field = [&](AffineField which) {
    return Term(merged.graph(), add_field(merged.nodes(), merged.index(), which, norm, source));
  };
  return {field(AffineField::shift), field(AffineField::scale)};
}

NormStatistics norm_statistics(Reverse& back, const Term& x, const Step& norm) {
  if (spans_all_voxels(norm, x.shape())) {
    return norm_statistics({x.graph(), add_statistic(x.nodes(), norm, x.index(), x.shape())}, norm,
                           x.shape());
  }
  const Term mean = mean_over_span(back, norm, x);
  // In units of about the deviation, no square overflows or underflows.
  const double root_of_eps = std::sqrt(norm.norm.eps);
  const Term per_unit =
      (mean_over_span(back, norm, (x - mean).then("abs")) + root_of_eps).then("reciprocal");
  const Term variance = mean_over_span(back, norm, squared((x - mean) * per_unit));
  const Term widened = variance + squared(per_unit * root_of_eps);
  return {-mean, widened.then("sqrt").then("reciprocal") * per_unit};
}

void norm_backward(Reverse& back) {
  const Step& norm = back.node().get<Step>();
  Term dy = back.gradient();
  Term scale = back.statistics().inverse_deviation;
  // The norm's weight then costs no pass.
  if (const auto product = factored(dy);
      product &&
      is_constant_over_span(norm, with_rank(product->second.shape(), dy.shape().size()))) {
    dy = product->first;
    scale = scale * product->second;
  }
  const Term drift = sums_over_span(back, norm, dy);
  const Term stretch = sums_over_span(back, norm, dy, back.result());
  const double count = span_sizes(norm, dy.shape()).count;
  back.give(0, ((back.normalised() * stretch + drift) * (-1 / count) + dy) * scale);
}

}  // namespace voxfuse::detail
