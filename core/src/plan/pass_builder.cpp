// Buffers, pointwise steps and stores. Reductions are in pass_builder_reductions.cpp.
#include "plan/pass_builder.hpp"

#include <algorithm>
#include <utility>

#include "kernel/interpreter.hpp"
#include "layout.hpp"

namespace voxfuse::detail {
namespace {

bool varies_by_voxel(const Use& use) {
  return std::any_of(use.axes.begin() + d_axis, use.axes.end(),
                     [](int axis) { return axis != Use::broadcast; });
}

Shape to_shape(const PerAxis<int>& extents) {
  return {extents[0], extents[1], extents[2], extents[3], extents[4]};
}

}  // namespace

Shape Value::shape() const {
  Shape result;
  for (const int axis : axes) result.push_back(extents[axis]);
  return result;
}

Value PassBuilder::adopt(Buffer buffer, const std::vector<int>& axes) {
  Value value{.source = {.buffer = static_cast<int>(schedule_.buffers.size())}, .axes = axes};
  for (std::size_t position = 0; position < axes.size(); ++position) {
    const auto extent = static_cast<int>(buffer.spec.shape[position]);
    value.extents[axes[position]] = extent;
    if (extent != 1) value.source.axes[axes[position]] = static_cast<int>(position);
  }
  schedule_.buffers.push_back(std::move(buffer));
  return value;
}

Value PassBuilder::temporary(const Value& like, const PerAxis<int>& extents,
                             std::size_t element_bytes) {
  const ElementType type = schedule_.input.type;
  check_shape("tail", type, to_shape(extents));
  Value value = adopt({.home = Buffer::Home::workspace,
                       .spec = row_major(type, to_shape(extents)),
                       .element_bytes = element_bytes != 0 ? element_bytes : size_of(type)},
                      {0, 1, 2, 3, 4});
  value.axes = like.axes;
  return value;
}

Pass PassBuilder::pass_over(const Value& value) const {
  Pass pass{.work = Convolve{}, .source = value.source, .steps = value.pending};
  if (!value.convolved) {
    const auto [n, c, d, h, w] = value.extents;
    pass.work = MapTiling(n, c, {d, h, w}, static_cast<int>(size_of(schedule_.input.type)));
  }
  const auto first_in_scratch =
      std::find_if_not(pass.steps.begin(), pass.steps.end(), [](const PlannedStep& step) {
        return suits_registers(step.instruction.op, varies_by_voxel(step.operand));
      });
  pass.register_steps = static_cast<int>(first_in_scratch - pass.steps.begin());
  return pass;
}

void PassBuilder::apply(Value& value, PlannedStep step) {
  if (value.pending.size() == max_instructions) store(value);
  value.pending.push_back(std::move(step));
}

void PassBuilder::combine(Value& value, Op op, const Value& operand, std::string label) {
  PerAxis<int> widened = value.extents;
  for (int axis = 0; axis < axis_count; ++axis) {
    if (widened[axis] == 1) widened[axis] = operand.extents[axis];
  }
  if (widened != value.extents) {
    store(value);
    check_shape("tail", schedule_.input.type, to_shape(widened));
    value.extents = widened;
  }
  apply(value, {.label = std::move(label), .instruction = {.op = op}, .operand = operand.source});
}

void PassBuilder::store(Value& value) {
  if (value.in_memory()) return;
  Pass pass = pass_over(value);
  value = temporary(value, value.extents);
  pass.store = value.source;
  schedule_.passes.push_back(std::move(pass));
}

void PassBuilder::write_output(Value value) {
  schedule_.output_shape = value.shape();
  schedule_.output_axes = value.axes;
  // A temporary of the output's shape can live in the output, as the last pass writes each element
  // after reading it.
  const Buffer& source = schedule_.buffers[value.source.buffer];
  const bool in_place =
      !value.convolved && source.home == Buffer::Home::workspace &&
      source.spec.shape == to_shape(value.extents) &&
      std::all_of(value.pending.begin(), value.pending.end(), [&](const PlannedStep& step) {
        return step.operand.buffer != value.source.buffer || step.operand == value.source;
      });
  const Use output = in_place ? value.source : temporary(value, value.extents).source;
  schedule_.buffers[output.buffer].home = Buffer::Home::output;
  if (in_place && value.in_memory()) return;
  Pass pass = pass_over(value);
  pass.store = output;
  schedule_.passes.push_back(std::move(pass));
}

}  // namespace voxfuse::detail
