#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "common/paths.hpp"

namespace voxfuse::io::detail {

using Json = nlohmann::json;

/// Refuses a key given twice, and text that is too long or too deep. `what` names it in messages.
[[nodiscard]] Json parse_json(const std::string& text, const std::string& what);
[[nodiscard]] Json read_json(const Path& file);

/// A value as a message shows it: on one line, and cut short if it is long.
[[nodiscard]] std::string show(const Json& value);

}  // namespace voxfuse::io::detail
