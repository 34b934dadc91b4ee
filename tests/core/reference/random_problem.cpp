#include "core/reference/random_problem.hpp"

#include <algorithm>
#include <initializer_list>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "core/reference/reference.hpp"

namespace voxfuse::test {
namespace {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : bits_(seed) {}

  /// Both ends included.
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(bits_() % static_cast<std::uint64_t>(high - low + 1));
  }
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  std::size_t below(std::size_t count) { return static_cast<std::size_t>(bits_() % count); }
  std::string pick(std::initializer_list<const char*> names) {
    return names.begin()[below(names.size())];
  }

 private:
  std::mt19937_64 bits_;
};

/// Draws the parameters of one spatial axis and returns an input extent that suits them.
std::int64_t draw_axis(Dice& dice, Problem& problem, std::size_t axis, bool unit_stride) {
  const std::int64_t kernel = problem.kernel[axis] = dice.between(1, 4);
  const std::int64_t stride = problem.stride[axis] = unit_stride ? 1 : dice.between(1, 3);
  const std::int64_t dilation = problem.dilation[axis] = dice.one_in(4) ? 2 : 1;
  const std::int64_t before = problem.padding[axis] = dice.between(0, 2);
  const std::int64_t after = problem.padding_end ? dice.between(0, 2) : before;
  if (problem.padding_end) (*problem.padding_end)[axis] = after;

  const std::int64_t span = dilation * (kernel - 1) + 1;
  std::int64_t extent = dice.between(1, axis == 2 ? 18 : 6);
  if (problem.op == Operator::conv3d) {
    if (problem.padding_mode != "zeros") extent = std::max({extent, before + 1, after + 1});
    return std::max(extent, span - before - after);
  }
  problem.output_padding[axis] = dice.between(0, std::max(stride, dilation) - 1);
  while ((extent - 1) * stride + span <= before + after) ++extent;
  return extent;
}

Problem draw_geometry(Dice& dice) {
  Problem problem;
  const bool plain = dice.one_in(2);
  problem.op = dice.one_in(2) ? Operator::conv3d : Operator::conv_transpose3d;
  problem.precision = dice.one_in(5) ? Precision::float64 : Precision::float32;
  problem.bias = dice.one_in(2);
  problem.groups = plain ? 1 : dice.between(1, 3);
  problem.out_channels = problem.groups * dice.between(1, plain ? 20 : 4);
  if (dice.one_in(3)) problem.padding_end = PerAxis(0);
  if (problem.op == Operator::conv3d && dice.one_in(2)) {
    problem.padding_mode = dice.pick({"reflect", "replicate", "circular"});
  }
  if (!dice.one_in(8)) problem.input.push_back(dice.between(1, 3));
  problem.input.push_back(problem.groups * dice.between(1, 6));
  for (std::size_t axis = 0; axis < 3; ++axis) {
    problem.input.push_back(draw_axis(dice, problem, axis, plain));
  }
  return problem;
}

/// Appends steps that suit the shape reached so far.
class TailDrawer {
 public:
  TailDrawer(Dice& dice, Problem& problem) : dice_(&dice), problem_(&problem) {
    results_.push_back(
        {reference(problem, draw_tensors(problem)), problem.input.size() == 5 ? "ncdhw" : "cdhw"});
  }

  void append_any() { append(draw_step()); }

  /// Appends one of the short sequences that the planner fuses or folds.
  void append_fusable() {
    if (axes() != "ncdhw") return append_any();
    switch (dice_->between(0, 5)) {
      case 0:
        return append_tiling_pools(dice_->pick({"max_pool3d", "avg_pool3d"}));
      case 1:
        return append({.op = dice_->pick({"softmax", "layer_norm", "subtract_mean"}),
                       .over = dice_->pick({"c", "w"})});
      case 2:
        return append(draw_reduction(dice_->pick({"c", "d", "h", "w", "dh", "hw", "cd", "nw"})));
      case 3:
        return append_constants(dice_->between(2, 5));
      case 4:
        return append_reuse();
      default:
        return append_norm_and_mean();
    }
  }

