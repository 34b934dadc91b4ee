#include "core/harness/hard_data.hpp"

#include "core/reference/reference.hpp"

namespace voxfuse::test {
namespace {

Problem layer_of(Operator op, std::int64_t channels, const Steps& tail) {
  return {.op = op,
          .input = {2, channels, 4, 6, 21},
          .out_channels = 10,
          .padding = 1,
          .bias = false,
          .tail = tail};
}

/// The channel on the axis of a weight that has those of one group.
std::int64_t grouped_channel(const Extents& index, std::int64_t first_extent,
                             std::int64_t second_extent, std::int64_t groups) {
  return index[0] / (first_extent / groups) * (second_extent / groups) + index[1];
}

}  // namespace

std::vector<Problem> varied_layers(const Steps& tail) {
  std::vector<Problem> problems;
  for (const Operator op : {Operator::conv3d, Operator::conv_transpose3d}) {
    problems.push_back(layer_of(op, 3, tail));
    problems.push_back(layer_of(op, 18, tail));
    problems.emplace_back(layer_of(op, 9, tail)).stride = 2;
  }
  problems.push_back(layer_of(Operator::conv3d, 40, tail));
  problems.emplace_back(layer_of(Operator::conv3d, 10, tail)).groups = 10;
  Problem& pointwise = problems.emplace_back(layer_of(Operator::conv3d, 18, tail));
  pointwise.kernel = 1;
  pointwise.padding = 0;
  return problems;
}

std::vector<Problem> short_and_long_layers(const Steps& tail) {
  Problem phases = layer_of(Operator::conv_transpose3d, 9, tail);
  phases.stride = 2;
  return {layer_of(Operator::conv3d, 3, tail), layer_of(Operator::conv3d, 24, tail), phases};
}

std::vector<Problem> linear_layers() {
  std::vector<Problem> problems = varied_layers();
  for (const int channels : {3, 24}) {
    problems.push_back(layer_of(Operator::conv3d, channels, {{.op = "add", .by = "conv"}}));
    problems.push_back(
        layer_of(Operator::conv3d, channels, {{.op = "avg_pool3d", .kernel_size = 2}}));
  }
  return problems;
}

std::vector<Extents> telling_voxels(const Problem& problem) {
  return {{0, 1, 2, 3, 10}, {0, 0, 0, 0, 0}, {1, problem.input[1] - 1, 3, 5, 20}, {1, 0, 1, 2, 20}};
}

void check_split_and_whole(const Problem& problem, const Tensors& tensors, const Judging& judging) {
  constexpr std::int64_t fewest_split_terms = 200;
  Setups setups{Setup{}};
  if (terms_per_output(problem) >= fewest_split_terms) {
    setups.push_back({.intermediate = Reuse::recompute});
  }
  check(problem, tensors, setups, judging);
}

void transform(Array& array, const std::function<double(const Extents&, double)>& function) {
  for_each_index(array.shape, [&](const Extents& index, std::size_t position) {
    array.values[position] = rounded(function(index, array.values[position]), Precision::float32);
  });
}

void scale(Array& array, double factor) {
  transform(array, [&](const Extents& /*index*/, double x) { return x * factor; });
}

Tensors with_voxel(const Problem& problem, const Extents& index, double value) {
  Tensors tensors = draw_tensors(problem);
  tensors["input"].at(index) = rounded(value, Precision::float32);
  return tensors;
}

std::int64_t in_channel_of(const Problem& problem, const Extents& weight_index) {
  if (problem.op == Operator::conv_transpose3d) return weight_index[0];
  return grouped_channel(weight_index, problem.out_channels, in_channels(problem), problem.groups);
}

std::int64_t out_channel_of(const Problem& problem, const Extents& weight_index) {
  if (problem.op == Operator::conv3d) return weight_index[0];
  return grouped_channel(weight_index, in_channels(problem), problem.out_channels, problem.groups);
}

std::vector<Part> each_index_of(std::size_t axis, std::int64_t extent) {
  std::vector<Part> parts;
  parts.reserve(static_cast<std::size_t>(extent));
  for (std::int64_t at = 0; at < extent; ++at) {
    parts.emplace_back([=](const Extents& index) { return index[axis] == at; });
  }
  return parts;
}

}  // namespace voxfuse::test
