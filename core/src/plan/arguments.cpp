#include "plan/arguments.hpp"

#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

void check_operands(const Device& device, const Schedule& schedule, const Borrowed& workspace,
                    const Arguments& arguments) {
  for (const NamedInput& given : arguments.operands) {
    const Subject subject{"operands", given.name()};
    if (std::none_of(schedule.buffers.begin(), schedule.buffers.end(), [&](const Buffer& buffer) {
          return buffer.home == Buffer::Home::operand && buffer.name == given.name();
        })) {
      subject.refuse("is no Input of this plan");
    }
    if (find_named(arguments.operands, given.name()) != &given) subject.refuse("is given twice");
  }
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.home != Buffer::Home::operand) continue;
    const Subject subject{"operands", buffer.name};
    const Borrowed* given = arguments.operand(buffer.name);
    if (!given) subject.refuse("is missing");
    subject.check_matches(given->spec, buffer.spec);
    subject.check_memory(device, *given, workspace);
    if (overlap(*given, arguments.output)) {
      throw Error("output", text("overlaps the operand \"", buffer.name, '"'));
    }
  }
}

}  // namespace

void Subject::refuse(const std::string& reason) const {
  throw Error(argument, name.empty() ? reason : text('"', name, "\" ", reason));
}

void Subject::check_kind(const TensorSpec& given, ElementType type, const Shape& shape) const {
  if (given.shape != shape)
    refuse(text("has shape ", given.shape, "; the ", owner, " needs ", shape));
  if (given.type != type)
    refuse(text("holds ", to_string(given.type), "; the ", owner, " is for ", to_string(type)));
}

void Subject::check_matches(const TensorSpec& given, const TensorSpec& planned) const {
  check_kind(given, planned.type, planned.shape);
  if (!same_strides(given, planned))
    refuse(text("has strides ", given.strides, "; the ", owner, " is for ", planned.strides));
}

void Subject::check_memory(const Device& device, const Borrowed& tensor,
                           const Borrowed& workspace) const {
  if (tensor.spec.shape.elements() == 0) return;
  if (!tensor.data) refuse("has no memory");
  if (!device.reaches(tensor.memory))
    refuse(text("is in memory that ", device.name(), " cannot access"));
  if (workspace.data && overlap(tensor, workspace)) refuse("overlaps the workspace");
}

void Subject::check_apart_from_itself(const TensorSpec& spec) const {
  if (!overlaps_itself(spec)) return;
  refuse(
      text("has shape ", spec.shape, " and strides ", spec.strides, ", so its elements overlap"));
}

void check_output(const Schedule& schedule, const TensorSpec& output) {
  Subject{"output"}.check_kind(output, schedule.output_type, schedule.output_shape);
  check_spec("output", output);
  Subject{"output"}.check_apart_from_itself(output);
}

void check_arguments(const Device& device, const Schedule& schedule,
                     const std::optional<TensorSpec>& planned_output, const Borrowed& workspace,
                     const Arguments& arguments) {
  Subject{"input"}.check_matches(arguments.input.spec, schedule.input);
  Subject{"input"}.check_memory(device, arguments.input, workspace);
  check_output(schedule, arguments.output.spec);
  if (planned_output) Subject{"output"}.check_matches(arguments.output.spec, *planned_output);
  Subject{"output"}.check_memory(device, arguments.output, workspace);
  if (!arguments.output.writable) throw Error("output", "is read-only");
  if (overlap(arguments.input, arguments.output)) throw Error("output", "overlaps the input");
  check_operands(device, schedule, workspace, arguments);
}

}  // namespace voxfuse::detail