 private:
  void append(const Step& step) {
    problem_->tail.push_back(step);
    results_.push_back(apply_step(step, results_.back(), named_, Precision::float64));
  }

  void append_tiling_pools(const std::string& op) {
    for (int pools = dice_->one_in(3) ? 2 : 1; pools > 0; --pools) {
      Step step{.op = op};
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const std::int64_t size = dice_->between(1, 2) * problem_->stride[axis];
        step.kernel_size[axis] =
            std::min(dice_->one_in(6) ? dice_->between(1, 5) : size, shape()[2 + axis]);
      }
      append(step);
    }
  }

  void append_constants(std::int64_t count) {
    for (; count > 0; --count) {
      Step step{.op = dice_->pick({"add", "subtract", "multiply", "divide"}), .by = -1.25};
      if (!dice_->one_in(3)) step.by = new_operand({extent('c'), 1, 1, 1});
      append(step);
    }
  }

  /// Reads the present value again after a few elementwise steps.
  void append_reuse() {
    const std::string name = save(results_.size() - 1);
    append({.op = dice_->pick({"tanh", "sigmoid", "relu"})});
    append_constants(dice_->between(0, 2));
    append({.op = dice_->pick({"add", "subtract", "multiply"}), .by = name});
  }

  void append_norm_and_mean() {
    if (extent('d') * extent('h') * extent('w') < 8) return append_any();
    append_constants(dice_->between(0, 2));
    append(draw_norm());
    append_constants(dice_->between(0, 1));
    if (dice_->one_in(2)) return append_tiling_pools("avg_pool3d");
    append({.op = dice_->pick({"mean", "sum", "subtract_mean"}),
            .over = dice_->pick({"dhw", "dhw", "cdhw", "d"}),
            .keepdim = dice_->one_in(2)});
  }

  Step draw_reduction(const std::string& over) {
    return {.op = dice_->pick({"sum", "mean", "max", "min", "logsumexp"}),
            .over = over,
            .keepdim = dice_->one_in(2)};
  }

  /// Gives one of the results a name.
  std::string save(std::size_t which) {
    std::string name = which == 0 ? "conv" : "saved" + std::to_string(which);
    if (which != 0) problem_->tail[which - 1].save = name;
    named_[name] = results_[which].array;
    return name;
  }

  [[nodiscard]] const std::string& axes() const { return results_.back().axes; }
  [[nodiscard]] const Extents& shape() const { return results_.back().array.shape; }
  [[nodiscard]] std::int64_t extent(char axis) const { return shape()[axes().find(axis)]; }

  std::string new_operand(const Extents& extents) {
    std::string name = "operand" + std::to_string(problem_->operands.size());
    problem_->operands[name] = extents;
    named_[name] = filled(extents, 1);
    return name;
  }

  /// One or two of the axes, in any order.
  std::string draw_axes() {
    std::string over(1, axes()[dice_->below(axes().size())]);
    const char second = axes()[dice_->below(axes().size())];
    if (second != over[0] && dice_->one_in(2)) over += second;
    return over;
  }

  Step draw_step() {
    const bool whole = axes() == "ncdhw";
    const std::int64_t kind = dice_->between(0, 9);
    if (kind <= 2 || axes().empty()) return draw_arithmetic();
    if (kind == 3 && axes().ends_with("cdhw")) return draw_pool();
    if (kind == 4) return draw_reduction(draw_axes());
    if (kind == 5) return {.op = dice_->pick({"softmax", "subtract_mean"}), .over = draw_axes()};
    if (kind <= 7 && whole && extent('d') * extent('h') * extent('w') >= 8) return draw_norm();
    if (dice_->one_in(4)) return {.op = "clamp", .min = -0.75, .max = 1.25};
    return {.op = dice_->pick(
                {"relu", "leaky_relu", "gelu", "silu", "mish", "hardswish", "sigmoid", "tanh"})};
  }

  /// The name of an earlier result that broadcasts with this one, or none.
  std::string draw_saved() {
    const std::size_t which = dice_->below(results_.size());
    const Value& earlier = results_[which];
    const auto broadcasts = [](std::int64_t a, std::int64_t b) {
      return a == b || a == 1 || b == 1;
    };
    if (which + 1 == results_.size() || earlier.axes != axes() ||
        !std::equal(shape().begin(), shape().end(), earlier.array.shape.begin(), broadcasts)) {
      return {};
    }
    return save(which);
  }

  Step draw_arithmetic() {
    if (const std::string saved = dice_->one_in(2) ? draw_saved() : ""; !saved.empty()) {
      return {.op = dice_->pick({"add", "subtract", "multiply"}), .by = saved};
    }
    Step step{.op = dice_->pick({"add", "subtract", "multiply", "divide"})};
    if (dice_->one_in(3) || axes().empty()) {
      step.by = static_cast<double>(2 * dice_->between(-4, 3) + 1) / 4;
      return step;
    }
    const bool per_channel = dice_->one_in(2);
    Extents extents;
    for (const char axis : axes().substr(dice_->below(std::min<std::size_t>(2, axes().size())))) {
      extents.push_back((per_channel ? axis == 'c' : dice_->one_in(2)) ? extent(axis) : 1);
    }
    const std::string name = new_operand(extents);
    if (dice_->one_in(4)) problem_->inputs.insert(name);
    step.by = name;
    return step;
  }

  Step draw_pool() {
    Step step{.op = dice_->pick({"max_pool3d", "avg_pool3d"})};
    PerAxis stride = 1;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::int64_t room = shape()[shape().size() - 3 + axis];
      step.kernel_size[axis] = dice_->between(1, std::min<std::int64_t>(3, room));
      step.padding[axis] = dice_->one_in(3) ? step.kernel_size[axis] / 2 : 0;
      stride[axis] = dice_->between(1, 3);
    }
    if (dice_->one_in(2)) step.stride = stride;
    return step;
  }

  Step draw_norm() {
    Step step{.op = dice_->pick({"instance_norm", "group_norm", "layer_norm", "batch_norm"})};
    Extents parameter_shape{extent('c')};
    if (step.op == "group_norm") {
      step.num_groups = dice_->between(1, 4);
      while (extent('c') % step.num_groups != 0) --step.num_groups;
    } else if (step.op == "layer_norm") {
      step.over = draw_axes();
      parameter_shape.clear();
      for (const char axis : step.over) parameter_shape.push_back(extent(axis));
    } else if (step.op == "batch_norm" && dice_->one_in(2)) {
      step.running_mean = new_operand(parameter_shape);
      step.running_var = new_operand(parameter_shape);
    }
    if (dice_->one_in(2)) step.weight = new_operand(parameter_shape);
    if (dice_->one_in(2)) step.bias = new_operand(parameter_shape);
    return step;
  }

  Dice* dice_;
  Problem* problem_;
  std::vector<Value> results_;  // of the convolution and of each step; only the shapes matter
  Tensors named_;
};

}  // namespace

Problem random_problem(std::uint64_t seed, std::int64_t most_steps) {
  Dice dice(seed);
  Problem problem = draw_geometry(dice);
  if (most_steps == 0) return problem;
  TailDrawer drawer(dice, problem);
  for (std::int64_t left = dice.between(1, most_steps); left > 0; --left) drawer.append_any();
  return problem;
}

Problem random_fusable_problem(std::uint64_t seed) {
  Dice dice(seed);
  Problem problem = draw_geometry(dice);
  if (problem.input.size() == 4) problem.input.insert(problem.input.begin(), 1);
  problem.input[2 + dice.below(3)] += dice.between(0, 16);  // for more than one tile
  TailDrawer drawer(dice, problem);
  for (std::int64_t left = dice.between(1, 4); left > 0; --left) {
    dice.one_in(4) ? drawer.append_any() : drawer.append_fusable();
  }
  return problem;
}

}  // namespace voxfuse::test
