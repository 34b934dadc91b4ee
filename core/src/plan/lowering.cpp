// The order of steps, and the elementwise ones.
#include "plan/lowering.hpp"

#include <algorithm>
#include <limits>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "kernel/functions.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

/// The same memory, with its axes renamed in order.
Value on_axes(const Value& value, const std::vector<int>& axes) {
  Value moved{.source = {.buffer = value.source.buffer}, .axes = axes};
  for (std::size_t position = 0; position < axes.size(); ++position) {
    moved.extents[axes[position]] = value.extents[value.axes[position]];
    moved.source.axes[axes[position]] = value.source.axes[value.axes[position]];
  }
  return moved;
}

bool reads(const Step& step, const std::string& name) {
  const auto* saved = std::get_if<Saved>(&step.by.value());
  return saved && saved->name == name;
}

/// Whether only elementwise steps come before the last one that reads this name.
bool is_read_soon(const std::string& name, std::span<const Step> later) {
  const auto far = std::find_if_not(later.begin(), later.end(), is_elementwise);
  const auto reads_name = [&](const Step& step) { return reads(step, name); };
  const auto near =
      later.begin() + std::min<std::ptrdiff_t>(far - later.begin(), max_instructions / 2);
  return std::any_of(later.begin(), near, reads_name) &&
         std::none_of(near, later.end(), reads_name);
}

}  // namespace

Lowering::Lowering(Schedule& schedule, PassBuilder& builder, const Tail& head, const Tail& tail)
    : schedule_(schedule), builder_(builder) {
  for (const Tail* steps : {&head, &tail}) {
    for (const Step& step : steps_of(*steps)) {
      if (const auto* saved = std::get_if<Saved>(&step.by.value())) names_read_.insert(saved->name);
    }
  }
}

void Lowering::run(ConstantSource::List list, const Tail& steps, Value& value) {
  list_ = list;
  place_ = {list == ConstantSource::List::head ? "head" : "tail", steps_of(steps)};
  for (; place_.position < place_.steps.size(); ++place_.position) {
    step_ = &place_.steps[place_.position];
    lower(value);
  }
}

void Lowering::lower(Value& value) {
  const Step& step = *step_;
  rule(value).check_settings();
  switch (step.kind) {
    case StepKind::add:
      return arithmetic(value, Op::add);
    case StepKind::subtract:
      return arithmetic(value, Op::subtract);
    case StepKind::multiply:
      return arithmetic(value, Op::multiply);
    case StepKind::divide:
      return arithmetic(value, Op::divide);
    case StepKind::activation:
      return activation(value, step.name);
    case StepKind::leaky_relu:
      return leaky_relu(value, step.slope);
    case StepKind::prelu:
      if (const auto* slope = std::get_if<double>(&step.by.value()))
        return leaky_relu(value, *slope);
      return arithmetic(value, Op::prelu);
    case StepKind::elu:
      activation(value, "elu");
      // elu(x) has the sign of x, so a leaky relu applies alpha.
      if (step.slope != 1) leaky_relu(value, step.slope);
      return;
    case StepKind::gate:
      return gate(value);
    case StepKind::clamp:
      return clamp(value, step.min.value_or(-unbounded), step.max.value_or(unbounded));
    case StepKind::max_pool3d:
      return pool(value, Reducer::max);
    case StepKind::avg_pool3d:
      return pool(value, Reducer::sum);
    case StepKind::sum:
    case StepKind::mean:
    case StepKind::max:
    case StepKind::min:
    case StepKind::logsumexp:
      return reduction(value);
    case StepKind::softmax:
      return builder_.standardise(value, {Reducer::exponentials, Outcome::normalising},
                                  span_over(rule(value).named_axes()));
    case StepKind::subtract_mean:
      return builder_.standardise(value, {Reducer::moments, Outcome::centring},
                                  span_over(rule(value).named_axes()));
    case StepKind::layer_norm:
    case StepKind::instance_norm:
    case StepKind::group_norm:
    case StepKind::batch_norm:
    case StepKind::stored_batch_norm:
      return normalise(value);
    case StepKind::save:
      return save(step.name, value, place_.steps.subspan(place_.position + 1));
  }
}

