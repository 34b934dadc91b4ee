// How `bench` and `demo` make their tensors, time a case and judge its result.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cases/case_list.hpp"
#include "compare.hpp"
#include "computation.hpp"
#include "device.hpp"
#include "draw.hpp"

namespace voxfuse::cli {

/// The accuracy contract's bound on any one element, relative to the largest.
[[nodiscard]] constexpr double max_bound(double rms_bound) { return 10 * rms_bound; }

[[nodiscard]] constexpr bool within_bounds(const Difference& error, double rms_bound) {
  return error.rms <= rms_bound && error.max <= max_bound(rms_bound);
}

/// The input is the field, a running variance uniform in [0.5, 1.5), the weight normal
/// over the root of its fan-in, and all else normal.
[[nodiscard]] Arrays draw_arrays(const ListedCase& listed, Field field = Field::noise);

[[nodiscard]] double median_of(std::vector<double> values);

/// The median of `runs` runs of the work that `start` enqueues, each from a cold cache. Without
/// `runs`, as many as half a second allows, from 3 to 40.
[[nodiscard]] double median_milliseconds(const std::function<void()>& start,
                                         std::optional<int> runs);

/// Four significant digits, without an exponent.
[[nodiscard]] std::string format_figure(double value);
/// As "1.23e-07".
[[nodiscard]] std::string format_error(double value);

}  // namespace voxfuse::cli
