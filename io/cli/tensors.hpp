// A DeviceArray as the library takes it.
#pragma once

#include <voxfuse/tensor.hpp>

#include "device.hpp"

namespace voxfuse::cli {

[[nodiscard]] ElementType element_type(Precision precision);

/// The Tensor does not keep the array alive.
[[nodiscard]] Tensor as_tensor(const DeviceArray& array);

}  // namespace voxfuse::cli
