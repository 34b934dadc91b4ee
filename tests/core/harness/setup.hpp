// How a problem is put to the library: everything that must not change the result.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/math.hpp>

#include "core/reference/problem.hpp"

namespace voxfuse::test {

enum class Layout {
  right,
  left,
  channels_last,  ///< the fourth axis from the end is the fastest
  ghost_cells,    ///< a window in a larger row-major tensor
  every_other,    ///< no axis has stride 1
};

/// Mirrors `voxfuse::Intermediate`, whose header includes Kokkos.
enum class Reuse { cheapest, store, recompute };

struct Target {
  bool on_host = false;  ///< the default host execution space instead of the default one
  std::string engine{};  ///< empty for the planner's choice
};

struct Setup {
  Layout input = Layout::right;
  Layout output = Layout::right;
  Layout operands = Layout::right;  ///< the weight and the bias too
  bool constants_on_host = false;
  std::optional<Precision> constant_precision{};  ///< the problem's if not given
  bool output_planned = false;                    ///< whether `PlanOptions::output` is given
  Reuse intermediate = Reuse::cheapest;
  Math math = Math::fp32;
  std::size_t workspace_limit = std::numeric_limits<std::size_t>::max();
  std::optional<std::size_t> lent_bytes{};  ///< lends a workspace that is full of NaN
  bool measures = false;                    ///< `Tuning::measure`
  std::vector<std::string> without_engines{};
};

/// Each engine of the default execution space, and of the host's where that is another and
/// VOXFUSE_TEST_NO_HOST is not set.
[[nodiscard]] std::vector<Target> all_targets();
[[nodiscard]] bool runs_on_host(const Target& target);
[[nodiscard]] int host_threads();

/// Where a tensor's elements lie in a buffer that has a margin at both ends.
struct Placement {
  Extents strides{};
  std::size_t offset = 0;
  std::size_t buffer_size = 0;

  [[nodiscard]] std::size_t address(const Extents& index) const;
};

[[nodiscard]] Placement place(const Extents& shape, Layout layout);

[[nodiscard]] std::string to_text(const Target& target);
[[nodiscard]] std::string to_text(const Setup& setup);

}  // namespace voxfuse::test
