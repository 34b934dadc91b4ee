// What one `execute` of a network is given. Nothing here allocates unless it throws.
#pragma once

#include <span>

#include "network/scheduling.hpp"
#include "plan/arguments.hpp"

namespace voxfuse::detail {

struct Ports {
  std::span<const NamedInput> inputs;
  std::span<const NamedOutput> outputs;
};

/// `workspace` is the memory that the caller lent, if any.
void check_ports(const Device& device, const NetworkSchedule& network, const Borrowed& workspace,
                 const Ports& ports);

}  // namespace voxfuse::detail
