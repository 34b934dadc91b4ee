// Products of two values, and attention. A product whose left factor is a softmax of another
// product becomes attention, so that the scores are never stored.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/reverse.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse {
namespace detail {
namespace {

std::int64_t rows_of(const Shape& shape) { return shape[shape.size() - 2]; }
std::int64_t columns_of(const Shape& shape) { return shape[shape.size() - 1]; }

Shape with_matrix(Shape shape, std::int64_t rows, std::int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape[shape.size() - 1] = columns;
  return shape;
}

/// The heads of a token lie side by side, as the next linear layer reads them.
TensorSpec attention_layout(const Node& node, ElementType type) {
  TensorSpec spec = row_major(type, node.shape);
  const std::size_t rank = node.shape.size();
  if (rank < 4 || !node.get<Attention>().has_values) return spec;
  spec.strides[rank - 3] = node.shape[rank - 1];
  spec.strides[rank - 2] = node.shape[rank - 1] * node.shape[rank - 3];
  return spec;
}

std::string attention_settings(const Node& node) {
  const AttentionOptions& options = node.get<Attention>().options;
  return text(node.get<Attention>().has_values, ' ', options.scale.value_or(0), ' ',
              options.causal_offset.value_or(INT64_MAX), options.zero_if_masked);
}

/// The second has a row for each column of the result.
int add_product(Nodes& nodes, int left, int right) {
  const Shape& a = nodes[left].shape;
  const Shape& b = nodes[right].shape;
  const Shape shape =
      broadcast_shape("right", with_matrix(a, rows_of(a), 1), with_matrix(b, 1, rows_of(b)));
  return add_node(nodes, Attention{false, {.scale = 1}}, {left, right}, shape);
}

int add_flipped(Nodes& nodes, int matrices) {
  std::vector<int> order(nodes[matrices].shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 2], order.back());
  return add_transpose(nodes, matrices, order);
}

void product_backward(Reverse& back) {
  if (back.node().get<Attention>().has_values) back.refuse("attention");
  const Term dy = back.gradient();
  Nodes& nodes = dy.nodes();
  for (const std::size_t nth : {0, 1}) {
    if (!back.wants(nth)) continue;
    const int other = add_flipped(nodes, back.source(1 - nth).index());
    const int own = nth == 0 ? dy.index() : add_flipped(nodes, dy.index());
    back.give(nth, {dy.graph(), add_product(nodes, own, other)});
  }
}

/// The sources are the queries, the keys, the values and any biases.
int add_attention(Nodes& nodes, const std::vector<int>& sources, AttentionOptions options) {
  const Shape q = nodes[sources[0]].shape;
  const Shape k = nodes[sources[1]].shape;
  const Shape v = nodes[sources[2]].shape;
  if (columns_of(k) != columns_of(q))
    throw Error("keys",
                text("has shape ", k, "; it must have as many features as the queries ", q));
  if (rows_of(v) != rows_of(k))
    throw Error("values", text("has shape ", v, "; it must have as many tokens as the keys ", k));
  Shape scores =
      broadcast_shape("keys", with_matrix(q, rows_of(q), 1), with_matrix(k, 1, rows_of(k)));
  scores = broadcast_shape("values", scores, with_matrix(v, 1, 1));
  for (const int bias : std::span(sources).subspan(3)) {
    if (broadcast_shape("biases", scores, nodes[bias].shape) != scores)
      throw Error("biases",
                  text("has the shape ", nodes[bias].shape, ", more than the scores' ", scores));
  }
  options.scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(columns_of(q))));
  return add_node(nodes, Attention{true, options}, sources,
                  with_matrix(scores, rows_of(q), columns_of(v)));
}

/// Follows the left factor of a product back, to find scores in it.
class ScoreFinder {
 public:
  ScoreFinder(Nodes& nodes, int weights)
      : nodes_(nodes), whole_(nodes[weights].shape), finest_(whole_) {
    const int softmax = before_reshape(weights);
    const auto* const step = nodes_[softmax].as<Step>();
    const auto last = static_cast<Axis>(axes_of_rank(nodes_[softmax].shape.size()).back());
    if (step && step->kind == StepKind::softmax && step->over.list == std::vector{last} &&
        has_scores(softmax))
      product_ = follow(nodes_[softmax].sources[0], 1);
  }

