// Settings that other languages pass as text.
#pragma once

#include <algorithm>
#include <string_view>
#include <voxfuse/error.hpp>
#include <voxfuse/math.hpp>

#include "common/text.hpp"

namespace voxfuse::bindings {

/// The value of an enumeration, whose names are given in their order.
template <class Enum>
Enum named(const char* argument, std::string_view name, const io::detail::Names& names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  throw Error(argument, "is " + io::detail::in_quotes(name) + "; it must be one of " +
                            io::detail::join(names));
}

inline Math math_named(std::string_view name) {
  return named<Math>("math", name, {"fp32", "tf32", "fp16", "bf16"});
}

}  // namespace voxfuse::bindings
