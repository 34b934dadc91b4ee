#include "plan/planner.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "layout.hpp"
#include "plan/lowering.hpp"
#include "text.hpp"

namespace voxfuse::detail {
namespace {

Value input_value(PassBuilder& builder, const TensorSpec& input) {
  check_input_shape(input.shape);
  check_spec("input", input);
  std::vector<int> axes{0, 1, 2, 3, 4};
  if (input.shape.size() < axis_count) axes.erase(axes.begin());
  return builder.adopt({Buffer::Home::input, input, size_of(input.type)}, axes);
}

void convolve(Schedule& schedule, PassBuilder& builder, Lowering& lowering, Value& value,
              const Convolution& convolution) {
  const Geometry& geometry = *schedule.geometry;
  builder.store(value);
  const int channels = geometry.groups * geometry.out_channels;
  const Index3 voxels = geometry.output();
  value.convolved = true;
  value.extents = {geometry.samples, channels, voxels.d, voxels.h, voxels.w};
  if (bias_of(convolution)) {
    builder.combine(value, Op::add, lowering.constant({}, {channels}, {c_axis}), "bias");
  }
  lowering.save("conv", value);
}

Schedule schedule_with(Intermediate intermediate, const Device& device, const Recipe& recipe,
                       const TensorSpec& input, const std::string& engine) {
  Schedule schedule{.input = input};
  PassBuilder builder(schedule, intermediate, device.bytes_per_second());
  Lowering lowering(schedule, builder, recipe.head, recipe.tail);
  Value value = input_value(builder, input);
  lowering.run(ConstantSource::List::head, recipe.head, value);
  if (recipe.convolution) {
    if (value.axes.size() != input.shape.size()) {
      throw Error("head", text("leaves a value of shape ", value.shape(),
                               "; it must keep every axis for the convolution"));
    }
    schedule.geometry = make_geometry(*recipe.convolution, value.shape());
    schedule.chosen = choose_engine(device, {*schedule.geometry, input.type}, engine);
    convolve(schedule, builder, lowering, value, *recipe.convolution);
  }
  lowering.run(ConstantSource::List::tail, recipe.tail, value);
  builder.write_output(value);
  place_buffers(schedule);
  return schedule;
}

}  // namespace

Schedule make_schedule(const Device& device, const Recipe& recipe, const TensorSpec& input,
                       const PlanOptions& options) {
  const std::size_t limit =
      std::min(options.workspace_limit, options.workspace ? options.workspace->bytes() : SIZE_MAX);
  Schedule schedule = schedule_with(options.intermediate, device, recipe, input, options.engine);
  std::size_t least = schedule.workspace_bytes;
  if (least <= limit) return schedule;
  if (options.intermediate == Intermediate::cheapest) {
    for (const Intermediate other : {Intermediate::recompute, Intermediate::store}) {
      schedule = schedule_with(other, device, recipe, input, options.engine);
      if (schedule.workspace_bytes <= limit) return schedule;
      least = std::min(least, schedule.workspace_bytes);
    }
  }
  throw Error("workspace",
              text("is limited to ", limit, " bytes; this plan needs at least ", least));
}

ChosenEngine choose_engine(const Device& device, const Problem& problem,
                           const std::string& forced) {
  ChosenEngine chosen;
  std::string names;
  for (const EngineEntry& entry : device.engines()) {
    names += (names.empty() ? "" : ", ") + entry.name;
    if (!forced.empty() && entry.name != forced) continue;
    Offer offer = entry.offer(problem);
    if (!offer.engine) {
      if (!forced.empty()) {
        throw Error("engine", text("is \"", forced, "\", which declines: ", offer.refusal));
      }
      chosen.reasons.push_back(text(entry.name, " declines: ", offer.refusal));
      continue;
    }
    chosen.reasons.push_back(text(entry.name, forced.empty() ? "" : ", as the options require",
                                  ": an estimated ", offer.engine->seconds() * 1e3, " ms a pass"));
    if (!chosen.engine || offer.engine->seconds() < chosen.engine->seconds()) {
      chosen.name = entry.name;
      chosen.engine = std::move(offer.engine);
    }
  }
  if (!chosen.engine) {
    throw Error("engine", text("is \"", forced, "\"; ", device.name(), " offers ", names));
  }
  return chosen;
}

}  // namespace voxfuse::detail
