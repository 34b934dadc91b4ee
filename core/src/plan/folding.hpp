// Folds runs of constant, per-channel shifts and scales into single `Op::affine` instructions.
//
// A run has the form shifts, scales, shifts: no shift moves across a scale, where it could cancel.
// Whether two constants may merge depends on their values, so this runs again when they change.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// The host's copy of the constants that can be folded, by buffer.
using ChannelValues = std::map<int, std::vector<double>>;

struct Folded {
  std::vector<std::vector<PlannedStep>> steps{};  ///< of each pass
  std::vector<std::byte> tables{};
  double largest_absorbed_scale = 1;
  std::vector<std::string> notes{};  ///< for people
};

/// Whether a step adds or multiplies by a constant that depends on the channel at most.
bool is_foldable(const Schedule& schedule, const PlannedStep& step);

/// Whether `fold_constants` needs this buffer's values.
bool is_folded(const Schedule& schedule, int buffer);

/// The most that the tables can take, whatever the values.
std::size_t table_bytes(const Schedule& schedule);

/// `tables` is where the device's copy of the tables will be.
Folded fold_constants(const Schedule& schedule, const ChannelValues& values, std::byte* tables);

}  // namespace voxfuse::detail
