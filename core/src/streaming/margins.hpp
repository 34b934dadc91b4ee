// Brings each rank the parts of a stored value that it will read, but did not compute.
#pragma once

#include <cstddef>
#include <span>

#include "streaming/stored_value.hpp"
#include "streaming/streamer.hpp"

namespace voxfuse::detail {

/// All ranks call it, with null if they hold none of the value. The messages go through `spare`,
/// in as many rounds as that takes.
void fill_margins(const Streamer& streamer, int value, StoredValue* stored,
                  std::span<std::byte> spare);

}  // namespace voxfuse::detail
