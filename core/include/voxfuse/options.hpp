#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/detail/view_traits.hpp>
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
        reach_(detail::reach_of<View>),
        owner_(std::make_shared<View>(view)) {
    static_assert(detail::is_writable<View>, "voxfuse: a workspace cannot be a View of const.");
    if (!view.span_is_contiguous()) throw Error("workspace", "has gaps; it must be contiguous");
  }

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  friend detail::Reach reach(const Workspace& workspace) noexcept { return workspace.reach_; }

 private:
  void* data_;
  std::size_t bytes_;
  detail::Reach reach_;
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
};

}  // namespace voxfuse
