// A wrong value is refused when the plan is made, with the argument and the value.
#include <functional>
#include <string>
#include <vector>

#include "core/harness/check.hpp"
#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

using Words = std::vector<std::string>;

void check_refused(const Problem& problem, const Tensors& tensors, const std::string& argument,
                   const Words& words) {
  INFO(to_json(problem));
  check_refusal([&] { (void)make_plan(problem, tensors); }, argument, words);
}

Problem valid_layer(Operator op) { return {.op = op, .input = {2, 4, 5, 6, 7}, .out_channels = 6}; }

/// Makes one change to a valid layer, after its weight and bias are drawn.
void check_change(Operator op, const std::function<void(Problem&)>& change,
                  const std::string& argument, const Words& words) {
  Problem problem = valid_layer(op);
  const Tensors tensors = draw_tensors(problem);
  change(problem);
  check_refused(problem, tensors, argument, words);
}

void check_shape_of(Operator op, const std::string& name, const Extents& shape,
                    const Words& words) {
  const Problem problem = valid_layer(op);
  Tensors tensors = draw_tensors(problem);
  tensors[name] = filled(shape, 1);
  check_refused(problem, tensors, name, words);
}

/// The steps follow a relu, on a value of shape (2, 6, 5, 7, 19). The last one is at fault.
void check_bad_tail(const Steps& steps, Words words) {
  Problem problem = small_layer(Operator::conv3d, {{.op = "relu"}});
  problem.tail.insert(problem.tail.end(), steps.begin(), steps.end());
  problem.operands = {{"six", {6}}, {"eleven", {11}}, {"five_axes", {1, 1, 1, 1, 1}}};
  words.push_back("step " + std::to_string(problem.tail.size()));
  check_refused(problem, draw_tensors(problem), "tail", words);
}

TEST_CASE("Wrong parameters of either operator", "[errors]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check_change(op, [](Problem& p) { p.stride = {1, 0, 1}; }, "stride", {"0"});
  check_change(op, [](Problem& p) { p.stride = {1, 1, -3}; }, "stride", {"-3"});
  check_change(op, [](Problem& p) { p.padding = {-2, 0, 0}; }, "padding", {"-2"});
  check_change(op, [](Problem& p) { p.padding_end = PerAxis(0, -4, 0); }, "padding_end", {"-4"});
  check_change(op, [](Problem& p) { p.dilation = {1, 1, 0}; }, "dilation", {"0"});
  check_change(op, [](Problem& p) { p.groups = 0; }, "groups", {"0"});
  check_change(op, [](Problem& p) { p.groups = -2; }, "groups", {"-2"});
  check_change(op, [](Problem& p) { p.groups = 3; }, "groups", {"3"});
}

TEST_CASE("Wrong shapes of the input, the weight and the bias", "[errors]") {
  const Operator op = GENERATE(Operator::conv3d, Operator::conv_transpose3d);
  check_change(op, [](Problem& p) { p.input = {1, 2, 4, 5, 6, 7}; }, "input", {"6"});
  check_change(op, [](Problem& p) { p.input = {2, 4, 5, 0, 7}; }, "input", {"0"});
  check_change(op, [](Problem& p) { p.input = {2, 9, 5, 6, 7}; }, "weight", {"9"});
  check_shape_of(op, "weight", {4, 4, 3, 3}, {"(4, 4, 3, 3)"});
  check_shape_of(op, "weight", {4, 4, 3, 0, 3}, {"(4, 4, 3, 0, 3)"});
  check_shape_of(op, "bias", {5}, {"5", "6"});
  check_shape_of(op, "bias", {6, 1, 1, 1}, {"(6, 1, 1, 1)"});

  Tensors no_weight = draw_tensors(valid_layer(op));
  no_weight.erase("weight");
  check_refused(valid_layer(op), no_weight, "weight", {});
}

TEST_CASE("A convolution with no room for its kernel or its padding", "[errors]") {
  const Operator op = Operator::conv3d;
  check_shape_of(op, "weight", {6, 4, 3, 3, 8}, {"8", "7"});
  check_change(op, [](Problem& p) { p.dilation = {1, 1, 4}; }, "dilation", {"4"});
  Problem problem = valid_layer(op);
  problem.padding_mode = "reflect";
  problem.padding = {5, 0, 0};
  check_refused(problem, draw_tensors(problem), "padding", {"5", "reflect"});
  problem.padding_mode = "circular";
  problem.padding = {0, 0, 8};
  check_refused(problem, draw_tensors(problem), "padding", {"8", "circular"});
}

