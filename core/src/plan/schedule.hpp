// A plan before it has memory: buffers, and the passes that read and write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "engines/engine.hpp"
#include "plan/pass_tiling.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {

/// Where the values of a constant come from, so that they can be replaced.
struct ConstantSource {
  enum class List { convolution, head, tail };
  enum class Role { by, weight, bias, running_mean, running_inverse_deviation };

  List list = List::convolution;
  std::size_t step = 0;
  Role role = Role::bias;
};

/// What a plan within a network does beyond a plan alone. Its tensors have all five axes, and may
/// differ in how they are stored.
struct Links {
  /// A table of `Affine`, which stands for a norm and its activation.
  struct Table {
    std::int64_t pitch;             ///< from one sample to the next
    std::optional<double> slope{};  ///< if all channels have the same
  };

  std::optional<Table> prologue{};  ///< to be applied to the input first
  /// The tail ends in a norm that only fills this table. The output is the value before the norm.
  std::optional<Table> statistics{};
  /// A `Partial` of the output for each sample and channel. Beside a norm, it is of moments.
  std::optional<Reducer> summary{};
  /// Only the table's readers see the output, so it may lack shifts that the norm cancels.
  bool hides_output = false;
  bool has_output = true;  ///< or it only takes statistics
};

struct Buffer {
  enum class Home { input, output, operand, constant, workspace, prologue, statistics, summary };

  Home home;
  TensorSpec spec;
  std::size_t element_bytes;
  std::string name{};  ///< of an operand
  ConstantSource constant{};
  std::size_t offset = 0;   ///< in the constants, the workspace or a table
  std::size_t padding = 0;  ///< bytes past the end that kernels may read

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
  [[nodiscard]] bool varies_by_voxel() const {
    return axes[d_axis] != broadcast || axes[h_axis] != broadcast || axes[w_axis] != broadcast;
  }
};

inline Storage storage_of(ElementType type) {
  if (type == ElementType::float16) return Storage::float16;
  return type == ElementType::bfloat16 ? Storage::bfloat16 : Storage::native;
}

/// A buffer of this type and these strides as a pass sees it, without its address.
inline TensorRef strided(const Use& use, ElementType type, const Shape& strides) {
  const auto stride = [&](int axis) {
    return use.axes[axis] == Use::broadcast ? 0 : strides[use.axes[axis]];
  };
  return {nullptr, stride(0), stride(1), stride(2), stride(3), stride(4), storage_of(type)};
}

struct PlannedStep {
  std::string label;
  Instruction instruction;
  Use operand{};
  int kept = 0;  ///< the number of an `Op::keep`
};

struct Convolve {
  bool with_prologue = false;
};

struct Pass {
  std::variant<Convolve, MapTiling, WindowTiling> work;
  Use source{};
  int parts = 1;  ///< of split-K, which a map pass adds as it loads them
  int channels = 0;
  /// In a merge of partials: steps before a norm that its statistics make up for.
  std::vector<PlannedStep> steps{};
  Use store{};
  Pooling pooling{};
  Use pooled{};
  Across across = Across::nothing;
  Statistic statistic{};
  Use reduced{};

  [[nodiscard]] std::set<int> reads() const {
    std::set<int> buffers{source.buffer};
    for (const PlannedStep& step : steps) {
      if (step.operand) buffers.insert(step.operand.buffer);
    }
    return buffers;
  }

  [[nodiscard]] std::set<int> writes() const {
    std::set<int> buffers;
    for (const Use& use : {store, pooled, reduced}) {
      if (use) buffers.insert(use.buffer);
    }
    return buffers;
  }
};

struct ChosenEngine {
  std::string name{};
  std::shared_ptr<const Engine> engine{};
  Demands demands{};
  bool transforms_weights = false;
  std::vector<std::string> reasons{};  ///< one line for each engine and tile on offer
};

/// A row-major copy in the workspace that passes use in place of the input or the output.
struct Transposed {
  TensorSpec spec;
  std::size_t offset = 0;

  [[nodiscard]] std::size_t bytes() const { return dense_bytes(spec.shape, spec.type); }
};

struct Schedule {
  TensorSpec input{};
  ElementType output_type = ElementType::float32;
  std::optional<Links> links{};
  Shape output_shape{};
  std::vector<int> output_axes{};  ///< which of (n, c, d, h, w) the output still has
  TensorSpec likely_output{};      ///< as the options give it, or laid out like the input
  std::optional<Transposed> transposed_input{};
  std::optional<Transposed> transposed_output{};
  std::optional<Geometry> geometry{};
  ChosenEngine chosen{};
  std::vector<Buffer> buffers{};
  std::vector<Pass> passes{};
  std::vector<std::string> decisions{};  ///< for people
  std::optional<Demands> wish{};         ///< the first that the engine did not meet
  std::size_t constant_bytes = 0;
  std::size_t workspace_bytes = 0;

  [[nodiscard]] int split_k() const { return chosen.engine ? chosen.engine->split_k() : 1; }

  [[nodiscard]] ElementType arithmetic() const { return arithmetic_for(input.type); }

  [[nodiscard]] std::size_t bytes_of(const std::set<int>& indices) const {
    std::size_t total = 0;
    for (const int index : indices) total += buffers[index].bytes();
    return total;
  }
};

}  // namespace voxfuse::detail
