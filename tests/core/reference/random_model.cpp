#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "core/reference/model.hpp"

namespace voxfuse::test {
namespace {

class Drawer {
 public:
  Drawer(std::uint64_t seed, Precision precision) : bits_(seed), model_(precision) {}

  Model draw() && {
    Extents shape{1 + below(2), 1 + below(6)};
    for (std::int64_t axes = below(4) == 0 ? 1 + below(2) : 3; axes > 0; --axes)
      shape.push_back(3 + below(axes == 1 ? 18 : 5));
    values_ = {model_.input(shape)};
    if (below(3) == 0)
      values_.push_back(below(2) == 0 ? model_.input(shape) : model_.constant(shape));
    for (std::int64_t nodes = 3 + below(12); nodes > 0; --nodes) {
      const int value = next(below(4) == 0 ? any_value() : values_.back());
      constexpr std::size_t most_elements = 6000;
      if (element_count(model_.shape(value)) <= most_elements) values_.push_back(value);
    }
    model_.output(values_.back());
    while (below(3) == 0) model_.output(any_value());
    return std::move(model_);
  }

 private:
  /// The standard distributions differ between libraries.
  std::int64_t below(std::int64_t count) {
    return static_cast<std::int64_t>(bits_() % static_cast<std::uint64_t>(count));
  }

  template <class T>
  T one_of(const std::vector<T>& choices) {
    return choices[below(std::ssize(choices))];
  }

  int any_value() { return one_of(values_); }

  /// A value whose shape differs at most along that axis.
  int partner_of(int x, std::size_t free_axis) {
    std::vector<int> partners = values_;
    std::erase_if(partners, [&](int value) {
      Extents shape = model_.shape(value);
      if (free_axis < shape.size()) shape[free_axis] = model_.shape(x)[free_axis];
      return shape != model_.shape(x);
    });
    return one_of(partners);
  }

  PerAxis flat(int x, std::int64_t value, std::int64_t neutral) {
    const std::size_t rank = model_.shape(x).size();
    return {rank < 5 ? neutral : value, rank < 4 ? neutral : value, value};
  }

  int next(int x) {
    const std::int64_t kind = below(16);
    const Extents shape = model_.shape(x);
    if (kind < 4) return convolution(x);
    if (kind < 7) return norm(x);
    if (kind < 8)
      return model_.steps(
          x, {{.op = one_of<std::string>({"relu", "elu", "tanh", "softsign", "silu", "abs"})}});
    if (kind < 10) {
      const std::string op = one_of<std::string>({"add", "add", "subtract", "multiply"});
      if (op != "multiply") return model_.steps(x, {{.op = op, .by = "other"}}, partner_of(x, 5));
      Steps gate{{.op = "sigmoid"}};
      if (below(2) == 0) gate.insert(gate.begin(), {.op = "mean", .over = "w", .keepdim = true});
      return model_.steps(model_.steps(partner_of(x, 5), gate), {{.op = op, .by = "other"}}, x);
    }
    if (kind < 12) {
      const auto axis = static_cast<int>(below(3) == 0 ? below(std::ssize(shape)) : 1);
      std::vector<int> parts{x, partner_of(x, axis)};
      if (below(4) == 0) parts.insert(parts.begin(), partner_of(x, axis));
      return model_.move(parts, {.op = "concat", .axis = axis});
    }
    if (kind < 13 && *std::min_element(shape.begin() + 2, shape.end()) > 1) {
      return model_.steps(x, {{.op = below(2) == 0 ? "max_pool3d" : "avg_pool3d",
                               .kernel_size = flat(x, 2, 1),
                               .ceil_mode = below(2) == 0}});
    }
    return move(x);
  }

  int convolution(int x) {
    const std::int64_t kind = below(6);
    const std::int64_t channels =
        below(2) == 0 ? model_.shape(x)[1] : one_of<std::int64_t>({2, 4, 8, 9});
    if (kind == 0) {
      return model_.layer(x, {.op = Operator::conv_transpose3d,
                              .out_channels = channels,
                              .kernel = flat(x, 2, 1),
                              .stride = flat(x, 2, 1)});
    }
    if (kind == 1) return model_.layer(x, {.out_channels = channels, .kernel = 1});
    return model_.layer(x, {.out_channels = channels,
                            .kernel = flat(x, 3, 1),
                            .stride = flat(x, kind == 2 ? 2 : 1, 1),
                            .padding = flat(x, 1, 0),
                            .padding_mode = kind == 3 ? "circular" : "zeros",
                            .bias = below(2) == 0});
  }

  int norm(int x) {
    Steps more;
    if (below(3) == 0)
      more = {{.op = "multiply", .by = "by_channel"}, {.op = "subtract", .by = 0.25}};
    const std::string activation = one_of<std::string>({"relu", "leaky_relu", "prelu", "gelu", ""});
    if (!activation.empty()) more.push_back({.op = activation, .by = "by_channel"});
    const std::int64_t halves = model_.shape(x)[1] % 2 == 0 ? 2 : 1;
    const int normalised = model_.norm(x, below(2) == 0 ? 0 : halves, more);
    values_.push_back(normalised);
    return below(2) == 0 ? convolution(normalised) : normalised;
  }

  int move(int x) {
    Extents shape = model_.shape(x);
    const auto axis = static_cast<int>(below(std::ssize(shape)));
    const std::int64_t kind = below(5);
    if (kind == 0) {
      const std::int64_t step = one_of<std::int64_t>({1, 1, 2, -1});
      const std::int64_t skipped = below((shape[axis] + 1) / 2);
      return model_.move({x}, {.op = "slice",
                               .axis = axis,
                               .start = step < 0 ? shape[axis] - 1 - skipped : skipped,
                               .count = 1 + (shape[axis] - 1 - skipped) / std::abs(step),
                               .step = step});
    }
    if (kind == 1) {
      std::vector<int> order(shape.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[axis], order[below(std::ssize(shape))]);
      return model_.move({x}, {.op = "transpose", .order = order});
    }
    if (kind == 2) {
      std::swap(shape[axis], shape[below(std::ssize(shape))]);
      return model_.move({x}, {.op = "reshape", .shape = shape});
    }
    Move move{.op = kind == 3 ? "resize" : "pad",
              .shape = shape,
              .before = Extents(shape.size()),
              .after = Extents(shape.size())};
    move.mode = kind == 3 ? one_of<std::string>({"nearest", "linear"})
                          : one_of<std::string>({"zeros", "reflect", "replicate", "circular"});
    for (std::size_t along = 2; along < shape.size(); ++along) {
      move.shape[along] = 1 + below(2 * shape[along]);
      move.before[along] = below(3);
      move.after[along] = below(3);
    }
    return model_.move({x}, move);
  }

  std::mt19937_64 bits_;
  Model model_;
  std::vector<int> values_;
};

}  // namespace

Model random_model(std::uint64_t seed, Precision precision) {
  return Drawer(seed, precision).draw();
}

}  // namespace voxfuse::test
