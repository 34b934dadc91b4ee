#include "streaming/sweep_part.hpp"

#include <algorithm>
#include <utility>

#include "network/estimator.hpp"
#include "plan/constants.hpp"
#include "sweeps/block_schedule.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {
namespace {

/// Far above any budget, and low enough that sums of such sizes do not overflow.
constexpr std::size_t most_buffer_bytes = std::size_t{1} << 60U;

}  // namespace

NetworkOptions StreamSetting::options_for(bool transforms) const {
  NetworkOptions narrowed = options;
  for (const EngineEntry& entry : device->engines()) {
    if (!transforms && entry.transforms_weights) narrowed.without_engines.push_back(entry.name);
  }
  return narrowed;
}

double StreamSetting::saved_by_transforms(const Geometry& layer) const {
  const auto seconds = [&](bool transforms) {
    const NetworkOptions narrowed = options_for(transforms);
    const ElementType inner = inner_type_in_blocks(type, options.math);
    return Estimator(*device, narrowed, arithmetic(), inner, false).seconds(layer);
  };
  const auto [known, is_new] = known_savings.emplace(layer, 0);
  if (is_new) {
    const double with = seconds(true);
    const double without = seconds(false);
    if (with < without) known->second = 1 - with / without;
  }
  return known->second;
}

Allocations allocations_for(const StreamSetting& setting, const Footprint& footprint) {
  const std::size_t packing = footprint.widened + footprint.constants;
  if (setting.shares_memory()) {
    return {0, footprint.staging() + footprint.workspace, footprint.constants, packing};
  }
  return {footprint.staging(), footprint.reads + footprint.writes + footprint.workspace,
          footprint.constants, packing};
}

std::size_t budget_for(const StreamSetting& setting, const Allocations& allocations,
                       std::size_t kept) {
  const std::size_t on_host = allocations.pinned + allocations.packing + kept;
  const std::size_t on_device = allocations.on_device + allocations.constants;
  return setting.device->is_cpu() ? on_host + on_device : std::max(on_host, on_device);
}

ElementType held_type(const StreamSetting& setting, const Sweeps& sweeps, int value) {
  const Node& node = sweeps.nodes[value];
  if (node.is<InputPort>() || node.is<OutputPort>()) return setting.type;
  if (node.is<Tensor>() || sweeps.axes[value] == no_volume) return setting.arithmetic();
  const ElementType inner = inner_type_in_blocks(setting.type, setting.options.math);
  return size_of(inner) > size_of(setting.type) ? inner : setting.type;
}

Edges SweepPart::counts(const Edges& edges) const {
  Edges counts{};
  for (std::size_t axis = 0; axis < counts.size(); ++axis)
    counts[axis] = divide_up(region[axis].size(), edges[axis]);
  return counts;
}

Range SweepPart::slab(std::size_t axis, std::int64_t edge, std::int64_t index) const {
  const std::int64_t begin = region[axis].begin + index * edge;
  return {begin, std::min(begin + edge, region[axis].end)};
}

Crop SweepPart::crop(const Region& block) const {
  std::vector<Part> wanted;
  wanted.reserve(sweep->targets.size());
  for (const int target : sweep->targets) {
    const int value = sweeps->boxed(target);
    Box box = all_of(sweeps->nodes[value].shape);
    for (std::size_t axis = 0; axis < block.size(); ++axis) {
      const int position = sweeps->axes[value][axis];
      if (position != no_axis) set_range(box, position, block[axis]);
    }
    wanted.push_back({target, box});
  }
  return {sweeps->nodes, sweep->is_given, std::move(wanted)};
}

PartBuffers SweepPart::buffers(const std::vector<Part>& parts) const {
  PartBuffers buffers;
  for (const Part& part : parts) {
    const Node& node = sweeps->nodes[part.node];
    const ElementType type = held_type(*setting, *sweeps, part.node);
    const Shape& shape = node.is<Summary>() ? node.shape : part.box.extents;
    const std::size_t bytes = round_up(dense_bytes(shape, type), buffer_alignment);
    buffers.specs.push_back(row_major(type, shape));
    buffers.offsets.push_back(buffers.bytes);
    buffers.bytes = std::min(buffers.bytes + bytes, most_buffer_bytes);
    buffers.largest = std::min(std::max(buffers.largest, bytes), most_buffer_bytes);
  }
  return buffers;
}

Footprint SweepPart::footprint(const Crop& crop, const Edges& edges) const {
  const PartBuffers reads = buffers(crop.reads());
  Footprint footprint{.reads = reads.bytes,
                      .writes = buffers(crop.wanted()).bytes,
                      .slots = counts(edges) == Edges{1, 1, 1} ? 1U : 2U};
  for (const Part& part : crop.computed()) {
    const Node& node = sweeps->nodes[part.node];
    if (pads_circularly(node)) footprint.wrapping = reads.largest;
    if (const auto* convolution = node.as<Convolution>()) {
      const auto weights = static_cast<std::size_t>(weight_of(*convolution).shape().elements());
      footprint.widened = std::max(footprint.widened, weights * sizeof(double));
    }
  }
  return footprint;
}

NetworkSchedule SweepPart::schedule(const Crop& crop, bool transforms) const {
  return schedule_block(setting->device, crop, setting->type, buffers(crop.reads()).specs,
                        buffers(crop.wanted()).specs, setting->options_for(transforms));
}

}  // namespace voxfuse::detail
