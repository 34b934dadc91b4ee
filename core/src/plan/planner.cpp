#include "plan/planner.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <voxfuse/detail/plan_base.hpp>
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

void convolve(const Geometry& geometry, int splits, PassBuilder& builder, Lowering& lowering,
              Value& value, const Recipe& recipe) {
  const int channels = geometry.groups * geometry.out_channels;
  const Index3 voxels = geometry.output();
  value.convolved = true;
  value.extents = {geometry.samples * splits, channels, voxels.d, voxels.h, voxels.w};
  if (splits > 1) {
    PerAxis<WindowAxis> parts;
    for (int axis = 0; axis < axis_count; ++axis) {
      const int size = axis == n_axis ? splits : 1;
      parts[axis] = {value.extents[axis], value.extents[axis] / size, size, size};
    }
    value = builder.pool(value, Reducer::sum, parts, 1);
  }
  if (bias_of(*recipe.convolution)) {
    builder.combine(value, Op::add, lowering.constant({}, {channels}, {c_axis}), "bias");
  }
  lowering.save("conv", value, steps_of(recipe.tail));
}

double estimate_seconds(const Schedule& schedule, const Device& device) {
  constexpr double launch_seconds = 3e-6;
  // Workspace is charged as one more write, so that a slight gain does not take much memory.
  double seconds = static_cast<double>(schedule.workspace_bytes) / device.bytes_per_second();
  for (const Pass& pass : schedule.passes) {
    const std::size_t bytes = schedule.bytes_of(pass.reads()) + schedule.bytes_of(pass.writes());
    seconds += launch_seconds + static_cast<double>(bytes) / device.bytes_per_second();
    if (std::holds_alternative<Convolve>(pass.work)) seconds += schedule.chosen.engine->seconds();
  }
  return seconds;
}

/// Keeps the cheapest draft that fits the workspace limit.
class Search {
 public:
  Search(const Device& device, const Recipe& recipe, const TensorSpec& input, Math math,
         std::size_t limit)
      : device_(device), recipe_(recipe), input_(input), math_(math), limit_(limit) {}

  /// Starts with no demands, and adds each that the last draft wished for.
  /// Returns the reason if the engine declines the convolution itself.
  std::string try_engine(const EngineEntry& entry, Intermediate intermediate) {
    for (Demands demands;;) {
      Schedule schedule{.input = input_, .chosen = {.name = entry.name, .demands = demands}};
      const std::string refusal = draft(schedule, entry, intermediate);
      const std::string asked = to_string(demands);
      const std::string name = entry.name + (asked.empty() ? "" : " with " + asked);
      if (!refusal.empty()) {
        reasons_.push_back(text(name, " declines: ", refusal));
        return asked.empty() ? refusal : "";
      }
      const Demands wish = schedule.wish.value_or(demands);
      consider(name, std::move(schedule));
      if (demands.covers(wish) || !demands.with(wish).covers(wish)) return {};
      demands = demands.with(wish);
    }
  }

  [[nodiscard]] bool is_over_limit() const { return !best_ && least_workspace_ != SIZE_MAX; }

  Schedule result() && {
    if (least_workspace_ == SIZE_MAX) {
      throw Error("without_engines", text("leaves no engine that takes the problem",
                                          reasons_.empty() ? "" : "; ", joined(reasons_, "; ")));
    }
    if (!best_) {
      throw Error("workspace", text("is limited to ", limit_, " bytes; this plan needs at least ",
                                    least_workspace_));
    }
    best_->chosen.reasons = std::move(reasons_);
    return std::move(*best_);
  }

