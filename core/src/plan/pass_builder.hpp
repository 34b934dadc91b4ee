// Turns operations on values into as few passes as it can.
#pragma once

#include <string>
#include <vector>
#include <voxfuse/options.hpp>

#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// A tensor that may not be in memory yet: a source, and the steps still to run on it.
struct Value {
  Use source{};
  bool convolved = false;  ///< the convolution stands between the source and the steps
  std::vector<PlannedStep> pending{};
  PerAxis<int> extents{1, 1, 1, 1, 1};
  std::vector<int> axes{};  ///< those that no reduction has dropped

  [[nodiscard]] bool in_memory() const { return !convolved && pending.empty(); }
  [[nodiscard]] Shape shape() const;
};

/// The elements that share one result of a reduction.
struct Span {
  PerAxis<bool> over{};
  /// Along this axis, runs of `group_size` share a result, and each element gets a copy.
  int group_axis = -1;
  int group_size = 1;
};

struct Moments {
  Value mean;
  Value inverse_deviation;
};

class PassBuilder {
 public:
  PassBuilder(Schedule& schedule, Intermediate intermediate, double bytes_per_second)
      : schedule_(schedule), intermediate_(intermediate), bytes_per_second_(bytes_per_second) {}

  /// A buffer whose axes are `axes`, in that order.
  Value adopt(Buffer buffer, const std::vector<int>& axes);

  void apply(Value& value, PlannedStep step);
  /// `operand` is in memory. It may be wider than the value where the value's extent is 1.
  void combine(Value& value, Op op, const Value& operand, std::string label);
  void store(Value& value);

  /// For a value that is not needed afterwards.
  Value reduce(Value value, Reducer reducer, const Span& span, double scale = 1);
  Value pool(Value value, Reducer reducer, const PerAxis<WindowAxis>& window, double scale);
  /// For a value that is needed again: it is stored or left to be recomputed.
  Value statistic(Value& value, Reducer reducer, const Span& span, double scale = 1);
  Moments moments(Value& value, const Span& span, double eps);

  void write_output(Value value);

 private:
  struct Request {
    Statistic statistic;
    Span span;
    bool needed_again;
  };

  Value temporary(const Value& like, const PerAxis<int>& extents, std::size_t element_bytes = 0);
  [[nodiscard]] Pass pass_over(const Value& value) const;
  [[nodiscard]] SliceCounts slices_of(const Pass& pass) const;
  bool prefers_storing(const Value& value);
  void add_reducing_pass(Value& value, Pass pass, const Request& request);

  Moments run(Value& value, const Request& request);
  Moments across_voxels(Value& value, const Request& request);
  Moments across_channels(Value& value, const Request& request);
  Moments across_window(Value& value, const Statistic& statistic,
                        const PerAxis<WindowAxis>& window);
  Moments add_statistic_pass(Pass pass, const Value& like, const PerAxis<int>& extents);

  Schedule& schedule_;
  Intermediate intermediate_;
  double bytes_per_second_;
};

}  // namespace voxfuse::detail