  /// Nothing unless the weights are a softmax of a product, with biases that one node can take.
  std::optional<int> attention_with(int values) {
    const Shape v = nodes_[values].shape;
    const auto suits = [&](const Bias& bias) { return aligns(bias); };
    if (product_ < 0 || biases_.size() > most_biases || !std::ranges::all_of(biases_, suits) ||
        broadcast_shape("right", whole_, with_matrix(v, 1, 1)) != whole_) {
      return std::nullopt;
    }
    const std::vector<int> factors = nodes_[product_].sources;
    std::vector<int> sources{in_finest(unscaled(factors[0]), nodes_[product_].shape),
                             in_finest(unscaled(factors[1]), nodes_[product_].shape),
                             in_finest(values, whole_)};
    if (std::ranges::count(sources, -1) > 0) return std::nullopt;
    for (const Bias& bias : biases_) sources.push_back(node_of(bias));
    const int result = add_attention(nodes_, sources, {.scale = scale_, .zero_if_masked = false});
    return add_reshape(nodes_, result, with_matrix(whole_, rows_of(whole_), columns_of(v)));
  }

 private:
  struct Bias {
    int reader;        ///< a sum, or a choice between the scores and minus infinity
    std::size_t side;  ///< the source of it that has the scores
    double factor;
  };

  [[nodiscard]] bool has_scores(int value) const {
    const Shape& shape = nodes_[value].shape;
    return shape.size() >= 2 && shape.size() <= axis_count &&
           shape.elements() == whole_.elements() && rows_of(shape) == rows_of(whole_) &&
           columns_of(shape) == columns_of(whole_);
  }

  int before_reshape(int value) {
    if (nodes_[value].shape.size() > finest_.size()) finest_ = nodes_[value].shape;
    const bool is_seen_anew = is_reshape(nodes_[value]) && has_scores(nodes_[value].sources[0]);
    return is_seen_anew ? before_reshape(nodes_[value].sources[0]) : value;
  }

  [[nodiscard]] bool is_minus_infinity(int value) const {
    const auto* const constant = origin_of(nodes_, value).as<Tensor>();
    if (!constant || constant->shape().elements() != 1 || !borrow(*constant).is_on_host())
      return false;
    const void* const data = borrow(*constant).data;
    return constant->type() == ElementType::float32
               ? *static_cast<const float*>(data) == -HUGE_VALF
               : constant->type() == ElementType::float64 &&
                     *static_cast<const double*>(data) == -HUGE_VAL;
  }

  /// Returns the product, or -1.
  int follow(int value, double factor) {
    value = before_reshape(value);
    const Node& node = nodes_[value];
    if (!has_scores(value) || biases_.size() > most_biases) return -1;
    if (const auto* product = node.as<Attention>()) {
      scale_ = factor;
      return product->has_values ? -1 : value;
    }
    const auto* const step = node.as<Step>();
    if (const auto* const number = step ? std::get_if<double>(&step->by.value()) : nullptr) {
      // A number that is added to all scores changes no weight.
      if (step->kind > StepKind::divide || !std::isfinite(*number) ||
          (*number <= 0 && step->kind >= StepKind::multiply))
        return -1;
      const double by = step->kind == StepKind::multiply
                            ? *number
                            : (step->kind == StepKind::divide ? 1 / *number : 1);
      return follow(node.sources[0], factor * by);
    }
    const bool chooses = node.is<Function>() && node.get<Function>() == Function::where;
    if (!chooses && !(step && step->kind == StepKind::add)) return -1;
    for (std::size_t side = chooses ? 1 : 0; side < node.sources.size(); ++side) {
      if (chooses && !is_minus_infinity(node.sources[3 - side])) continue;
      biases_.push_back({value, side, factor});
      if (const int product = follow(node.sources[side], factor); product >= 0) return product;
      biases_.pop_back();
    }
    return -1;
  }

  /// The same view of what a factor was before a number scaled it. The scores get that number.
  int unscaled(int value) {
    Node node = nodes_[value];
    const auto* const step = node.as<Step>();
    const auto* const number = step ? std::get_if<double>(&step->by.value()) : nullptr;
    // A larger one may be what keeps the products in range.
    constexpr double most = 1024;
    if (number && step->kind == StepKind::multiply && *number > 1 / most && *number < most) {
      scale_ *= *number;
      return node.sources[0];
    }
    if (!node.kind().view) return value;
    const int source = std::exchange(node.sources[0], unscaled(node.sources[0]));
    return node.sources[0] == source ? value : add_copy(nodes_, node);
  }

