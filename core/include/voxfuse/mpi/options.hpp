#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/tensor.hpp>

namespace voxfuse::mpi {

/// What `execute` takes: any strides, or only contiguous Views of `LayoutRight` or `LayoutLeft`.
enum class OutputLayout { any, right, left };

struct NetworkOptions {
  /// With `fp16` or `bf16`, the inner tensors of a float network and their halos have that type.
  Math math = Math::fp32;
  /// The layouts of this rank's Views, by name, as from `like(view)`. `execute` takes only those.
  /// Other inputs are contiguous, with their axes in the order of the graph's strides.
  std::map<std::string, TensorSpec> inputs{};
  /// The layout of inner tensors. If not given, the engines' estimates decide.
  std::optional<bool> channels_last{};
  /// Engines to leave out. They need not be part of this build.
  std::vector<std::string> without_engines{};
  /// If it is known, a value can be kept in the output that is made of it, as before a last norm.
  OutputLayout output_layout = OutputLayout::any;
  /// As for a `voxfuse::Network`. One that converts ignores `inputs` and `output_layout`.
  std::optional<ElementType> arithmetic{};
  bool converts = false;
};

}  // namespace voxfuse::mpi