TEST_CASE("Wrong padding of a transposed convolution", "[errors]") {
  const Operator op = Operator::conv_transpose3d;
  check_change(op, [](Problem& p) { p.output_padding = {0, 3, 0}; }, "output_padding", {"3"});
  check_change(op, [](Problem& p) { p.output_padding = {0, 0, -1}; }, "output_padding", {"-1"});
  check_change(op, [](Problem& p) { p.padding = {9, 0, 0}; }, "padding", {"9"});
}

TEST_CASE("Wrong operands", "[errors]") {
  check_bad_tail({{.op = "add", .by = "six"}}, {"(6)"});
  check_bad_tail({{.op = "add", .by = "never_saved"}}, {"never_saved"});
  check_bad_tail({{.op = "add", .by = "itself", .save = "itself"}}, {"itself"});
  check_bad_tail({{.op = "max", .over = "c"}, {.op = "add", .by = "five_axes"}},
                 {"(1, 1, 1, 1, 1)"});
  check_bad_tail({{.op = "max_pool3d", .kernel_size = 2}, {.op = "add", .by = "conv"}}, {});
}

TEST_CASE("Wrong axes", "[errors]") {
  check_bad_tail({{.op = "sum"}}, {});
  check_bad_tail({{.op = "softmax", .over = "hh"}}, {});
  check_bad_tail({{.op = "max", .over = "c"}, {.op = "min", .over = "c"}}, {});
  check_bad_tail({{.op = "max", .over = "hw"}, {.op = "avg_pool3d", .kernel_size = 2}}, {});
  check_bad_tail({{.op = "max", .over = "cdhw"}, {.op = "group_norm"}}, {});
}

TEST_CASE("Wrong parameters of a step", "[errors]") {
  check_bad_tail({{.op = "clamp"}}, {});
  check_bad_tail({{.op = "max_pool3d", .kernel_size = {1, 8, 1}}}, {"8"});
  check_bad_tail({{.op = "max_pool3d", .kernel_size = {1, 0, 1}}}, {"0"});
  check_bad_tail({{.op = "avg_pool3d", .kernel_size = 2, .stride = PerAxis(-3)}}, {"-3"});
  check_bad_tail({{.op = "avg_pool3d", .kernel_size = 3, .padding = 4}}, {"4"});
  check_bad_tail({{.op = "group_norm", .num_groups = 4}}, {"4", "6"});
  check_bad_tail({{.op = "group_norm", .num_groups = 0}}, {"0"});
  check_bad_tail({{.op = "instance_norm", .weight = "eleven"}}, {"11"});
  check_bad_tail({{.op = "instance_norm", .eps = -0.5}}, {"-0.5"});
  check_bad_tail({{.op = "layer_norm", .over = "w", .bias = "eleven"}}, {"11"});
  check_bad_tail({{.op = "batch_norm", .running_mean = "six", .running_var = "eleven"}}, {"11"});
}

TEST_CASE("An unknown activation is named", "[errors]") {
  const Problem problem = small_layer(Operator::conv3d, {{.op = "swiglu"}});
  check_refused(problem, draw_tensors(problem), "tail", {"swiglu", "step 1"});
}

TEST_CASE("Naming a result does not count as a step", "[errors]") {
  check_bad_tail({{.op = "tanh", .save = "kept"}, {.op = "add", .by = "six"}}, {});
}

TEST_CASE("A wrong step of the head is named as such", "[errors]") {
  Problem problem = small_layer(Operator::conv3d);
  problem.head = {{.op = "relu"}, {.op = "group_norm", .num_groups = 2}};
  check_refused(problem, draw_tensors(problem), "head", {"step 2"});
}

TEST_CASE("An engine that does not exist, or does not take the problem", "[errors]") {
  const Problem problem = with_precision(small_layer(Operator::conv3d), Precision::float64);
  const Tensors tensors = draw_tensors(problem);
  for (const char* engine : {"abacus", "mma", "pipelined"}) {
    check_refusal([&] { (void)make_plan(problem, tensors, {.engine = engine}); }, "engine",
                  {engine});
  }
}

}  // namespace
}  // namespace voxfuse::test
