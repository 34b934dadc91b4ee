// Where each voxel is repeated, several taps of a kernel meet the same value. Their weights add up
// to those of a transposed convolution: 8 terms for 27, if each extent doubles.
#include <algorithm>
#include <array>

#include "network/rewrites.hpp"
#include "plan/constants.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

constexpr std::array axes{&Index3::d, &Index3::h, &Index3::w};

/// Without its weight.
std::optional<ConvTranspose3d> merged_layer(const Conv3d& layer, Index3 repeats) {
  const Triple end = layer.padding_end.value_or(layer.padding);
  const Shape& kernel = layer.weight.shape();
  const auto cropped = [&](const Triple& padding) {
    return Triple{kernel[d_axis] - 1 - padding.d, kernel[h_axis] - 1 - padding.h,
                  kernel[w_axis] - 1 - padding.w};
  };
  const auto is_valid = [](const Triple& crop) { return std::min({crop.d, crop.h, crop.w}) >= 0; };
  if (layer.stride != Triple(1) || layer.dilation != Triple(1) ||
      layer.padding_mode != PaddingMode::zeros || !is_valid(cropped(layer.padding)) ||
      !is_valid(cropped(end))) {
    return std::nullopt;
  }
  return ConvTranspose3d{.bias = layer.bias,
                         .stride = {repeats.d, repeats.h, repeats.w},
                         .padding = cropped(layer.padding),
                         .padding_end = cropped(end),
                         .groups = layer.groups};
}

Shape merged_shape(const Conv3d& layer, Index3 repeats) {
  const Shape& shape = layer.weight.shape();
  return {shape[1] * layer.groups, shape[0] / layer.groups, shape[d_axis] + repeats.d - 1,
          shape[h_axis] + repeats.h - 1, shape[w_axis] + repeats.w - 1};
}

Tensor merged_weight(const Device& device, const Conv3d& layer, const Geometry& merged) {
  const Shape& shape = layer.weight.shape();
  const Index3 kernel{static_cast<int>(shape[d_axis]), static_cast<int>(shape[h_axis]),
                      static_cast<int>(shape[w_axis])};
  const Index3 repeats = merged.output_step();
  std::vector<std::int64_t> targets;  // by tap and repeat
  for (int tap = 0; tap < kernel.volume(); ++tap) {
    for (int repeat = 0; repeat < repeats.volume(); ++repeat) {
      Index3 at = RowMajor(repeats).cell(repeat);
      for (const auto axis : axes) at.*axis += kernel.*axis - 1 - RowMajor(kernel).cell(tap).*axis;
      targets.push_back(merged.weight_index(0, 0, 0, at));
    }
  }
  const std::vector<double> weights = values_of(device, layer.weight);
  const Shape wider = merged_shape(layer, repeats);
  std::vector<double> sums(wider.elements());
  auto weight = weights.begin();
  for (int out = 0; out < shape[0]; ++out) {
    for (int in = 0; in < merged.in_channels; ++in) {
      double* const first =
          &sums[merged.weight_index(out / merged.out_channels, out % merged.out_channels, in, {})];
      for (auto target = targets.begin(); target != targets.end(); ++weight) {
        for (int repeat = 0; repeat < repeats.volume(); ++repeat) first[*target++] += *weight;
      }
    }
  }
  return on_host(std::move(sums), wider);
}

}  // namespace

std::optional<Index3> repeats_of(const Nodes& nodes, int index) {
  const Node& node = nodes[index];
  // The taps of a crop, which has no crop of its own, change from block to block.
  if (!node.kind().lower || !node.kind().crop || node.shape.elements() == 0) return std::nullopt;
  const Shape& source = nodes[node.sources[0]].shape;
  const Lowered lowered = node.kind().lower(node, source);
  const auto* const resampling = std::get_if<Resampling>(&lowered);
  if (!resampling || source.size() != node.shape.size()) return std::nullopt;
  PerAxis<int> repeats{};
  auto tap = resampling->taps.begin();
  for (int axis = 0; axis < axis_count; ++axis) {
    const std::int64_t extent = lifted(node.shape)[axis];
    if (extent % lifted(source)[axis] != 0) return std::nullopt;
    repeats[axis] = static_cast<int>(extent / lifted(source)[axis]);
    for (int position = 0; position < extent; ++position, ++tap) {
      if (tap->first != position / repeats[axis] || tap->second != tap->first) return std::nullopt;
    }
  }
  constexpr int most_repeats = 512;  // as the kernel grows with them
  const Index3 voxels{repeats[d_axis], repeats[h_axis], repeats[w_axis]};
  if (repeats[n_axis] > 1 || repeats[c_axis] > 1 || voxels.volume() > most_repeats)
    return std::nullopt;
  return voxels;
}

Nodes with_upsampling_merged(Nodes nodes, const Device& device, const Estimator& estimator) {
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    Node& node = nodes[index];
    const auto* const layer = std::get_if<Conv3d>(node.as<Convolution>());
    if (!layer || readers[index].empty()) continue;
    const int repeated = node.sources[0];
    const std::optional<Index3> repeats = repeats_of(nodes, repeated);
    std::optional<ConvTranspose3d> merged = repeats ? merged_layer(*layer, *repeats) : std::nullopt;
    if (!merged || merged_shape(*layer, *repeats).elements() > max_extent) continue;
    const int source = nodes[repeated].sources[0];
    const Geometry before = make_geometry(*layer, lifted(nodes[repeated].shape));
    Geometry after = before;
    after.transposed = true;
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      AxisGeometry& along = after.axes[axis];
      along.stride = (*repeats).*axes[axis];
      along.input /= along.stride;
      along.kernel += along.stride - 1;
      along.padding = static_cast<int>(merged->padding[axis]);
    }
    const auto pays = [&] {
      const double repeating =
          readers[repeated].size() == 1 ? estimator.pass_seconds(nodes[repeated].shape) : 0;
      // The kernel grows. So that a slight gain takes little memory, weights count as four passes.
      const auto seconds = [&](const Geometry& geometry) {
        return estimator.seconds(geometry) + estimator.pass_seconds({4, geometry.weight_count()});
      };
      return seconds(after) < seconds(before) + repeating;
    };
    if (!estimator.has_layer(name_of(nodes, index), true, pays)) continue;
    merged->weight = merged_weight(device, *layer, after);
    node.work = Convolution(std::move(*merged));
    node.sources = {source};
  }
  return nodes;
}

}  // namespace voxfuse::detail
