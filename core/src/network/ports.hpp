// What one `execute` of a network is given. Nothing here allocates unless it throws.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "network/scheduling.hpp"

namespace voxfuse::detail {

struct Ports {
  std::span<const NamedInput> inputs;
  std::span<const NamedOutput> outputs;
};

/// Null if there is none of that name.
template <class Named>
const Named* find_named(std::span<const Named> given, std::string_view name) {
  const auto found = std::ranges::find(given, name, &Named::name);
  return found == given.end() ? nullptr : &*found;
}

/// `workspace` is the memory that the caller lent, if any.
void check_ports(const Device& device, const NetworkSchedule& network, const Borrowed& workspace,
                 const Ports& ports);

}  // namespace voxfuse::detail
