// Turns operations on values into as few passes as it can.
#pragma once

#include <optional>
#include <string>
#include <vector>
#include <voxfuse/options.hpp>

#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// A pass that has computed a value up to some step, for its statistics. Only when the value is
/// needed again is it decided whether that pass also stores it.
struct Checkpoint {
  std::size_t pass;
  std::size_t steps;
};

/// A tensor that may not be in memory yet: a source, and the steps still to run on it.
struct Value {
  Use source{};
  bool convolved = false;      ///< the convolution stands between the source and the steps
  bool with_prologue = false;  ///< which the convolution applies to the source
  int parts = 1;               ///< neighbouring samples of the source that add up to one
  std::vector<PlannedStep> pending{};
  std::optional<Checkpoint> checkpoint{};
  PerAxis<int> extents{1, 1, 1, 1, 1};
  std::vector<int> axes{};  ///< those that no reduction has dropped

  [[nodiscard]] bool in_memory() const { return !convolved && parts == 1 && pending.empty(); }
  [[nodiscard]] Shape shape() const;
};

/// What a sum over these axes is multiplied by to give the mean.
inline double mean_scale(const Value& value, const std::vector<int>& axes) {
  double count = 1;
  for (const int axis : axes) count *= value.extents[axis];
  return 1 / count;
}

/// How a draft treats the values that go to memory.
struct MemoryPolicy {
  Intermediate intermediate;
  double bytes_per_second;
  bool rounds_before_norm;  ///< a stored convolution may have the output's type
  bool channels_last;       ///< the output is, so stored values should be too
};

class PassBuilder {
 public:
  PassBuilder(Schedule& schedule, const MemoryPolicy& policy)
      : schedule_(schedule), policy_(policy) {}

  // pass_builder.cpp

  /// A buffer whose axes are `axes`, in that order.
  Value adopt(Buffer buffer, const std::vector<int>& axes);
  void apply(Value& value, PlannedStep step);
  /// `operand` is in memory. It may be wider than the value where the value's extent is 1.
  void combine(Value& value, Op op, const Value& operand, std::string label);
  /// Remembers the value in registers, and returns the number to ask for it by.
  int keep(Value& value);
  /// Returns false, and does nothing, if that value is no longer in registers.
  bool combine_kept(Value& value, Op op, int kept, std::string label);
  void store(Value& value) { store(value, policy_.channels_last, schedule_.arithmetic()); }
  /// In two bytes, if the math mode allows it.
  void store_rounded(Value& value) { store(value, policy_.channels_last, checkpoint_type()); }
  /// For a convolution whose engine splits its sums.
  void store_in_parts(Value& value, int parts);
  /// As steps, where no engine does it.
  void apply_prologue(Value& value, const Links::Table& table);
  void write_output(Value value);

  // pass_builder_reductions.cpp

  Value reduce(Value value, Reducer reducer, const Span& span, double scale = 1);
  /// Softmax, a norm without its parameters, or subtracting the mean.
  void standardise(Value& value, const Statistic& statistic, const Span& span);
  /// Fills the tables of `Links`, in the pass that stores the value if it can.
  void leave_statistics(Value& value, const Statistic& statistic, const Span& span,
                        const Links& links);

  // pass_builder_pools.cpp

  Value pool(Value value, Reducer reducer, const PerAxis<WindowAxis>& window, double scale);

 private:
  // pass_builder.cpp
  Value temporary(const Value& like, const PerAxis<int>& extents, int values_per_element = 1);
  Value stored_temporary(const Value& like, ElementType type, bool channels_last);
  void store(Value& value, bool channels_last, ElementType type);
  void end_special_pass(Value& value, int most_parts = 1);
  void prepare_reduction(Value& value, Across across, Reducer reducer);
  [[nodiscard]] ElementType checkpoint_type() const;
  [[nodiscard]] bool can_be_output(const Value& value) const;
  void settle(Value& value);
  bool prefers_storing(const Value& value);
  bool engine_meets(const Demands& demands);
  bool arrange(Value& value, const Demands& demands);
  Pass pass_over(Value& value, const Demands& demands = {});
  [[nodiscard]] SliceLayout slices_of(const Pass& pass) const;

  // pass_builder_reductions.cpp
  Value summary(Value& value, const Statistic& statistic, const Span& span);
  Value across_channels(Value& value, const Statistic& statistic);
  Value across_window(Value& value, const Statistic& statistic, const PerAxis<WindowAxis>& window);
  Value merge(std::size_t pass, const Value& like, Statistic statistic, const Span& span);
  Value add_window_pass(Use source, const WindowTiling& tiling, const Value& like,
                        const Statistic& statistic);
  std::vector<PlannedStep> take_absorbable_steps(Value& value, const Statistic& statistic,
                                                 const Span& span);
  bool mean_can_move(const Value& value);

  // pass_builder_pools.cpp
  std::optional<Value> pool_in_slices(Value& value, Reducer reducer, Index3 window, Index3 outputs,
                                      double scale);
  std::optional<Value> shrink(Value& value, Reducer reducer, const Span& span, double scale);

  Schedule& schedule_;
  MemoryPolicy policy_;
  int kept_values_ = 0;
};

/// The steps that came after the value's checkpoint, on another source.
Value with_steps_after_checkpoint(Value source, const Value& value);

}  // namespace voxfuse::detail
