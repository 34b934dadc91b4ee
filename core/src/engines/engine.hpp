// What the planner needs of a way to compute a convolution.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "engines/boxing.hpp"
#include "engines/device_facts.hpp"
#include "graph/geometry.hpp"
#include "kernel/loader.hpp"
#include "kernel/program.hpp"

namespace voxfuse::detail {

/// What estimates charge for each pass, however short.
inline constexpr double launch_seconds = 3e-6;

/// The choices of an engine, beside the layer, on which the order of its packed weights depends.
using WeightFormat = std::array<int, 8>;

struct Problem {
  Geometry geometry;
  ElementType type;
  Demands demands{};
  bool may_round = false;         ///< the operands, to 11 bits
  bool may_split_k = false;       ///< see `Engine::split_k`
  bool precedes_softmax = false;  ///< which turns absolute errors into relative ones
  TensorRef input{};              ///< its strides and storage, without its address
  bool has_prologue = false;      ///< see `Engine::applies_prologue`
  bool stores_channels_last = false;
  std::optional<WeightFormat> format{};  ///< to keep, so that weights can be shared

  [[nodiscard]] bool admits(const WeightFormat& own) const { return !format || own == *format; }
};

/// What a pass does with the convolution's values, as far as the planner knows.
struct Epilogue {
  /// No step runs along a line, reads a kept value, or has an operand that varies by voxel.
  bool steps_by_channel = true;
  int functions = 0;  ///< among the steps
  bool stores = false;
  std::optional<Index3> windows{};  ///< how many, if it pools
  Across across = Across::nothing;
  Reducer reducer = Reducer::sum;
};

/// A layer's weights in PyTorch's layout, in whichever form an engine asks for.
struct Weights {
  std::function<std::vector<double>()> on_host;
  std::function<const float*()> on_device;  ///< valid for as long as this is
  double least_bias = 0;  ///< in magnitude. Errors far below it are within the local bound.
};

/// Where the device has the two parts of a `Packed`.
struct PackedAt {
  std::byte* tables;
  std::byte* weights;
};

/// What a kernel reads beside its input. The weights' size may depend on their values. What depends
/// on the extents lies in the tables.
struct Packed {
  std::vector<std::byte> tables;
  std::size_t weight_bytes = 0;
  std::vector<std::byte> weights{};  ///< if they are packed on the host
  /// Or else, given the device's copy of the tables, this enqueues their writing. It takes other
  /// weights too, and then sets a word in the device's memory if the tables do not serve them.
  std::function<void(const Weights&, PackedAt, std::uint32_t* misfit)> write{};

  [[nodiscard]] std::size_t bytes() const { return tables.size() + weight_bytes; }
};

/// An engine that has chosen its tiles for one problem.
class Engine {
 public:
  virtual ~Engine() = default;

  [[nodiscard]] virtual std::string describe_tile() const = 0;
  /// An estimate for one pass, good enough to rank engines and to weigh recomputing.
  [[nodiscard]] virtual double seconds() const = 0;
  /// The same for a pass with this epilogue, but for what its functions cost on any engine.
  [[nodiscard]] virtual double pass_seconds(const Epilogue& /*epilogue*/) const {
    return seconds();
  }
  /// Of a pass that computes for so long, and whose tensors take so long to move.
  [[nodiscard]] virtual double joint_seconds(double computing, double moving) const {
    return computing + moving;
  }
  /// Why it cannot run this epilogue. An engine that calls `finish` can run any.
  [[nodiscard]] virtual std::string refusal_of(const Epilogue& /*epilogue*/) const { return {}; }
  /// Whether it writes each result of a pool or a reduction over channels once, in any type.
  [[nodiscard]] virtual bool writes_results_once() const { return false; }
  /// Whether it runs the loader's `Prologue`. If not, a pass before it does.
  [[nodiscard]] virtual bool applies_prologue() const { return false; }
  /// Whether it runs the instructions that are `is_rare`. If not, a pass after it does.
  [[nodiscard]] virtual bool runs_rare_steps() const { return false; }
  [[nodiscard]] virtual SliceLayout slices() const = 0;
  /// Where outputs are too few to fill the device, teams share each sum. Part `p` of sample `n`
  /// then comes out as sample `n * split_k() + p`, and the next pass adds the parts.
  [[nodiscard]] virtual int split_k() const { return 1; }
  [[nodiscard]] virtual WeightFormat format() const { return {}; }
  [[nodiscard]] virtual Packed pack(const Weights& weights) const = 0;
  /// Enqueues one pass.
  virtual void launch(PackedAt packed, const Loader& input, const Program& program) const = 0;
};

class HostPackedEngine : public Engine {
 public:
  [[nodiscard]] Packed pack(const Weights& weights) const final {
    std::vector<std::byte> packed = pack_on_host(weights.on_host());
    return {tables(), packed.size(), std::move(packed)};
  }

 private:
  [[nodiscard]] virtual std::vector<std::byte> tables() const { return {}; }
  [[nodiscard]] virtual std::vector<std::byte> pack_on_host(
      std::span<const double> weights) const = 0;
};

/// An engine, or the reason why it declines the problem.
struct Offer {
  std::unique_ptr<const Engine> engine{};
  std::string refusal{};
};

/// Appends a table to packed data, keeping the next one aligned.
template <class T>
void append_table(std::vector<std::byte>& packed, const std::vector<T>& table) {
  const std::size_t offset = packed.size();
  packed.resize(offset + round_up(table.size() * sizeof(T), 16));
  if (!table.empty()) std::memcpy(packed.data() + offset, table.data(), table.size() * sizeof(T));
}

/// Finds the tables that `append_table` wrote, in the same order.
class TableCursor {
 public:
  explicit TableCursor(const std::byte* packed) : next_(packed) {}

  template <class T>
  const T* take(std::size_t count) {
    const auto* table = reinterpret_cast<const T*>(next_);
    next_ += round_up(count * sizeof(T), 16);
    return table;
  }

 private:
  const std::byte* next_;
};

/// Values rounded to the type that kernels read.
inline void append_values(std::vector<std::byte>& packed, const std::vector<double>& values,
                          ElementType type) {
  if (type == ElementType::float64) return append_table(packed, values);
  append_table(packed, std::vector<float>(values.begin(), values.end()));
}

}  // namespace voxfuse::detail
