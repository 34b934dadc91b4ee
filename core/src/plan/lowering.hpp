// Spells the steps of a tail out in the pass builder's few operations.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/step_rule.hpp"
#include "plan/pass_builder.hpp"

namespace voxfuse::detail {

class Lowering {
 public:
  Lowering(Schedule& schedule, PassBuilder& builder, const Tail& head, const Tail& tail);

  void run(ConstantSource::List list, const Tail& steps, Value& value);
  /// Keeps the value under this name, if any step reads it. `later` are the steps that follow.
  void save(const std::string& name, Value& value, std::span<const Step> later);
  Value constant(ConstantSource source, const Shape& shape, const std::vector<int>& axes);

 private:
  using Role = ConstantSource::Role;

  struct SavedValue {
    Value value;
    int kept = 0;  ///< its number, if it was left in registers
  };

  void lower(Value& value);
  [[nodiscard]] StepRule rule(const Value& value) const {
    return {place_, *step_, value.extents, value.axes};
  }

  // lowering.cpp
  void arithmetic(Value& value, Op op);
  /// Its operand has the shape of the value.
  void gate(Value& value);
  void activation(Value& value, const std::string& name);
  void leaky_relu(Value& value, double slope);
  void clamp(Value& value, double low, double high);
  Value operand_for(const Value& value);
  Value input_operand(const Input& input, const std::vector<int>& axes);

  // lowering_reductions.cpp
  void pool(Value& value, Reducer reducer);
  void reduction(Value& value);
  void normalise(Value& value);

  Schedule& schedule_;
  PassBuilder& builder_;
  std::set<std::string> names_read_;
  std::map<std::string, SavedValue> saved_;
  ConstantSource::List list_ = ConstantSource::List::tail;
  StepPlace place_{};
  const Step* step_ = nullptr;
};

}  // namespace voxfuse::detail
