// The part of a network that does not depend on the execution space, compiled into the library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>
#include <voxfuse/detail/plan_base.hpp>
#include <voxfuse/graph.hpp>

namespace voxfuse {

struct NetworkOptions {
  /// With `fp16` or `bf16`, the inner tensors of a float network are stored in that type.
  Math math = Math::fp32;
  /// The layouts to tune for, by name. Other outputs are expected to be laid out like the first
  /// input. `execute` takes any layout either way.
  std::map<std::string, TensorSpec> outputs{};
  /// Used instead of an allocation. It must hold `workspace_bytes()`.
  std::optional<Workspace> workspace{};
  /// The layout of inner tensors. If not given, the engines' estimates decide.
  std::optional<bool> channels_last{};
  Tuning tuning = Tuning::estimate;
  /// Engines to leave out. They need not be part of this build.
  std::vector<std::string> without_engines{};
  /// With larger inner tensors, counted in float or double, the network saves memory where that
  /// takes little time, as by running layers in slabs of this size. `SIZE_MAX` prefers speed.
  std::size_t slab_bytes = std::size_t{128} << 20U;
};

/// Where one `execute` writes an output: `{"labels", view}`. It borrows both.
/// An output that `holds_indices` also takes a View of 32-bit or 64-bit integers.
class NamedOutput {
 public:
  template <detail::AnyView View>
  NamedOutput(std::string_view name, const View& view)
      : name_(name), holds_integers_(std::is_integral_v<detail::ElementOf<View>>) {
    static_assert(detail::is_writable<View>, "voxfuse: an output cannot be a View of const.");
    if constexpr (std::is_integral_v<detail::ElementOf<View>>) {
      constexpr std::size_t bytes = sizeof(detail::ElementOf<View>);
      static_assert(bytes == 4 || bytes == 8, "voxfuse: indices take 32-bit or 64-bit integers.");
      // The type only says how wide they are.
      value_ = {detail::spec_of(view, bytes == 4 ? ElementType::float32 : ElementType::float64),
                view.data(), detail::reach_of<View>, true};
    } else {
      value_ = detail::borrow(view);
    }
  }
  NamedOutput(std::string_view name, const Tensor& tensor) : name_(name), value_(borrow(tensor)) {}

  [[nodiscard]] std::string_view name() const noexcept { return name_; }

  friend const detail::Borrowed& borrow(const NamedOutput& output) noexcept {
    return output.value_;
  }
  friend bool holds_integers(const NamedOutput& output) noexcept { return output.holds_integers_; }

 private:
  std::string_view name_;
  bool holds_integers_ = false;
  detail::Borrowed value_;
};

struct PassTime {
  std::string node;  ///< the first of those that were fused
  std::string pass;  ///< as `describe()` words it
  double seconds = 0;
};

namespace detail {

class Runner;

class NetworkBase {
 public:
  NetworkBase(const NetworkBase&) = delete;
  NetworkBase& operator=(const NetworkBase&) = delete;

  /// Those of the graph.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const;
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const;
  /// Memory for inner tensors and for what passes hand to each other.
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The network's copy of the weights, and its tables. With the workspace, all that it allocates.
  [[nodiscard]] std::size_t constant_bytes() const;
  /// Twice the multiplications of the direct convolutions.
  [[nodiscard]] double flops() const;
  /// The fused passes, their engines and the memory needed. For people, not parsers.
  [[nodiscard]] std::string describe() const;

 protected:
  NetworkBase(std::shared_ptr<const Device> device, const Graph& graph,
              const NetworkOptions& options);
  NetworkBase(NetworkBase&& other) noexcept;
  NetworkBase& operator=(NetworkBase&& other) noexcept;
  ~NetworkBase();

  void enqueue(std::span<const NamedInput> inputs, std::span<const NamedOutput> outputs) const;
  [[nodiscard]] std::vector<PassTime> time_passes(std::span<const NamedInput> inputs,
                                                  std::span<const NamedOutput> outputs) const;

 private:
  [[nodiscard]] const Runner& runner() const;

  std::unique_ptr<const Runner> runner_;
};

}  // namespace detail
}  // namespace voxfuse
