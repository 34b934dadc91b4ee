#include "plan/executor.hpp"

#include <utility>
#include <voxfuse/error.hpp>

#include "text.hpp"

namespace voxfuse::detail {
namespace {

std::optional<TensorSpec> checked_output(const Schedule& schedule, const PlanOptions& options) {
  if (options.output) check_output(schedule, *options.output);
  return options.output;
}

}  // namespace

Executor::Executor(std::shared_ptr<const Device> device, const Recipe& recipe,
                   const TensorSpec& input, const PlanOptions& options)
    : device_(std::move(device)),
      schedule_(make_schedule(*device_, recipe, input, options)),
      planned_output_(checked_output(schedule_, options)),
      constants_(*device_, schedule_, recipe) {
  if (options.workspace) {
    take_workspace(*options.workspace);
  } else {
    workspace_ = allocate(*device_, "workspace", schedule_.workspace_bytes);
  }
  device_->reserve_scratch();
}

Executor::~Executor() { device_->wait(); }

void Executor::take_workspace(const Workspace& workspace) {
  if (!device_->reaches(reach(workspace))) {
    throw Error("workspace", text("is in memory that ", device_->name(), " cannot access"));
  }
  constexpr std::size_t alignment = alignof(Partial<double>);
  if (reinterpret_cast<std::uintptr_t>(workspace.data()) % alignment != 0) {
    throw Error("workspace", text("starts at ", workspace.data(), "; it must be aligned to ",
                                  alignment, " bytes"));
  }
  workspace_ = {std::make_shared<Workspace>(workspace), static_cast<std::byte*>(workspace.data())};
  const ElementType type = schedule_.input.type;
  const auto elements = static_cast<std::int64_t>(schedule_.workspace_bytes / size_of(type));
  lent_workspace_ = {.spec = row_major(type, {elements}), .data = workspace.data()};
}

void Executor::enqueue(const Arguments& arguments) const {
  check_arguments(*device_, schedule_, planned_output_, lent_workspace_, arguments);
  for (const Pass& pass : schedule_.passes) launch(pass, arguments);
}

TensorRef Executor::resolve(const Use& use, const Arguments& arguments) const {
  if (!use) return {};
  const Buffer& buffer = schedule_.buffers[use.buffer];
  Shape strides = buffer.spec.strides;
  const void* data = nullptr;
  switch (buffer.home) {
    case Buffer::Home::input:
      data = arguments.input.data;
      break;
    case Buffer::Home::operand:
      data = arguments.operand(buffer.name)->data;
      break;
    case Buffer::Home::constant:
      data = constants_.at(buffer);
      break;
    case Buffer::Home::workspace:
      data = workspace_.get() + buffer.offset;
      break;
    case Buffer::Home::output:
      data = arguments.output.data;
      for (std::size_t position = 0; position < schedule_.output_axes.size(); ++position) {
        strides[schedule_.output_axes[position]] = arguments.output.spec.strides[position];
      }
      break;
  }
  const auto stride = [&](int axis) {
    return use.axes[axis] == Use::broadcast ? 0 : strides[use.axes[axis]];
  };
  return {const_cast<void*>(data), stride(0), stride(1), stride(2), stride(3), stride(4)};
}

Program Executor::program_of(const Pass& pass, const Arguments& arguments) const {
  Program program{.register_steps = pass.register_steps,
                  .store = resolve(pass.store, arguments),
                  .across = pass.across,
                  .reducer = pass.reducer,
                  .scale = Number(pass.scale),
                  .reduced = resolve(pass.reduced, arguments)};
  for (const PlannedStep& step : pass.steps) {
    Instruction& instruction = program.instructions[program.steps++];
    instruction = step.instruction;
    instruction.operand = resolve(step.operand, arguments);
  }
  return program;
}

void Executor::launch(const Pass& pass, const Arguments& arguments) const {
  const ElementType type = schedule_.input.type;
  const TensorRef source = resolve(pass.source, arguments);
  const auto bind = [&](Statistic& statistic) {
    statistic.value = resolve(pass.reduced, arguments);
    statistic.inverse_deviation = resolve(pass.inverse_deviation, arguments);
  };
  if (const auto* tiling = std::get_if<MapTiling>(&pass.work)) {
    device_->launch(type, MapArguments{*tiling, source, program_of(pass, arguments)});
  } else if (const auto* planned_merge = std::get_if<MergeArguments>(&pass.work)) {
    MergeArguments merge = *planned_merge;
    merge.partials = source;
    bind(merge.statistic);
    device_->launch(type, merge);
  } else if (const auto* planned_window = std::get_if<WindowArguments>(&pass.work)) {
    WindowArguments window = *planned_window;
    window.source = source;
    bind(window.statistic);
    device_->launch(type, window);
  } else {
    const Geometry& geometry = *schedule_.geometry;
    schedule_.chosen.engine->launch(constants_.packed_weights(),
                                    {source, geometry.input(), geometry.padding_mode},
                                    program_of(pass, arguments));
  }
}

}  // namespace voxfuse::detail
