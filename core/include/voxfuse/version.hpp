#pragma once

#include <string_view>

namespace voxfuse {

/// The release of the linked library, as "major.minor.patch".
[[nodiscard]] std::string_view version() noexcept;

}  // namespace voxfuse
