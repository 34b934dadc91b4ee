// What case files and case lists have in common: the layer, without its tensors.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/io/case.hpp>
#include <voxfuse/shape.hpp>

#include "cases/fields.hpp"
#include "common/text.hpp"

namespace voxfuse::io::detail {

/// A step's mention of a tensor: `{key: name}`.
struct OperandUse {
  Fields step;
  std::string key;
  std::string name;
};

struct CaseSpec {
  bool transposed = false;
  Triple stride = 1;
  Triple padding = 0;
  std::optional<Triple> padding_end{};
  Triple output_padding = 0;
  Triple dilation = 1;
  std::int64_t groups = 1;
  std::string padding_mode = "zeros";
  std::vector<Fields> head{};
  std::vector<Fields> tail{};
  std::vector<OperandUse> operands{};
};

/// What a step's `over` may list, in the order of `voxfuse::Axis`.
[[nodiscard]] Names axis_names();

/// Takes from `axes`, which are letters of "ncdhw", those that the step's reduction drops.
void drop_axes(const Fields& step, std::string& axes);

/// The keys that `parse_case_spec` reads.
[[nodiscard]] Names case_spec_keys();

/// Checks the form of every value and step. Whether they suit the tensors is the plan's to say.
[[nodiscard]] CaseSpec parse_case_spec(const Fields& fields);

/// Checks the form of each step, and lists the tensors that they name.
[[nodiscard]] std::vector<OperandUse> operands_of(const std::vector<Fields>& steps);

/// The operand for a tensor that is no constant, as it broadcasts against a value with these axes.
using Variables =
    std::function<std::optional<Operand>(const OperandUse& use, const std::string& axes)>;

/// `tensors` holds "weight", "bias" if there is one, and each of `spec.operands` that is no
/// variable.
[[nodiscard]] Case make_case(const CaseSpec& spec, const std::map<std::string, Tensor>& tensors,
                             const Variables& variables = {});

}  // namespace voxfuse::io::detail
