// What a step asks of the value that it runs on, and the shape that it leaves. Graphs and plans
// both check their steps here.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/reduction.hpp"
#include "graph/step.hpp"

namespace voxfuse::detail {

/// Where a step stands, for errors.
struct StepPlace {
  const char* list;  ///< "head" or "tail"
  std::span<const Step> steps;
  std::size_t position = 0;

  [[noreturn]] void refuse(const std::string& reason) const;
};

/// It borrows all that it is given. Each member throws a `StepError` if the step does not suit.
class StepRule {
 public:
  struct Norm {
    Span span;
    std::vector<int> parameter_axes;
  };

  /// `axes` are those of the five that no reduction has dropped from the value.
  StepRule(const StepPlace& place, const Step& step, const PerAxis<int>& extents,
           const std::vector<int>& axes)
      : place_(place), step_(step), extents_(extents), axes_(axes) {}

  /// All that does not depend on the value.
  void check_settings() const;
  /// Those that an operand's axes run along.
  [[nodiscard]] std::vector<int> broadcast_axes(const Shape& operand) const;
  [[nodiscard]] std::vector<int> named_axes() const;
  [[nodiscard]] PerAxis<WindowAxis> pool_window() const;
  /// Unless the input `is_batched`, the value has one sample and no axis for it.
  [[nodiscard]] Norm norm(bool is_batched) const;

  /// Checks everything, for a value of five axes that keeps them all.
  [[nodiscard]] Shape result_shape() const;

 private:
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] Norm channel_norm(bool is_batched) const;

  const StepPlace& place_;
  const Step& step_;
  const PerAxis<int>& extents_;
  const std::vector<int>& axes_;
};

}  // namespace voxfuse::detail
