#include "core/reference/model.hpp"

#include <array>
#include <utility>

#include "core/reference/reference.hpp"

namespace voxfuse::test {
namespace {

Array with_five_axes(Array array) {
  while (array.shape.size() < 5) array.shape.insert(array.shape.begin() + 2, 1);
  return array;
}

Array with_rank(Array array, std::size_t rank) {
  while (array.shape.size() > rank) array.shape.erase(array.shape.begin() + 2);
  return array;
}

}  // namespace

int Model::add(Node node) {
  nodes_.push_back(std::move(node));
  return static_cast<int>(nodes_.size() - 1);
}

Array Model::drawn(const Extents& shape, std::uint64_t seed) const {
  const Problem problem{.op = Operator::none, .input = shape, .precision = precision_};
  return draw_tensors(problem, nodes_.size() + 1000 * seed).at("input");
}

int Model::layer(int x, Problem layer, int other) {
  const std::size_t rank = shape(x).size();
  const bool convolves = layer.op != Operator::none;
  layer.precision = precision_;
  layer.input = convolves ? with_five_axes(nodes_[x].value).shape : Extents{1};
  Node node{Kind::layer, {x}, layer, draw_tensors(layer, nodes_.size())};
  Tensors named = node.tensors;
  if (other >= 0) {
    node.sources.push_back(other);
    named["other"] = nodes_[other].value;
  }
  Value value{nodes_[x].value, std::array{"", "n", "nc", "ncw", "nchw", "ncdhw"}.at(rank)};
  if (convolves) {
    named["conv"] = value.array =
        with_rank(convolve(layer, with_five_axes(value.array), named, Precision::float64), rank);
  }
  for (const Step& step : layer.tail) {
    const std::size_t axes = value.axes.size();
    const bool is_flat = is_pool(step) && (rank < 5 || axes < 4);
    if (is_flat) value.array = with_five_axes(value.array);
    value = apply_step(step, value, named, Precision::float64);
    if (is_flat) value.array = with_rank(value.array, axes);
    if (!step.save.empty()) named[step.save] = value.array;
  }
  node.value = value.array;
  return add(std::move(node));
}

int Model::steps(int x, const Steps& steps, int other) {
  return layer(x, {.op = Operator::none, .tail = steps}, other);
}

int Model::norm(int x, std::int64_t groups, const Steps& more) {
  const Extents channels{shape(x).at(1)};
  Extents by_channel(shape(x).size() - 1, 1);
  by_channel[0] = channels[0];
  // So large an eps keeps a channel that is nearly constant from magnifying its rounding.
  Problem problem{
      .op = Operator::none,
      .tail = {{.op = groups == 0 ? "instance_norm" : "group_norm",
                .num_groups = groups,
                .weight = "gamma",
                .bias = "beta",
                .eps = 0.05}},
      .operands = {{"gamma", channels}, {"beta", channels}, {"by_channel", by_channel}}};
  problem.tail.insert(problem.tail.end(), more.begin(), more.end());
  return layer(x, problem);
}

int Model::linear(int x, std::int64_t outputs) {
  Node node{
      .kind = Kind::linear,
      .sources = {x},
      .tensors = {{"weight", drawn({outputs, shape(x).back()})}, {"bias", drawn({outputs}, 1)}}};
  node.value = test::linear(nodes_[x].value, node.tensors["weight"], node.tensors["bias"]);
  return add(std::move(node));
}

int Model::move(const std::vector<int>& sources, const Move& move) {
  std::vector<Array> values;
  values.reserve(sources.size());
  for (const int source : sources) values.push_back(nodes_[source].value);
  return add(
      {.kind = Kind::move, .sources = sources, .move = move, .value = apply_move(move, values)});
}

}  // namespace voxfuse::test
