#include <voxfuse/version.hpp>

namespace voxfuse {

std::string_view version() noexcept { return VOXFUSE_VERSION; }

}  // namespace voxfuse
