#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <voxfuse/io/case.hpp>

#include "cases/case_spec.hpp"

namespace voxfuse::io::detail {

/// The operand for a tensor that is no constant, as it broadcasts against a value with these axes.
using Variables =
    std::function<std::optional<Operand>(const OperandUse& use, const std::string& axes)>;

/// `tensors` holds "weight", "bias" if there is one, and each of `spec.operands` that is no
/// variable.
[[nodiscard]] Case make_case(const CaseSpec& spec, const std::map<std::string, Tensor>& tensors,
                             const Variables& variables = {});

}  // namespace voxfuse::io::detail