  /// Without its leading axes of one element.
  [[nodiscard]] Shape shape_of(const Bias& bias) const {
    const Node& reader = nodes_[bias.reader];
    const Shape given =
        reader.sources.size() == 1
            ? lowered(std::get<Tensor>(reader.get<Step>().by.value()).shape(), reader.shape.size())
            : nodes_[reader.sources[reader.is<Step>() ? 1 - bias.side : 0]].shape;
    Shape shape;
    for (const std::int64_t extent : given) {
      if (extent > 1 || !shape.empty()) shape.push_back(extent);
    }
    return shape;
  }

  /// Whether the axes along which it varies are the last of the finest shape too.
  [[nodiscard]] bool aligns(const Bias& bias) const {
    const Shape& scores = nodes_[bias.reader].shape;
    const std::size_t axes = shape_of(bias).size();
    return std::equal(scores.end() - axes, scores.end(), finest_.end() - axes);
  }

  int node_of(const Bias& bias) {
    const Node reader = nodes_[bias.reader];
    const auto add_constant = [&](const Tensor& values) {
      return add_node(nodes_, values, {}, values.shape());
    };
    int value = -1;
    if (reader.is<Function>()) {
      std::vector<int> sources = reader.sources;
      sources[bias.side] = add_constant(on_host({0}, {1}));
      Shape shape;
      for (const int source : sources) shape = broadcast_shape("left", shape, nodes_[source].shape);
      value = add_node(nodes_, Function::where, sources, shape);
    } else if (reader.sources.size() == 1) {
      value = add_constant(TensorAccess::lowered(std::get<Tensor>(reader.get<Step>().by.value()),
                                                 reader.shape.size()));
    } else {
      value = reader.sources[1 - bias.side];
    }
    if (bias.factor != 1) value = add_steps(nodes_, value, Tail{}.multiply(bias.factor), {});
    return add_reshape(nodes_, value, shape_of(bias));
  }

  /// For a factor of a product of this shape; -1 if it is broadcast and would have to change.
  int in_finest(int value, const Shape& product) {
    if (product == finest_) return value;
    const Shape shape =
        with_matrix(finest_, rows_of(nodes_[value].shape), columns_of(nodes_[value].shape));
    return shape.elements() == nodes_[value].shape.elements() ? add_reshape(nodes_, value, shape)
                                                              : -1;
  }

  Nodes& nodes_;
  Shape whole_;
  Shape finest_;  ///< of the shapes that the scores take, the one with the most axes
  std::vector<Bias> biases_;
  double scale_ = 1;
  int product_ = -1;
};

}  // namespace

const NodeKind attention_kind{
    .name = "attention",
    .lower = [](const Node& node, const Shape&) { return Lowered(node.get<Attention>()); },
    .layout = attention_layout,
    .moved_axis = [](const Node&, const Shape&, int) { return -1; },
    .settings = attention_settings,
    .backward = product_backward};

}  // namespace detail

Graph::Value Graph::matmul(const Value& left, const Value& right) {
  const int a = index_of("left", left);
  const int b = index_of("right", right);
  detail::check_rank("left", left.shape(), 2, detail::axis_count);
  detail::check_rank("right", right.shape(), 2, detail::axis_count);
  if (detail::columns_of(left.shape()) != detail::rows_of(right.shape()))
    throw Error("right", detail::text("has shape ", right.shape(),
                                      "; it must have a row for each column of ", left.shape()));
  const std::size_t first = nodes_.size();
  if (const std::optional<int> fused = detail::ScoreFinder(nodes_, a).attention_with(b))
    return value_at(detail::end_call(nodes_, first, *fused));
  return value_at(detail::add_product(nodes_, a, detail::add_flipped(nodes_, b)));
}

Graph::Value Graph::attention(const Value& queries, const Value& keys, const Value& values,
                              const std::vector<Value>& biases, const AttentionOptions& options) {
  std::vector<int> sources;
  for (const auto& [argument, value] :
       {std::pair("queries", &queries), {"keys", &keys}, {"values", &values}}) {
    sources.push_back(index_of(argument, *value));
    detail::check_rank(argument, value->shape(), 2, detail::axis_count);
  }
  if (biases.size() > detail::most_biases)
    throw Error("biases",
                detail::text("has ", biases.size(), " values; the limit is ", detail::most_biases));
  for (const Value& bias : biases) sources.push_back(index_of("biases", bias));
  return value_at(detail::add_attention(nodes_, sources, options));
}

}  // namespace voxfuse
