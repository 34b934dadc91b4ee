// The steps that follow a convolution, held as data. A plan checks them against the shapes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>
#include <voxfuse/shape.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

/// A plan refuses a head or a tail with more steps. `save` is no step, and has a limit of this
/// size too.
inline constexpr std::size_t max_tail_steps = 1024;

/// Axes keep their names when a reduction drops others.
enum class Axis { n, c, d, h, w };

/// One axis or several: `Axis::c`, `{Axis::h, Axis::w}`.
struct Axes {
  std::vector<Axis> list;

  Axes() = default;
  Axes(Axis axis) : list{axis} {}
  Axes(std::initializer_list<Axis> axes) : list(axes) {}
  Axes(std::vector<Axis> axes) : list(std::move(axes)) {}
};

/// An earlier result, named by `Tail::save`. The name "conv" is the convolution's result.
struct Saved {
  std::string name;
};

/// An operand that is passed to each `execute` under this name, such as a residual.
struct Input {
  std::string name;
  TensorSpec spec;
};

/// The right side of an arithmetic step. A View is a constant, copied when the plan is made.
/// Shapes broadcast as in NumPy.
class Operand {
 public:
  using Value = std::variant<double, Tensor, Saved, Input>;

  Operand(double number) : value_(number) {}
  template <detail::AnyView View>
  Operand(const View& constant) : value_(Tensor(constant)) {}
  Operand(Tensor constant) : value_(std::move(constant)) {}
  Operand(Saved saved) : value_(std::move(saved)) {}
  Operand(Input input) : value_(std::move(input)) {}

  [[nodiscard]] const Value& value() const noexcept { return value_; }

 private:
  Value value_;
};

struct NormOptions {
  Tensor weight{};  ///< one value per channel; for `layer_norm`, the extents of its axes
  Tensor bias{};
  double eps = 1e-5;
};

struct PoolOptions {
  std::optional<Triple> stride{};  ///< the kernel size if not given
  Triple padding = 0;
  std::optional<Triple> padding_end{};  ///< after the data; `padding` if not given
  bool ceil_mode = false;               ///< keeps a last, partial window that starts in the data
  bool count_include_pad = true;        ///< in an average
};

namespace detail {
struct Step;
struct TailAccess;
}  // namespace detail

template <class Functor>
struct TailWithFunctor;

class Tail {
 public:
  Tail();
  Tail(const Tail& other);
  Tail(Tail&& other) noexcept;
  Tail& operator=(const Tail& other);
  Tail& operator=(Tail&& other) noexcept;
  ~Tail();

  Tail& add(Operand by);
  Tail& subtract(Operand by);
  Tail& multiply(Operand by);
  Tail& divide(Operand by);

  /// One of `activation_names()`.
  Tail& activation(std::string_view name);
  Tail& relu() { return activation("relu"); }
  Tail& gelu() { return activation("gelu"); }
  Tail& silu() { return activation("silu"); }
  Tail& mish() { return activation("mish"); }
  Tail& hardswish() { return activation("hardswish"); }
  Tail& sigmoid() { return activation("sigmoid"); }
  Tail& tanh() { return activation("tanh"); }
  Tail& leaky_relu(double negative_slope = 0.01);
  /// A leaky relu whose slope is an operand. One for each channel has the shape (c, 1, 1, 1).
  Tail& prelu(Operand negative_slope);
  Tail& elu(double alpha = 1);
  /// `std::nullopt` leaves that side open.
  Tail& clamp(std::optional<double> min, std::optional<double> max);

  Tail& max_pool3d(Triple kernel_size, const PoolOptions& options = {});
  Tail& avg_pool3d(Triple kernel_size, const PoolOptions& options = {});

  Tail& sum(Axes over, bool keepdim = false);
  Tail& mean(Axes over, bool keepdim = false);
  Tail& max(Axes over, bool keepdim = false);
  Tail& min(Axes over, bool keepdim = false);
  Tail& logsumexp(Axes over, bool keepdim = false);
  Tail& softmax(Axes over);
  Tail& subtract_mean(Axes over);

  Tail& instance_norm(const NormOptions& options = {});
  Tail& group_norm(std::int64_t num_groups, const NormOptions& options = {});
  Tail& layer_norm(Axes over, const NormOptions& options = {});
  /// With the statistics of this batch, as in training.
  Tail& batch_norm(const NormOptions& options = {});
  /// With stored statistics, as in inference.
  Tail& batch_norm(Tensor running_mean, Tensor running_var, const NormOptions& options = {});

  /// Names the result of the last step, for a later `Saved{name}`.
  Tail& save(std::string name);

  /// Ends the tail with the caller's elementwise function, which costs one more pass.
  /// It must be callable on the plan's execution space, as a `KOKKOS_LAMBDA` is.
  template <class Functor>
  [[nodiscard]] TailWithFunctor<Functor> then(Functor functor) const {
    return {*this, std::move(functor)};
  }

  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }

  friend const std::vector<detail::Step>& steps_of(const Tail& tail) noexcept {
    return tail.steps_;
  }

 private:
  friend struct detail::TailAccess;

  Tail& append(detail::Step step);

  std::vector<detail::Step> steps_;
};

/// What `Tail::then` returns. Plans and the one-shot functions take it in place of a Tail.
template <class Functor>
struct TailWithFunctor {
  Tail steps;
  Functor functor;
};

/// The activations that take no parameter.
[[nodiscard]] std::vector<std::string_view> activation_names();

}  // namespace voxfuse
