#include "kernel/functions.hpp"

#include <voxfuse/tail.hpp>

namespace voxfuse {

std::vector<std::string_view> activation_names() {
  const auto& functions = detail::Functions::names;
  std::vector<std::string_view> names{"relu"};  // planned as a clamp
  names.insert(names.end(), functions.begin(), functions.end());
  const auto& rare = detail::RareFunctions::names;
  names.insert(names.end(), rare.begin(), rare.end());
  return names;
}

}  // namespace voxfuse
