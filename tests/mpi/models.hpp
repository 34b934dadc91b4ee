// Networks that several tests run.
#pragma once

#include "core/harness/samples.hpp"
#include "core/reference/model.hpp"

namespace voxfuse::test {

inline Model model_of(const Problem& problem) {
  Model model(problem.precision);
  model.output(model.layer(model.input(problem.input), problem));
  return model;
}

inline Model strided_with_pool() {
  return model_of({.input = {2, 3, 17, 14, 21},
                   .out_channels = 6,
                   .stride = 2,
                   .padding = 1,
                   .tail = {{.op = "relu"},
                            {.op = "max_pool3d", .kernel_size = 3, .stride = 2, .padding = 1}}});
}

/// Two levels, as in nnU-Net.
inline Model small_unet(Precision precision = Precision::float32) {
  Model model(precision);
  const auto block = [&](int x, std::int64_t channels, std::int64_t stride = 1) {
    const int layer = model.layer(x, {.out_channels = channels, .stride = stride, .padding = 1});
    return model.norm(layer, 0, {{.op = "leaky_relu"}});
  };
  const int skip = block(block(model.input({1, 1, 14, 10, 12}), 4), 4);
  const int bottom = block(block(skip, 8, 2), 8);
  const int up = model.layer(
      bottom, {.op = Operator::conv_transpose3d, .out_channels = 4, .kernel = 2, .stride = 2});
  const int joined = model.move({up, skip}, {.op = "concat", .axis = 1});
  model.output(model.layer(block(joined, 4), {.out_channels = 3, .kernel = 1}));
  return model;
}

/// Two layers, so that both an input and a stored value need halos.
inline Model two_layers(const Extents& shape, std::int64_t kernel, const std::string& mode,
                        std::int64_t dilation = 1) {
  Model model;
  const Problem layer{.out_channels = shape[1],
                      .kernel = kernel,
                      .padding = kernel / 2 * dilation,
                      .dilation = dilation,
                      .padding_mode = mode};
  model.output(model.layer(model.layer(model.input(shape), layer), layer));
  return model;
}

/// Both headline operators, a strided layer with a pool, and a U-Net.
inline const std::vector<Model>& usual_models() {
  static const std::vector<Model> models{model_of(transpose_355({1, 8, 7, 8, 9}, 8)),
                                         model_of(norm_max(Operator::conv3d, {2, 3, 11, 12, 14})),
                                         strided_with_pool(), small_unet()};
  return models;
}

}  // namespace voxfuse::test
