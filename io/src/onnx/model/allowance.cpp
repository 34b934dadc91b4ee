#include "onnx/model/allowance.hpp"

#include <algorithm>
#include <string>

#include "onnx/model/shapes.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// A mask may have the channels of a layer that is yet to come, and an index a number for each
/// axis.
constexpr std::int64_t free_factor = 64;
constexpr std::int64_t shared_elements = 1 << 24;

constexpr const char* out_of_proportion =
    " out of all proportion to the model's weights and inputs";

}  // namespace

Allowance::Allowance(std::int64_t elements)
    : largest_(elements), longest_axis_((1 << 20) + 32 * elements) {}

void Allowance::note(std::int64_t elements) { largest_ = std::max(largest_, elements); }

void Allowance::spend(std::int64_t elements) {
  if (elements <= free_factor * largest_) return;
  if (elements > shared_elements) {
    refuse("a constant of " + std::to_string(elements) + " elements is" + out_of_proportion);
  }
  if (spent_ + elements > shared_elements) {
    refuse(std::string("the constants up to here are, all together,") + out_of_proportion);
  }
  spent_ += elements;
}

void Allowance::check_growth(const Shape& before, const Shape& after) const {
  for (std::size_t axis = 0; axis < after.size(); ++axis) {
    if (after[axis] <= std::max(before[axis], longest_axis_)) continue;
    refuse("the shape " + to_string(after) + " is" + out_of_proportion);
  }
}

}  // namespace voxfuse::io::detail::onnx
