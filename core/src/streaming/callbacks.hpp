// The caller's readers and writers.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>
#include <voxfuse/error.hpp>
#include <voxfuse/graph.hpp>

#include "common/text.hpp"

namespace voxfuse::detail {

/// Each port must have one.
template <class Callback>
void check_callbacks(const char* argument, const std::map<std::string, Callback>& given,
                     const std::vector<Graph::Port>& ports) {
  std::vector<std::string> names(ports.size());
  std::ranges::transform(ports, names.begin(), &Graph::Port::name);
  for (const auto& [name, callback] : given) {
    if (std::ranges::count(names, name) == 0)
      throw Error(argument, text('"', name, "\" is unknown; the network has ", joined(names)));
    if (!callback) throw Error(argument, text('"', name, "\" is an empty function"));
  }
  for (const std::string& name : names) {
    if (!given.contains(name)) throw Error(argument, text('"', name, "\" is missing"));
  }
}

}  // namespace voxfuse::detail
