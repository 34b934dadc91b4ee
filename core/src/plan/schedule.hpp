// A plan before it has memory: buffers, and the passes that read and write them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "engine.hpp"
#include "kernel/map_kernel.hpp"
#include "kernel/merge_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

inline constexpr int axis_count = 5;
inline constexpr int n_axis = 0;
inline constexpr int c_axis = 1;
inline constexpr int d_axis = 2;
inline constexpr std::array axis_names{'n', 'c', 'd', 'h', 'w'};

template <class T>
using PerAxis = std::array<T, axis_count>;

/// Where the values of a constant come from, so that they can be replaced.
struct ConstantSource {
  enum class List { convolution, head, tail };
  enum class Role { by, weight, bias, running_mean, running_inverse_deviation };

  List list = List::convolution;
  std::size_t step = 0;
  Role role = Role::bias;
};

struct Buffer {
  enum class Home { input, output, operand, constant, workspace };

  Home home;
  TensorSpec spec;
  std::size_t element_bytes;
  std::string name{};  ///< of an operand
  ConstantSource constant{};
  std::size_t offset = 0;  ///< in the constants or the workspace

  [[nodiscard]] std::size_t bytes() const {
    return static_cast<std::size_t>(spec.shape.elements()) * element_bytes;
  }
};

/// A buffer as a pass sees it.
struct Use {
  static constexpr int broadcast = -1;

  int buffer = -1;
  /// For each of (n, c, d, h, w), the buffer's axis that it runs along.
  PerAxis<int> axes{broadcast, broadcast, broadcast, broadcast, broadcast};

  explicit operator bool() const { return buffer >= 0; }
  bool operator==(const Use&) const = default;
};

struct PlannedStep {
  std::string label;
  Instruction instruction;
  Use operand{};
};

struct Convolve {};

struct Pass {
  std::variant<Convolve, MapTiling, MergeArguments, WindowArguments> work;
  Use source{};
  std::vector<PlannedStep> steps{};
  int register_steps = 0;
  Use store{};
  Across across = Across::nothing;
  Reducer reducer = Reducer::sum;
  double scale = 1;
  Use reduced{};
  Use inverse_deviation{};
  std::string reduction{};  ///< for people

  [[nodiscard]] std::vector<int> buffers() const {
    std::vector<int> list;
    for (const Use& use : {source, store, reduced, inverse_deviation}) {
      if (use) list.push_back(use.buffer);
    }
    for (const PlannedStep& step : steps) {
      if (step.operand) list.push_back(step.operand.buffer);
    }
    return list;
  }
};

struct ChosenEngine {
  std::string name;
  std::unique_ptr<const Engine> engine;
  std::vector<std::string> reasons;  ///< one line for each engine on offer
};

struct Schedule {
  TensorSpec input{};
  Shape output_shape{};
  std::vector<int> output_axes{};  ///< which of (n, c, d, h, w) the output still has
  std::optional<Geometry> geometry{};
  ChosenEngine chosen{};
  std::vector<Buffer> buffers{};
  std::vector<Pass> passes{};
  std::vector<std::string> decisions{};  ///< for people
  std::size_t constant_bytes = 0;
  std::size_t workspace_bytes = 0;
};

}  // namespace voxfuse::detail
