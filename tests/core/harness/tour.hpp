// Small problems that between them run every kind of kernel, and every way in which one ends.
#pragma once

#include <functional>

#include "core/harness/check.hpp"

namespace voxfuse::test {

struct Stop {
  Problem problem;
  Tensors tensors;
  Setup setup{};
};

void for_each_stop(const std::function<void(const Stop&)>& body);

}  // namespace voxfuse::test
