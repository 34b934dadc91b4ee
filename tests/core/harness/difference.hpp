// The accuracy contract.
#pragma once

#include <functional>
#include <string>
#include <voxfuse/math.hpp>

#include "core/reference/model.hpp"

namespace voxfuse::test {

[[nodiscard]] constexpr double contract_bound(Precision precision) {
  if (precision == Precision::float16) return 5e-4;
  if (precision == Precision::bfloat16) return 4e-3;
  return precision == Precision::float32 ? 2e-6 : 1e-13;
}

/// Each node that computes may be off by the contract's bound, independently of the others.
[[nodiscard]] double bound_for(const Model& model, Math math);

/// Some elements of a result, chosen by their index.
using Part = std::function<bool(const Extents&)>;

/// ‖actual - expected‖ / ‖expected‖ over the finite elements of `expected`; 0 if they are all 0.
[[nodiscard]] double relative_error(const Array& actual, const Array& expected,
                                    const Part& part = {});

/// By how much one element may be off.
[[nodiscard]] double element_tolerance(const Array& expected, double bound, const Part& part = {});

/// Empty if the error is within `bound`, no element is off by more than 10 times `bound` relative
/// to the largest expected one, and NaN and the infinities are exactly where they are expected.
/// Otherwise it says how far off the result is, and where.
[[nodiscard]] std::string contract_breach(const Array& actual, const Array& expected, double bound,
                                          const Part& part = {});

/// Empty if no finite element is off by more than `bound` times its own `magnitudes`, beyond the
/// underflow of `precision`.
[[nodiscard]] std::string local_breach(const Array& actual, const Array& expected,
                                       const Array& magnitudes, double bound, Precision precision);

}  // namespace voxfuse::test
