#include "plan/arguments.hpp"

#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/step.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

/// Names a tensor in a message.
struct Subject {
  const char* argument;
  std::string_view operand{};

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(argument, operand.empty() ? reason : text('"', operand, "\" ", reason));
  }
};

void check_kind(const Subject& subject, const TensorSpec& given, ElementType type,
                const Shape& shape) {
  if (given.shape != shape) {
    subject.refuse(text("has shape ", given.shape, "; the plan needs ", shape));
  }
  if (given.type != type) {
    subject.refuse(text("holds ", to_string(given.type), "; the plan is for ", to_string(type)));
  }
}

void check_matches(const Subject& subject, const TensorSpec& given, const TensorSpec& planned) {
  check_kind(subject, given, planned.type, planned.shape);
  if (!same_strides(given, planned)) {
    subject.refuse(text("has strides ", given.strides, "; the plan is for ", planned.strides));
  }
}

void check_memory(const Subject& subject, const Device& device, const Borrowed& tensor,
                  const Borrowed& workspace) {
  if (tensor.spec.shape.elements() == 0) return;
  if (!tensor.data) subject.refuse("has no memory");
  if (!device.reaches(tensor.memory)) {
    subject.refuse(text("is in memory that ", device.name(), " cannot access"));
  }
  if (workspace.data && overlap(tensor, workspace)) subject.refuse("overlaps the workspace");
}

void check_operands(const Device& device, const Schedule& schedule, const Borrowed& workspace,
                    const Arguments& arguments) {
  for (const NamedInput& given : arguments.operands) {
    const Subject subject{"operands", given.name()};
    if (std::none_of(schedule.buffers.begin(), schedule.buffers.end(), [&](const Buffer& buffer) {
          return buffer.home == Buffer::Home::operand && buffer.name == given.name();
        })) {
      subject.refuse("is no Input of this plan");
    }
    if (arguments.operand(given.name()) != &borrow(given)) subject.refuse("is given twice");
  }
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.home != Buffer::Home::operand) continue;
    const Subject subject{"operands", buffer.name};
    const Borrowed* given = arguments.operand(buffer.name);
    if (!given) subject.refuse("is missing");
    check_matches(subject, given->spec, buffer.spec);
    check_memory(subject, device, *given, workspace);
    if (overlap(*given, arguments.output)) {
      throw Error("output", text("overlaps the operand \"", buffer.name, '"'));
    }
  }
}

}  // namespace

const Borrowed* Arguments::operand(std::string_view name) const {
  for (const NamedInput& given : operands) {
    if (given.name() == name) return &borrow(given);
  }
  return nullptr;
}

void check_output(const Schedule& schedule, const TensorSpec& output) {
  check_kind({"output"}, output, schedule.output_type, schedule.output_shape);
  check_spec("output", output);
  if (overlaps_itself(output)) {
    throw Error("output", text("has shape ", output.shape, " and strides ", output.strides,
                               ", so its elements overlap"));
  }
}

void check_arguments(const Device& device, const Schedule& schedule,
                     const std::optional<TensorSpec>& planned_output, const Borrowed& workspace,
                     const Arguments& arguments) {
  check_matches({"input"}, arguments.input.spec, schedule.input);
  check_memory({"input"}, device, arguments.input, workspace);
  check_output(schedule, arguments.output.spec);
  if (planned_output) check_matches({"output"}, arguments.output.spec, *planned_output);
  check_memory({"output"}, device, arguments.output, workspace);
  if (!arguments.output.writable) throw Error("output", "is read-only");
  if (overlap(arguments.input, arguments.output)) throw Error("output", "overlaps the input");
  check_operands(device, schedule, workspace, arguments);
}

}  // namespace voxfuse::detail
