#include "cases/case_spec.hpp"

#include <voxfuse/tail.hpp>

namespace voxfuse::io::detail {

Names axis_names() { return {"n", "c", "d", "h", "w"}; }

void drop_axes(const Fields& step, std::string& axes) {
  const bool reduces = contains({"sum", "mean", "max", "min", "logsumexp"}, step.text("op"));
  if (!reduces || (step.has("keepdim") && step.flag("keepdim"))) return;
  for (const std::string& name : step.choices("over", axis_names())) std::erase(axes, name.front());
}

Names case_spec_keys() {
  return {"op",       "stride", "padding",      "padding_end", "output_padding",
          "dilation", "groups", "padding_mode", "head",        "tail"};
}

CaseSpec parse_case_spec(const Fields& fields) {
  CaseSpec spec;
  spec.transposed = fields.choice("op", {"conv3d", "conv_transpose3d"}) != "conv3d";
  if (fields.has("stride")) spec.stride = fields.triple("stride");
  if (fields.has("padding")) spec.padding = fields.triple("padding");
  if (fields.has("padding_end")) spec.padding_end = fields.triple("padding_end");
  if (fields.has("output_padding")) spec.output_padding = fields.triple("output_padding");
  if (fields.has("dilation")) spec.dilation = fields.triple("dilation");
  if (fields.has("groups")) spec.groups = fields.integer("groups");
  if (fields.has("padding_mode")) {
    spec.padding_mode =
        fields.choice("padding_mode", {"zeros", "reflect", "replicate", "circular"});
  }
  if (spec.transposed && spec.padding_mode != "zeros") {
    fields.refuse_value("padding_mode", "zeros for conv_transpose3d");
  }
  if (!spec.transposed && spec.output_padding != Triple(0)) {
    fields.refuse_value("output_padding", "0 for conv3d");
  }

  spec.head = fields.steps("head", max_tail_steps);
  spec.tail = fields.steps("tail", max_tail_steps);
  spec.operands = operands_of(spec.head);
  for (OperandUse& use : operands_of(spec.tail)) spec.operands.push_back(std::move(use));
  return spec;
}

}  // namespace voxfuse::io::detail
