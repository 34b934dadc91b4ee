#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/error.hpp>
#include <voxfuse/math.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

/// What to do when a convolution's result is needed twice, as before and after a norm's statistics.
enum class Intermediate {
  cheapest,   ///< let the cost model choose
  store,      ///< write it to memory and read it back
  recompute,  ///< run the convolution again
};

/// How a plan chooses among its engines, tiles and schedules.
enum class Tuning {
  estimate,  ///< by the cost model; no kernel runs
  measure,   ///< by timing the likely ones on scratch tensors
};

/// Memory that the caller lends to a plan: any contiguous View, which is kept alive.
class Workspace {
 public:
  template <detail::AnyView View>
  Workspace(const View& view)
      : data_(view.data()),
        bytes_(view.size() * sizeof(typename View::value_type)),
        memory_(detail::ViewTraits<View>::memory),
        owner_(std::make_shared<View>(view)) {
    static_assert(detail::ViewTraits<View>::writable,
                  "voxfuse: a workspace cannot be a View of const.");
    if (!view.span_is_contiguous()) throw Error("workspace", "has gaps; it must be contiguous");
  }

  /// Memory of the caller's, which must outlive the plan.
  Workspace(void* data, std::size_t bytes, MemoryKind memory)
      : data_(data), bytes_(bytes), memory_(memory) {
    if (!data && bytes > 0) throw Error("workspace", "is null");
  }

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] MemoryKind memory() const noexcept { return memory_; }

 private:
  void* data_;
  std::size_t bytes_;
  MemoryKind memory_;
  std::shared_ptr<const void> owner_;
};

struct PlanOptions {
  /// If given, it is checked now and `execute` takes only this layout. Otherwise it takes any.
  std::optional<TensorSpec> output{};
  Math math = Math::fp32;
  /// The planner recomputes to stay below this, and throws if that is not enough.
  std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
  /// Used instead of an allocation. Its size is a limit too.
  std::optional<Workspace> workspace{};
  /// One of `engine_names(exec)`, or empty for the cheapest that takes the problem.
  std::string engine{};
  Intermediate intermediate = Intermediate::cheapest;
  Tuning tuning = Tuning::estimate;
  /// Engines to leave out. They need not be part of this build.
  std::vector<std::string> without_engines{};
  /// Allocates no workspace, so `set_workspace` must lend one before `execute`.
  bool defers_workspace = false;
};

namespace detail {
class NetworkBase;
}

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
  /// With larger inner tensors, counted in float or double, the network spends a little time to
  /// save memory, as by running layers in slabs of this size.
  std::size_t slab_bytes = SIZE_MAX;
  /// Allocates no workspace, so `set_workspace` must lend one before `execute`.
  bool defers_workspace = false;
  /// float32 or float64. If not given, it is float64 if an input is, and else float32.
  std::optional<ElementType> arithmetic{};
  /// `execute` takes any element type, any strides and `Channels`, and copies through buffers what
  /// is not as planned. Types that differ from each other or from `arithmetic` imply it.
  bool converts = false;
  /// A network of the same model, mostly for other extents. Equal weights are then kept once. It is
  /// needed only while this one is made.
  const detail::NetworkBase* shares_weights_with = nullptr;
  /// `set_weights` follows each run, so an engine that is slow to pack them must make up for that.
  bool is_trained = false;
  /// `set_weights` keeps no copy of row-major floats in the device's memory. Each call must then
  /// give those weights again.
  bool borrows_weights = false;
};

}  // namespace voxfuse
