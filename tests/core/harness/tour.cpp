#include "core/harness/tour.hpp"

#include <vector>

#include "core/harness/samples.hpp"

namespace voxfuse::test {
namespace {

using Body = std::function<void(const Stop&)>;

void visit(const Body& body, const Problem& problem, const Setup& setup = {}) {
  body({problem, draw_tensors(problem), setup});
}

/// Short and long sums, with and without phases.
std::vector<Problem> dense_layers() {
  std::vector<Problem> layers;
  for (const int channels : {3, 40}) {
    layers.push_back({.input = {1, channels, 2, 6, 21}, .out_channels = 12, .padding = 1});
    layers.push_back({.op = Operator::conv_transpose3d,
                      .input = {1, 2 * channels, 2, 3, 11},
                      .out_channels = 12,
                      .stride = 2,
                      .padding = 1});
  }
  return layers;
}

void visit_ends(const Body& body) {
  const Step norm{.op = "instance_norm"};
  for (Problem layer : dense_layers()) {
    for (const Math math : {Math::fp32, Math::tf32}) {
      // Unlike the cheapest plan, this one never splits a sum.
      const Setup setup{.intermediate = Reuse::recompute, .math = math};
      for (const Steps& tail :
           {Steps{{.op = "sigmoid"}, {.op = "multiply", .by = "conv"}},
            Steps{{.op = "max_pool3d", .kernel_size = 2}}, Steps{{.op = "softmax", .over = "c"}},
            Steps{norm, {.op = "max", .over = "c"}}}) {
        layer.tail = tail;
        visit(body, layer, setup);
      }
      layer.tail.clear();
      // A tile with NaN leaves the tensor cores.
      body({layer, with_spoilt_voxels(layer, not_a_number), setup});
    }
    layer.tail = {norm};
    visit(body, layer);
    visit(body, layer, {.intermediate = Reuse::store});
  }
}

void visit_geometries(const Body& body) {
  for (const int size : {3, 5, 7}) {
    for (const int depth : {1, size}) {
      visit(body, {.input = {1, 5, 3, 6, 13},
                   .out_channels = 5,
                   .kernel = {depth, size, size},
                   .padding = {depth / 2, size / 2, size / 2},
                   .groups = 5});
    }
  }
  visit(body,
        {.input = {2, 2, 3, 9, 70}, .out_channels = 3, .padding = 1, .padding_mode = "reflect"});
  visit(body, {.input = {1, 16, 3, 7, 21}, .out_channels = 70, .stride = 2, .padding = 1});
  visit(body, {.input = {2, 100, 2, 3, 4}, .out_channels = 20, .padding = 1});
  visit(body, {.input = {2, 9, 2, 3, 13}, .out_channels = 17, .kernel = 1});
  for (const int channels : {3, 9})
    visit(body, {.input = {2, 9, 2, 2, 13}, .out_channels = channels, .kernel = 1});
}

/// The engines that march through planes have a kernel for each length of sum.
void visit_marches(const Body& body) {
  const Step norm{.op = "instance_norm"};
  for (const Math math : {Math::fp32, Math::tf32}) {
    for (const int channels : {1, 4}) {
      for (const Steps& tail : {Steps{norm}, Steps{{.op = "max_pool3d", .kernel_size = 2}}}) {
        visit(body,
              {.input = {1, channels, 5, 4, 8}, .out_channels = 5, .padding = 1, .tail = tail},
              {.math = math});
      }
    }
    for (const int size : {3, 5}) {
      const Problem depthwise{.input = {1, 2, 3, 5, 20},
                              .out_channels = 2,
                              .kernel = size,
                              .padding = size / 2,
                              .groups = 2,
                              .tail = {norm}};
      body({depthwise, with_spoilt_voxels(depthwise, not_a_number), {.math = math}});
    }
  }
}

void visit_types_and_layouts(const Body& body) {
  const Setup channels_last{.input = Layout::channels_last, .output = Layout::channels_last};
  const Problem layer{.input = {1, 16, 2, 5, 11},
                      .out_channels = 8,
                      .padding = 1,
                      .tail = {{.op = "instance_norm"}}};
  for (const Precision precision : {Precision::float32, Precision::float64, Precision::float16}) {
    visit(body, with_precision(layer, precision), channels_last);
    visit(body, with_precision(layer, precision), {.output = Layout::ghost_cells});
    // Just large enough to be transposed.
    const Problem left{.op = Operator::none,
                       .input = {2, 5, 13, 21, 49},
                       .precision = precision,
                       .tail = {{.op = "relu"}}};
    visit(body, left, {.input = Layout::left, .output = Layout::left});
  }
  visit(body, with_precision(layer, Precision::bfloat16));
  visit(body, with_precision(layer, Precision::float16), {.math = Math::fp16});
}

void visit_steps_alone(const Body& body) {
  for (const Step& step :
       {Step{.op = "avg_pool3d", .kernel_size = 2},
        Step{.op = "max_pool3d", .kernel_size = 3, .stride = PerAxis(2), .padding = 1},
        Step{.op = "layer_norm", .over = "w"}, Step{.op = "group_norm", .num_groups = 2},
        Step{.op = "softmax", .over = "dhw"}, Step{.op = "logsumexp", .over = "c"},
        Step{.op = "sum", .over = "nh"}}) {
    visit(body, small_layer(Operator::none, {step}));
  }
}

}  // namespace

void for_each_stop(const Body& body) {
  visit_ends(body);
  visit_geometries(body);
  visit_marches(body);
  visit_types_and_layouts(body);
  visit_steps_alone(body);
}

}  // namespace voxfuse::test