void Lowering::save(const std::string& name, Value& value, std::span<const Step> later) {
  if (!names_read_.contains(name)) return;
  const bool stays_in_registers = !value.in_memory() && is_read_soon(name, later);
  if (!stays_in_registers) builder_.store(value);
  SavedValue& saved = saved_[name] = {value};
  if (stays_in_registers) saved.kept = builder_.keep(value);
}

Value Lowering::constant(ConstantSource source, const Shape& shape, const std::vector<int>& axes) {
  const ElementType type = schedule_.arithmetic();
  return builder_.adopt({.home = Buffer::Home::constant,
                         .spec = row_major(type, shape),
                         .element_bytes = size_of(type),
                         .constant = source},
                        axes);
}

void Lowering::arithmetic(Value& value, Op op) {
  if (const auto* number = std::get_if<double>(&step_->by.value())) {
    builder_.apply(value,
                   {text(name_of(*step_), ' ', *number), {.op = op, .first = Number(*number)}});
    return;
  }
  if (const auto* name = std::get_if<Saved>(&step_->by.value())) {
    const auto saved = saved_.find(name->name);
    if (saved != saved_.end() && saved->second.kept != 0 &&
        builder_.combine_kept(value, op, saved->second.kept, name_of(*step_) + " kept")) {
      return;
    }
  }
  builder_.combine(value, op, operand_for(value), name_of(*step_));
}

void Lowering::gate(Value& value) {
  const Value by = operand_for(value);
  if (value.convolved && !by.source.varies_by_voxel()) builder_.store(value);
  builder_.apply(value, {"gate", {.op = Op::gate, .first = Number(step_->slope)}, by.source});
}

void Lowering::activation(Value& value, const std::string& name) {
  if (name == "relu") return clamp(value, 0, unbounded);
  const auto apply_from = [&](const auto& names, Op op) {
    const auto index =
        static_cast<int>(std::find(names.begin(), names.end(), name) - names.begin());
    if (index < std::ssize(names)) builder_.apply(value, {name, {.op = op, .function = index}});
    return index < std::ssize(names);
  };
  if (!apply_from(Functions::names, Op::function))
    apply_from(RareFunctions::names, Op::rare_function);
}

void Lowering::leaky_relu(Value& value, double slope) {
  builder_.apply(value, {"leaky_relu", {.op = Op::leaky_relu, .first = Number(slope)}});
}

void Lowering::clamp(Value& value, double low, double high) {
  builder_.apply(value, {text("clamp [", low, ", ", high, ']'),
                         {.op = Op::clamp, .first = Number(low), .second = Number(high)}});
}

Value Lowering::operand_for(const Value& value) {
  const Operand::Value& by = step_->by.value();
  if (const auto* tensor = std::get_if<Tensor>(&by)) {
    return constant({list_, place_.position, Role::by}, tensor->shape(),
                    rule(value).broadcast_axes(tensor->shape()));
  }
  if (const auto* input = std::get_if<Input>(&by)) {
    return input_operand(*input, rule(value).broadcast_axes(input->spec.shape));
  }
  const std::string& name = std::get<Saved>(by).name;
  const auto saved = saved_.find(name);
  if (saved == saved_.end())
    place_.refuse(text("reads \"", name, "\", which nothing before it saves"));
  Value& earlier = saved->second.value;
  builder_.store(earlier);
  return on_axes(earlier, rule(value).broadcast_axes(earlier.shape()));
}

Value Lowering::input_operand(const Input& input, const std::vector<int>& axes) {
  const TensorSpec& spec = input.spec;
  if (spec.type != schedule_.input.type && !schedule_.links) {
    place_.refuse(text("has the ", to_string(spec.type), " operand \"", input.name,
                       "\"; it must be ", to_string(schedule_.input.type), " like the input"));
  }
  try {
    check_spec(input.name, spec);
  } catch (const Error& error) {
    place_.refuse(text("has the operand ", error.argument(), ": ", error.problem()));
  }
  for (const Buffer& other : schedule_.buffers) {
    if (other.home == Buffer::Home::operand && other.name == input.name &&
        (other.spec.shape != spec.shape || !same_strides(other.spec, spec))) {
      place_.refuse(
          text("declares \"", input.name, "\" again, with another shape or other strides"));
    }
  }
  return builder_.adopt({Buffer::Home::operand, spec, size_of(spec.type), input.name}, axes);
}

}  // namespace voxfuse::detail
