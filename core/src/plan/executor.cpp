#include "plan/executor.hpp"

#include "plan/pass_tiling.hpp"
#include "plan/transposition.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

Executor::Executor(std::shared_ptr<const Device> device, Schedule schedule, const Recipe& recipe,
                   const PlanOptions& options)
    : device_(std::move(device)),
      schedule_(std::move(schedule)),
      planned_output_(options.output),
      workspace_(*device_, "plan", schedule_.workspace_bytes, schedule_.input.type, options),
      constants_(*device_, schedule_, recipe) {}

Executor::Executor(std::shared_ptr<const Device> device, Schedule schedule, const Recipe& recipe,
                   WeightPool& pool)
    : device_(std::move(device)),
      schedule_(std::move(schedule)),
      workspace_(*device_, "plan", 0, schedule_.input.type, PlanOptions{}),
      constants_(*device_, schedule_, recipe, &pool) {}

Executor::~Executor() { device_->wait(); }

std::string Executor::describe() const {
  return detail::describe(schedule_, constants_.folded(), *device_, functor_pass_ != nullptr);
}

void Executor::enqueue(Arguments arguments) const {
  check_arguments(*device_, schedule_, planned_output_, workspace_.lent(), arguments);
  arguments.workspace = workspace_.data();
  run(arguments, {});
}

void Executor::run(const Arguments& arguments, const Launched& launched) const {
  std::size_t launches = 0;
  const auto report = [&] {
    if (launched) launched(launches++);
  };
  const auto in_workspace = [&](const Transposed& copy) {
    return Borrowed{.spec = copy.spec, .data = arguments.workspace + copy.offset};
  };
  Borrowed input = arguments.input;
  Borrowed output = arguments.output;
  if (schedule_.transposed_input) {
    input = in_workspace(*schedule_.transposed_input);
    transpose(arguments.input, input);
    report();
  }
  // The plan may only have guessed the output's layout.
  if (schedule_.transposed_output &&
      order_of(output.spec, schedule_.output_axes) == Order::scattered) {
    output = in_workspace(*schedule_.transposed_output);
  }
  for (std::size_t pass = 0; pass < schedule_.passes.size(); ++pass) {
    launch(pass, {input, output, arguments.operands, arguments.tables, arguments.workspace});
    report();
  }
  if (output.data != arguments.output.data) {
    transpose(output, arguments.output);
    report();
  }
  if (functor_pass_) functor_pass_(walk_of(arguments.output));
}

void Executor::transpose(const Borrowed& source, const Borrowed& target) const {
  device_->launch(source.spec.type,
                  TransposeArguments{tile_transpose(source.spec, target.spec), source.data,
                                     const_cast<void*>(target.data)});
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
      data = arguments.workspace + buffer.offset;
      break;
    case Buffer::Home::prologue:
      data = arguments.tables.prologue + buffer.offset;
      break;
    case Buffer::Home::statistics:
      data = arguments.tables.statistics;
      break;
    case Buffer::Home::summary:
      data = arguments.tables.summary;
      break;
    case Buffer::Home::output:
      data = arguments.output.data;
      for (std::size_t position = 0; position < schedule_.output_axes.size(); ++position) {
        strides[schedule_.output_axes[position]] = arguments.output.spec.strides[position];
      }
      break;
  }
  TensorRef tensor = strided(use, buffer.spec.type, strides);
  tensor.data = const_cast<void*>(data);
  return tensor;
}

Program Executor::program_of(std::size_t index, const Arguments& arguments) const {
  const Pass& pass = schedule_.passes[index];
  const double scale = constants_.folded().largest_absorbed_scale;
  Program program{.store = resolve(pass.store, arguments),
                  .pooling = pass.pooling,
                  .across = pass.across,
                  .reducer = pass.statistic.reducer,
                  .scale = Number(pass.statistic.scale),
                  .needs_tiny_variance =
                      pass.statistic.outcome == Outcome::normalising &&
                      pass.statistic.eps < SquareRange<float>::outweighing_eps * scale * scale,
                  .reduced = resolve(pass.reduced, arguments)};
  program.pooling.target = resolve(pass.pooled, arguments);
  // A pass with no convolution has no accumulators.
  bool in_registers = std::holds_alternative<Convolve>(pass.work);
  for (const PlannedStep& step : constants_.folded().steps[index]) {
    Instruction& instruction = program.instructions[program.steps++];
    instruction = step.instruction;
    if (step.operand) instruction.operand = resolve(step.operand, arguments);
    in_registers = in_registers && suits_registers(instruction.op);
    if (in_registers) ++program.register_steps;
  }
  return program;
}

void Executor::launch(std::size_t index, const Arguments& arguments) const {
  const Pass& pass = schedule_.passes[index];
  const ElementType type = schedule_.arithmetic();
  const TensorRef source = resolve(pass.source, arguments);
  if (const auto* map = std::get_if<MapTiling>(&pass.work)) {
    const MapArguments mapping{*map, source, pass.parts, program_of(index, arguments)};
    if (const auto elementwise = as_elementwise(mapping, type, *device_)) {
      device_->launch(type, *elementwise);
    } else {
      device_->launch(type, mapping);
    }
  } else if (const auto* windows = std::get_if<WindowTiling>(&pass.work)) {
    const std::vector<PlannedStep>& absorbed = constants_.folded().steps[index];
    const void* scales = absorbed.empty() ? nullptr : absorbed.front().instruction.operand.data;
    const bool is_linked = schedule_.buffers[pass.reduced.buffer].home == Buffer::Home::statistics;
    device_->launch(
        type, WindowArguments{*windows, pass.statistic, source, resolve(pass.reduced, arguments),
                              static_cast<const double*>(scales),
                              is_linked ? arguments.tables.after_norm : nullptr});
  } else if (const auto& geometry = schedule_.geometry) {
    Loader loader{source, geometry->input(), geometry->padding_mode};
    const std::optional<Links>& links = schedule_.links;
    if (std::get<Convolve>(pass.work).with_prologue && links && links->prologue) {
      loader.prologue = {reinterpret_cast<const Affine<float>*>(arguments.tables.prologue),
                         links->prologue->pitch};
    }
    schedule_.chosen.engine->launch(constants_.packed(), loader, program_of(index, arguments));
  }
}

}  // namespace voxfuse::detail
