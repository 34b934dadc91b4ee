#pragma once

#include <map>
#include <string>
#include <voxfuse/io/case.hpp>

#include "cases/case_spec.hpp"

namespace voxfuse::io::detail {

/// `tensors` holds "weight", "bias" if there is one, and each of `spec.operands`.
[[nodiscard]] Case make_case(const CaseSpec& spec, const std::map<std::string, Tensor>& tensors);

}  // namespace voxfuse::io::detail