 private:
  /// Returns the reason if the engine declines.
  std::string draft(Schedule& schedule, const EngineEntry& entry, Intermediate intermediate) const {
    PassBuilder builder(schedule,
                        {.intermediate = intermediate,
                         .bytes_per_second = device_.bytes_per_second(),
                         .rounds_before_norm = math_ == Math::fp16 || math_ == Math::bf16});
    Lowering lowering(schedule, builder, recipe_.head, recipe_.tail);
    Value value = input_value(builder, input_);
    lowering.run(ConstantSource::List::head, recipe_.head, value);
    if (recipe_.convolution) {
      if (value.axes.size() != input_.shape.size()) {
        throw Error("head", text("leaves a value of shape ", value.shape(),
                                 "; it must keep every axis for the convolution"));
      }
      const Geometry geometry = make_geometry(*recipe_.convolution, value.shape());
      builder.store(value);
      const TensorSpec& source = schedule.buffers[value.source.buffer].spec;
      Offer offer = entry.offer({.geometry = geometry,
                                 .type = schedule.arithmetic(),
                                 .demands = schedule.chosen.demands,
                                 .may_round = math_ != Math::fp32,
                                 .may_split = intermediate == Intermediate::cheapest,
                                 .input = strided(value.source, source.type, source.strides)});
      if (!offer.engine) return offer.refusal;
      schedule.geometry = geometry;
      schedule.chosen.engine = std::move(offer.engine);
      convolve(geometry, schedule.chosen.engine->splits(), builder, lowering, value, recipe_);
    }
    lowering.run(ConstantSource::List::tail, recipe_.tail, value);
    builder.write_output(value);
    place_buffers(schedule);
    return {};
  }

  void consider(const std::string& name, Schedule schedule) {
    const double seconds = estimate_seconds(schedule, device_);
    const bool fits = schedule.workspace_bytes <= limit_;
    reasons_.push_back(text(name, ": an estimated ", seconds * 1e3, " ms in ",
                            schedule.passes.size(), " pass(es)",
                            fits ? "" : ", but over the workspace limit"));
    least_workspace_ = std::min(least_workspace_, schedule.workspace_bytes);
    if (!fits || (best_ && seconds >= best_seconds_)) return;
    best_seconds_ = seconds;
    best_ = std::move(schedule);
  }

  const Device& device_;
  const Recipe& recipe_;
  const TensorSpec& input_;
  Math math_;
  std::size_t limit_;
  std::size_t least_workspace_ = SIZE_MAX;
  std::optional<Schedule> best_;
  double best_seconds_ = 0;
  std::vector<std::string> reasons_;
};

/// The engines of all builds, so that one set of options serves every machine.
constexpr std::array<std::string_view, 4> known_engines{"portable", "stencil", "mma", "wgmma"};

std::vector<EngineEntry> candidates(const Device& device, const Recipe& recipe,
                                    const PlanOptions& options) {
  const auto has = [](const auto& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  const std::vector<std::string> offered = engine_names(device);
  for (const std::string& name : options.without_engines) {
    if (!has(known_engines, name) && !has(offered, name)) {
      throw Error("without_engines",
                  text("names \"", name, "\"; the engines are ", joined(known_engines)));
    }
  }
  if (!recipe.convolution) return {EngineEntry{}};
  const std::string& forced = options.engine;
  if (!forced.empty() && !has(offered, forced)) {
    throw Error("engine",
                text("is \"", forced, "\"; ", device.name(), " offers ", joined(offered)));
  }
  if (has(options.without_engines, forced)) {
    throw Error("engine", text("is \"", forced, "\", which without_engines leaves out"));
  }
  std::vector<EngineEntry> entries = device.engines();
  std::erase_if(entries, [&](const EngineEntry& entry) {
    return forced.empty() ? has(options.without_engines, entry.name) : entry.name != forced;
  });
  return entries;
}

}  // namespace

Schedule make_schedule(const Device& device, const Recipe& recipe, const TensorSpec& input,
                       const PlanOptions& options) {
  const std::size_t limit =
      std::min(options.workspace_limit, options.workspace ? options.workspace->bytes() : SIZE_MAX);
  Search search(device, recipe, input, options.math, limit);
  const std::vector<EngineEntry> entries = candidates(device, recipe, options);
  const auto try_engines = [&](Intermediate intermediate) {
    for (const EngineEntry& entry : entries) {
      const std::string refusal = search.try_engine(entry, intermediate);
      if (!refusal.empty() && !options.engine.empty()) {
        throw Error("engine", text("is \"", entry.name, "\", which declines: ", refusal));
      }
    }
  };
  try_engines(options.intermediate);
  if (search.is_over_limit() && options.intermediate == Intermediate::cheapest) {
    try_engines(Intermediate::recompute);
    try_engines(Intermediate::store);
  }
  return std::move(search).result();
}

}  // namespace voxfuse::detail
