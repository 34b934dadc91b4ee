// Cases as a JSON list: each has a layer and the shapes of its tensors, but no values.
#pragma once

#include <map>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

#include "cases/case_spec.hpp"
#include "common/paths.hpp"

namespace voxfuse::io::detail {

struct ListedCase {
  std::string name;
  CaseSpec spec;
  /// "input", "weight", "bias" if there is one, and the operands that a step names.
  std::map<std::string, Shape> shapes;
};

[[nodiscard]] std::vector<ListedCase> read_case_list(const Path& file);
/// `source` names the text in messages.
[[nodiscard]] std::vector<ListedCase> parse_case_list(const std::string& text,
                                                      const std::string& source);

}  // namespace voxfuse::io::detail
