// Both operators as one sum over the (input, tap, output) triples that meet on each axis.
#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/reference/reference.hpp"

namespace voxfuse::test {
namespace {

struct Link {
  std::int64_t input;
  std::int64_t tap;
  std::int64_t output;
};

struct AxisLinks {
  std::int64_t inputs = 0;
  std::int64_t taps = 0;
  std::int64_t outputs = 0;
  std::vector<Link> links{};
};

using VolumeLinks = std::array<AxisLinks, 3>;

/// The element that a padded position shows, or none for a zero.
std::optional<std::int64_t> source_of(std::int64_t position, std::int64_t extent,
                                      const std::string& mode) {
  if (position >= 0 && position < extent) return position;
  if (mode == "reflect") return position < 0 ? -position : 2 * (extent - 1) - position;
  if (mode == "replicate") return std::clamp<std::int64_t>(position, 0, extent - 1);
  if (mode == "circular") return (position + extent) % extent;
  return std::nullopt;
}

AxisLinks links_along(const Problem& problem, std::size_t axis, std::int64_t inputs) {
  const std::int64_t stride = problem.stride[axis];
  const std::int64_t dilation = problem.dilation[axis];
  const std::int64_t before = problem.padding[axis];
  const std::int64_t padding = before + problem.padding_end.value_or(problem.padding)[axis];
  const std::int64_t span = dilation * (problem.kernel[axis] - 1) + 1;
  const bool transposed = problem.op == Operator::conv_transpose3d;

  AxisLinks result{.inputs = inputs, .taps = problem.kernel[axis]};
  result.outputs = transposed
                       ? (inputs - 1) * stride + span - padding + problem.output_padding[axis]
                       : (inputs + padding - span) / stride + 1;
  for (std::int64_t tap = 0; tap < result.taps; ++tap) {
    for (std::int64_t from = 0; from < (transposed ? inputs : result.outputs); ++from) {
      const std::int64_t to = from * stride + tap * dilation - before;
      if (transposed) {
        if (to >= 0 && to < result.outputs) result.links.push_back({from, tap, to});
      } else if (const auto source = source_of(to, inputs, problem.padding_mode)) {
        result.links.push_back({*source, tap, from});
      }
    }
  }
  return result;
}

/// Adds what one input channel gives to one output channel.
template <class Real>
void accumulate(const VolumeLinks& volume, const double* input, const double* weight,
                double* output) {
  const auto& [depth, height, width] = volume;
  for (const Link& d : depth.links) {
    for (const Link& h : height.links) {
      const double* input_row = input + (d.input * height.inputs + h.input) * width.inputs;
      const double* weight_row = weight + (d.tap * height.taps + h.tap) * width.taps;
      double* output_row = output + (d.output * height.outputs + h.output) * width.outputs;
      for (const Link& w : width.links) {
        output_row[w.output] =
            static_cast<Real>(output_row[w.output] + input_row[w.input] * weight_row[w.tap]);
      }
    }
  }
}

}  // namespace

Array convolve(const Problem& problem, const Array& input, const Tensors& tensors,
               Precision arithmetic) {
  const bool batched = input.shape.size() == 5;
  const Extents& given = input.shape;
  const Extents in_shape = batched ? given : Extents{1, given[0], given[1], given[2], given[3]};
  const VolumeLinks volume{links_along(problem, 0, in_shape[2]),
                           links_along(problem, 1, in_shape[3]),
                           links_along(problem, 2, in_shape[4])};
  const Array& weight = tensors.at("weight");
  const std::int64_t in_per_group = in_shape[1] / problem.groups;
  const std::int64_t out_per_group = problem.out_channels / problem.groups;
  const auto add = arithmetic == Precision::float32 ? accumulate<float> : accumulate<double>;

  Array output = filled(
      {in_shape[0], problem.out_channels, volume[0].outputs, volume[1].outputs, volume[2].outputs},
      0);
  for_each_index({in_shape[0], problem.out_channels, in_per_group}, [&](const Extents& index,
                                                                        std::size_t /*position*/) {
    const std::int64_t sample = index[0];
    const std::int64_t out_channel = index[1];
    const std::int64_t in_channel = out_channel / out_per_group * in_per_group + index[2];
    const Extents filter = problem.op == Operator::conv3d
                               ? Extents{out_channel, index[2], 0, 0, 0}
                               : Extents{in_channel, out_channel % out_per_group, 0, 0, 0};
    add(volume, &input.values.at(position_of({sample, in_channel, 0, 0, 0}, in_shape)),
        &weight.values.at(position_of(filter, weight.shape)),
        &output.at({sample, out_channel, 0, 0, 0}));
  });
  if (problem.bias) {
    const Array& bias = tensors.at("bias");
    for_each_index(output.shape, [&](const Extents& index, std::size_t position) {
      double& element = output.values[position];
      element = rounded(element + bias.values[static_cast<std::size_t>(index[1])], arithmetic);
    });
  }
  if (!batched) output.shape.erase(output.shape.begin());
  return output;
}

}  // namespace voxfuse::test
