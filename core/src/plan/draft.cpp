#include "plan/draft.hpp"

#include <algorithm>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "plan/arguments.hpp"
#include "plan/lowering.hpp"
#include "plan/transposition.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifetimes.hpp"

namespace voxfuse::detail {
namespace {

/// The axes of a tensor before any reduction.
std::vector<int> all_axes(const Shape& shape) {
  std::vector<int> axes{n_axis, c_axis, d_axis, h_axis, w_axis};
  if (shape.size() < axis_count) axes.erase(axes.begin());
  return axes;
}

/// The output's axes are not known before the draft. If it loses some, the input stands in for it.
bool has_channels_last(const Request& request) {
  const std::optional<TensorSpec>& output = request.options.output;
  const std::size_t rank = request.input.shape.size();
  const bool is_given = output && output->shape.size() == rank && output->strides.size() == rank;
  const TensorSpec& spec = is_given ? *output : request.input;
  return order_of(spec, all_axes(spec.shape)) == Order::channels_last;
}

bool has_softmax(const Tail& tail) {
  return std::ranges::count(steps_of(tail), StepKind::softmax, &Step::kind) > 0;
}

Value input_value(Schedule& schedule, PassBuilder& builder, bool may_transpose) {
  TensorSpec spec = schedule.input;
  const std::vector<int> axes = all_axes(spec.shape);
  if (may_transpose && transposing_pays(spec, axes)) {
    spec = row_major(spec.type, spec.shape);
    schedule.transposed_input = {spec};
  }
  return builder.adopt({Buffer::Home::input, spec, size_of(spec.type)}, axes);
}

void plan_output_layout(Schedule& schedule, const PlanOptions& options, bool may_transpose) {
  if (options.output) check_output(schedule, *options.output);
  schedule.likely_output = options.output.value_or(
      laid_out_like(schedule.input, schedule.output_shape, schedule.output_axes));
  if (may_transpose && transposing_pays(schedule.likely_output, schedule.output_axes)) {
    schedule.transposed_output = {row_major(schedule.output_type, schedule.output_shape)};
  }
}

void convolve(const Geometry& geometry, int split_k, PassBuilder& builder, Lowering& lowering,
              Value& value, const Recipe& recipe) {
  const int channels = geometry.groups * geometry.out_channels;
  const Index3 voxels = geometry.output();
  value.convolved = true;
  value.extents = {geometry.samples, channels, voxels.d, voxels.h, voxels.w};
  if (split_k > 1) builder.store_in_parts(value, split_k);
  if (bias_of(*recipe.convolution)) {
    builder.combine(value, Op::add, lowering.constant({}, {channels}, {c_axis}), "bias");
  }
  lowering.save("conv", value, steps_of(recipe.tail));
}

Epilogue epilogue_of(const Pass& pass) {
  const auto is_by_channel = [](const PlannedStep& step) {
    const Op op = step.instruction.op;
    return op != Op::keep && !is_line(op) && !step.operand.varies_by_voxel();
  };
  const auto is_function = [](const PlannedStep& step) {
    return step.instruction.op == Op::function;
  };
  Epilogue epilogue{.steps_by_channel = std::ranges::all_of(pass.steps, is_by_channel),
                    .functions = static_cast<int>(std::ranges::count_if(pass.steps, is_function)),
                    .stores = static_cast<bool>(pass.store),
                    .across = pass.across,
                    .reducer = pass.statistic.reducer};
  const Pooling& pooling = pass.pooling;
  if (pass.pooled) epilogue.windows = {pooling.d.outputs, pooling.h.outputs, pooling.w.outputs};
  return epilogue;
}

/// Gives each constant and each temporary its offset. Temporaries that are never alive together
/// share memory.
void place_buffers(Schedule& schedule) {
  for (Buffer& buffer : schedule.buffers) {
    if (buffer.home != Buffer::Home::constant) continue;
    buffer.offset = schedule.constant_bytes;
    schedule.constant_bytes += round_up(buffer.bytes(), buffer_alignment);
  }

  std::vector<Lifetime> lives(schedule.buffers.size());
  for (std::size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    for (const int index : schedule.passes[pass].reads()) lives[index].last = pass;
    for (const int index : schedule.passes[pass].writes()) {
      Buffer& buffer = schedule.buffers[index];
      Lifetime& life = lives[index];
      if (!life.offset && buffer.home == Buffer::Home::workspace && buffer.bytes() > 0)
        life = {buffer.bytes() + buffer.padding, pass, pass, &buffer.offset};
      life.last = pass;
    }
  }
  schedule.workspace_bytes = place_by_lifetime(lives);
  for (std::optional<Transposed>* copy :
       {&schedule.transposed_input, &schedule.transposed_output}) {
    if (!*copy) continue;
    (*copy)->offset = round_up(schedule.workspace_bytes, buffer_alignment);
    schedule.workspace_bytes = (*copy)->offset + (*copy)->bytes();
  }
}

}  // namespace

Draft make_draft(const Request& request, const EngineEntry& entry, const Demands& demands,
                 const Approach& approach) {
  const Recipe& recipe = request.recipe;
  const Math math = request.options.math;
  check_input_shape(request.input.shape);
  check_spec("input", request.input);
  const std::optional<Links>& links = recipe.links;
  const std::optional<TensorSpec>& output = request.options.output;
  const bool has_output = !links || links->has_output;
  Draft draft{{.input = request.input,
               .output_type = links && output ? output->type : request.input.type,
               .links = links,
               .chosen = {.name = entry.name,
                          .demands = demands,
                          .transforms_weights = entry.transforms_weights}}};
  Schedule& schedule = draft.schedule;
  PassBuilder builder(schedule, {.intermediate = approach.intermediate,
                                 .bytes_per_second = request.device.facts().bytes_per_second,
                                 .rounds_before_norm = math == Math::fp16 || math == Math::bf16,
                                 .channels_last = has_channels_last(request)});
  Lowering lowering(schedule, builder, recipe.head, recipe.tail);
  Value value = input_value(schedule, builder, approach.may_transpose_input);
  lowering.run(ConstantSource::List::head, recipe.head, value);
  const Links::Table* const prologue = links && links->prologue ? &*links->prologue : nullptr;
  if (recipe.convolution) {
    if (value.axes.size() != request.input.shape.size()) {
      throw Error("head", text("leaves a value of shape ", value.shape(),
                               "; it must keep every axis for the convolution"));
    }
    const Geometry geometry = make_geometry(*recipe.convolution, value.shape());
    builder.store(value);
    const auto ask = [&](bool has_prologue) {
      const TensorSpec& source = schedule.buffers[value.source.buffer].spec;
      return entry.offer({.geometry = geometry,
                          .type = schedule.arithmetic(),
                          .demands = demands,
                          .may_round = math != Math::fp32,
                          .may_split_k = approach.may_split_k,
                          .precedes_softmax = has_softmax(recipe.tail),
                          .input = strided(value.source, source.type, source.strides),
                          .has_prologue = has_prologue,
                          .stores_channels_last = has_channels_last(request),
                          .format = recipe.format});
    };
    Offer offer = ask(prologue != nullptr);
    value.with_prologue = prologue && offer.engine && offer.engine->applies_prologue();
    if (prologue && !value.with_prologue) {
      builder.apply_prologue(value, *prologue);
      builder.store_rounded(value);
      offer = ask(false);
    }
    if (!offer.engine) return {.schedule = {}, .refusal = offer.refusal};
    schedule.geometry = geometry;
    schedule.chosen.engine = std::move(offer.engine);
    convolve(geometry, schedule.split_k(), builder, lowering, value, recipe);
  } else if (prologue) {
    builder.apply_prologue(value, *prologue);
  }
  lowering.run(ConstantSource::List::tail, recipe.tail, value);
  if (links && links->summary && !links->statistics) {
    builder.leave_statistics(value, {*links->summary, Outcome::partial},
                             span_over({d_axis, h_axis, w_axis}), *links);
  }
  if (has_output) builder.write_output(value);
  for (const Pass& pass : schedule.passes) {
    if (!std::holds_alternative<Convolve>(pass.work)) continue;
    std::string refusal = schedule.chosen.engine->refusal_of(epilogue_of(pass));
    if (!refusal.empty()) return {.schedule = {}, .refusal = std::move(refusal)};
  }
  if (has_output) plan_output_layout(schedule, request.options, approach.may_transpose_output);
  place_buffers(schedule);
  return draft;
}

namespace {

/// Each thread then stores to sectors of its own.
bool pools_into_other_layout(const Schedule& schedule, const Pass& pass) {
  const auto is_channels_last = [](const TensorSpec& spec) {
    return spec.shape.size() == axis_count && spec.shape[c_axis] > 1 && spec.strides[c_axis] == 1;
  };
  return std::holds_alternative<MapTiling>(pass.work) && pass.pooled &&
         schedule.buffers[pass.pooled.buffer].home == Buffer::Home::output &&
         is_channels_last(schedule.likely_output) &&
         !is_channels_last(schedule.buffers[pass.source.buffer].spec);
}

}  // namespace

double estimate_seconds(const Schedule& schedule, const Device& device) {
  const auto moving = [&](std::size_t bytes) {
    return static_cast<double>(bytes) / device.facts().bytes_per_second;
  };
  // Workspace is charged as one more write, so that a slight gain does not take much memory.
  double seconds = moving(schedule.workspace_bytes);
  for (const Pass& pass : schedule.passes) {
    // A window pass over values takes them one by one, in double.
    const auto* windows = std::get_if<WindowTiling>(&pass.work);
    const double slowness =
        windows && !windows->of_partials ? 6 : (pools_into_other_layout(schedule, pass) ? 3 : 1);
    const double traffic =
        slowness * moving(schedule.bytes_of(pass.reads()) + schedule.bytes_of(pass.writes()));
    seconds += launch_seconds;
    if (!std::holds_alternative<Convolve>(pass.work) || !schedule.geometry) {
      seconds += traffic;
      continue;
    }
    const Engine& engine = *schedule.chosen.engine;
    const Epilogue epilogue = epilogue_of(pass);
    const double functions = epilogue.functions * device.facts().function_seconds() *
                             static_cast<double>(schedule.geometry->output_shape().elements());
    seconds += engine.joint_seconds(engine.pass_seconds(epilogue) + functions, traffic);
  }
  for (const auto& copy : {schedule.transposed_input, schedule.transposed_output}) {
    if (copy) seconds += launch_seconds + moving(2 * copy->bytes());
  }
  return seconds;
}

}  // namespace voxfuse::detail
