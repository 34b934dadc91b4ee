#include "measure.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace voxfuse::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

Distribution distribution_of(const std::string& name, const ListedCase& listed, Field field) {
  if (name == "input") return {.field = field};
  if (name == "weight") {
    const Shape& weight = listed.shapes.at(name);
    const std::int64_t channels =
        listed.spec.transposed ? weight[0] / listed.spec.groups : weight[1];
    auto fan_in = static_cast<double>(channels);
    for (std::size_t axis = 2; axis < weight.size(); ++axis) {
      fan_in *= static_cast<double>(weight[axis]);
    }
    return {.normal = true, .scale = 1 / std::sqrt(fan_in)};
  }
  for (const OperandUse& use : listed.spec.operands) {
    if (use.name == name && use.key == "running_var") return {.offset = 0.5};
  }
  return {.normal = true};
}

/// Loads the kernels, and gives an idle device time to raise its clock.
void warm_up(const std::function<void()>& start) {
  const Clock::time_point end = Clock::now() + 50ms;
  do {
    milliseconds_of(start);
  } while (Clock::now() < end);
}

}  // namespace

Arrays draw_arrays(const ListedCase& listed, Field field) {
  Arrays arrays;
  for (const auto& [name, shape] : listed.shapes) {
    arrays.emplace(name, draw(name, shape, distribution_of(name, listed, field)));
  }
  return arrays;
}

double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double median_milliseconds(const std::function<void()>& start, std::optional<int> runs) {
  constexpr std::int64_t flush_bytes = 256 << 20;  // several times a GPU's last cache
  const DeviceArray flush("cache flush", ElementType::float64, Shape{flush_bytes / 8});
  warm_up(start);

  const auto fewest = static_cast<std::size_t>(runs.value_or(3));
  const auto most = static_cast<std::size_t>(runs.value_or(40));
  const Clock::time_point end = Clock::now() + 500ms;
  // A GPU's pass starts as soon as the flush ends, so the wait for the launch is not counted.
  const bool overlaps = !backend_is_host();
  std::vector<double> times;
  std::vector<double> flushes;
  while (times.size() < fewest || (times.size() < most && Clock::now() < end)) {
    flushes.push_back(milliseconds_of([&] { start_filling_with_nan(flush); }));
    times.push_back(milliseconds_of([&] {
      if (overlaps) start_filling_with_nan(flush);
      start();
    }));
  }
  // The shortest flush, as one that was held up would make the pass look faster than it is.
  return std::max(median_of(times) - (overlaps ? std::ranges::min(flushes) : 0), 0.0);
}

std::string format_figure(double value) {
  const int magnitude = value > 0 ? static_cast<int>(std::floor(std::log10(value))) : 3;
  std::ostringstream stream;
  stream << std::fixed << std::setprecision(std::clamp(3 - magnitude, 0, 7)) << value;
  return stream.str();
}

std::string format_error(double value) {
  std::ostringstream stream;
  stream << std::scientific << std::setprecision(2) << value;
  return stream.str();
}

}  // namespace voxfuse::cli
