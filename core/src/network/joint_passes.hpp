// Launches the passes that read several tensors. None of these allocates.
#pragma once

#include <span>
#include <voxfuse/tensor.hpp>

#include "engines/device.hpp"
#include "graph/lowered.hpp"

namespace voxfuse::detail {

struct JointPass {
  const Device& device;
  ElementType arithmetic;
  bool may_round;  ///< the operands of products
  std::span<const Borrowed> sources;
  const Borrowed& target;
};

void launch_pass(const JointPass& pass, Function function);
void launch_pass(const JointPass& pass, const Take& take);
void launch_pass(const JointPass& pass, const Scattering& scattering);
void launch_pass(const JointPass& pass, const GridSample& how);
void launch_pass(const JointPass& pass, const Attention& attention);

}  // namespace voxfuse::detail
