// Prints a problem as a line of a case list, so that a failure can be rerun outside the tests.
#include <sstream>
#include <string>
#include <vector>

#include "core/reference/problem.hpp"

namespace voxfuse::test {
namespace {

using Items = std::vector<std::string>;

std::string joined(char open, const Items& items, char close) {
  std::string text(1, open);
  for (const std::string& item : items) {
    if (text.size() > 1) text += ", ";
    text += item;
  }
  return text + close;
}

std::string json(const std::string& text) { return '"' + text + '"'; }
std::string json(bool value) { return value ? "true" : "false"; }
std::string json(std::int64_t value) { return std::to_string(value); }
std::string json(const Extents& values) { return to_text(values); }
std::string json(const PerAxis& values) { return to_text({values[0], values[1], values[2]}); }

std::string json(double value) {
  std::ostringstream text;
  text << value;
  return text.str();
}

std::string json(const Steps& steps);

class Object {
 public:
  template <class Value>
  void add(const std::string& key, const Value& value) {
    add_text(key, json(value));
  }
  void add_name(const std::string& key, const std::string& name) {
    if (!name.empty()) add(key, name);
  }
  void add_text(const std::string& key, const std::string& text) {
    members_.push_back(json(key) + ": " + text);
  }
  [[nodiscard]] std::string text() const { return joined('{', members_, '}'); }

 private:
  Items members_;
};

std::string json(const Step& step) {
  Object object;
  object.add("op", step.op);
  if (is_arithmetic(step)) std::visit([&](const auto& by) { object.add("by", by); }, step.by);
  Items axes;
  for (const char axis : step.over) axes.push_back(json(std::string(1, axis)));
  if (!axes.empty()) object.add_text("over", joined('[', axes, ']'));
  if (step.keepdim) object.add("keepdim", true);
  if (step.op == "leaky_relu") object.add("negative_slope", step.negative_slope);
  if (step.min) object.add("min", *step.min);
  if (step.max) object.add("max", *step.max);
  if (is_pool(step)) {
    object.add("kernel_size", step.kernel_size);
    if (step.stride) object.add("stride", *step.stride);
    object.add("padding", step.padding);
    if (step.padding_end) object.add("padding_end", *step.padding_end);
    if (step.ceil_mode) object.add("ceil_mode", true);
    if (!step.count_include_pad) object.add("count_include_pad", false);
  }
  if (step.op == "elu") object.add("alpha", step.alpha);
  if (step.op == "group_norm") object.add("num_groups", step.num_groups);
  if (step.op == "batch_norm") object.add("training", step.running_mean.empty());
  object.add_name("running_mean", step.running_mean);
  object.add_name("running_var", step.running_var);
  object.add_name("weight", step.weight);
  object.add_name("bias", step.bias);
  if (is_norm(step)) object.add("eps", step.eps);
  object.add_name("save", step.save);
  return object.text();
}

std::string json(const Steps& steps) {
  Items items;
  for (const Step& step : steps) items.push_back(json(step));
  return joined('[', items, ']');
}

void add_convolution(Object& object, const Problem& problem) {
  object.add_name("op", problem.op == Operator::conv3d ? "conv3d" : "conv_transpose3d");
  object.add("out_channels", problem.out_channels);
  object.add("kernel", problem.kernel);
  object.add("stride", problem.stride);
  object.add("padding", problem.padding);
  if (problem.padding_end) object.add("padding_end", *problem.padding_end);
  if (problem.padding_mode != "zeros") object.add("padding_mode", problem.padding_mode);
  object.add("output_padding", problem.output_padding);
  object.add("dilation", problem.dilation);
  object.add("groups", problem.groups);
  object.add("bias", problem.bias);
}

}  // namespace

std::string to_json(const Problem& problem) {
  Object object;
  object.add("input", problem.input);
  if (problem.op != Operator::none) add_convolution(object, problem);
  if (!problem.head.empty()) object.add("head", problem.head);
  object.add("tail", problem.tail);
  Object operands;
  for (const auto& [name, shape] : problem.operands) operands.add(name, shape);
  if (!problem.operands.empty()) object.add_text("operands", operands.text());
  return object.text();
}

}  // namespace voxfuse::test
