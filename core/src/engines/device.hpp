// An execution space instance behind virtual calls, so that the planner is compiled once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "engines/correlator.hpp"
#include "engines/engine.hpp"

namespace voxfuse::detail {

struct AttentionArguments;
struct BlendArguments;
struct FunctionArguments;
struct MapArguments;
struct PartsArguments;
struct PickArguments;
struct ResampleArguments;
struct ElementwiseArguments;
struct TransposeArguments;
struct WarpArguments;
struct WindowArguments;

struct EngineEntry {
  std::string name;
  std::function<Offer(const Problem&)> offer;
  bool transforms_weights = false;  ///< as Winograd's method does, which takes memory and time

  [[nodiscard]] bool is_among(const std::vector<std::string>& names) const {
    return std::ranges::count(names, name) > 0;
  }
};

/// Those of all builds, so that one set of options serves every machine. The back ends list them.
std::span<const std::string_view> known_engines();

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// Tells the GPUs of one process apart.
  [[nodiscard]] virtual unsigned number() const { return 0; }
  [[nodiscard]] virtual bool reaches(MemoryKind memory) const = 0;
  /// Whether it is known to lie in this very device's memory, and not in that of another GPU.
  [[nodiscard]] virtual bool holds(const void* /*data*/) const { return false; }
  /// The same for a tensor anywhere. A CPU's own memory is the host's.
  [[nodiscard]] bool has(const Borrowed& tensor) const {
    return tensor.is_on_host() ? own_memory() == MemoryKind::host : holds(tensor.data);
  }
  /// The kind that it allocates.
  [[nodiscard]] MemoryKind own_memory() const {
    return reaches(MemoryKind::host) ? MemoryKind::host : MemoryKind::device;
  }
  [[nodiscard]] virtual const DeviceFacts& facts() const = 0;
  [[nodiscard]] bool is_cpu() const { return facts().is_cpu; }
  /// Zero if its engines use no tensor cores.
  [[nodiscard]] virtual double measure_tensor_flops() const { return 0; }
  [[nodiscard]] virtual const std::vector<EngineEntry>& engines() const = 0;
  /// Each has the name of the engine whose means it uses. The portable one is never left out.
  [[nodiscard]] virtual std::unique_ptr<const Correlator> correlator(
      const CorrelationProblem& problem, const std::vector<std::string>& without) const = 0;

  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(const std::string& label,
                                                            std::size_t bytes) const = 0;
  /// Host memory that a GPU copies to and from at full speed.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_pinned(const std::string& label,
                                                                   std::size_t bytes) const = 0;
  /// What is left of its own memory. A CPU has none, and so no limit of its own.
  [[nodiscard]] virtual std::size_t free_bytes() const { return SIZE_MAX; }
  /// Both copies come after the work enqueued so far, and are done on return.
  virtual void upload(std::byte* target, std::span<const std::byte> source) const = 0;
  virtual void download(std::span<std::byte> target, const Borrowed& source) const = 0;
  /// It may be done later, but the source, which is not pinned, can go at once.
  virtual void enqueue_upload(std::byte* target, std::span<const std::byte> source) const {
    upload(target, source);
  }
  /// Within the device's memory.
  virtual void enqueue_copy(std::byte* target, const void* source, std::size_t bytes) const = 0;
  virtual void wait() const = 0;
  /// Makes Kokkos allocate now what it would allocate at the first launch.
  virtual void reserve_scratch() const {}

  virtual void launch(ElementType type, const AttentionArguments& arguments) const = 0;
  virtual void launch(ElementType type, const FunctionArguments& arguments) const = 0;
  virtual void launch(ElementType type, const WarpArguments& arguments) const = 0;
  virtual void launch(ElementType type, const BlendArguments& arguments) const = 0;
  virtual void launch(ElementType type, const MapArguments& arguments) const = 0;
  virtual void launch(ElementType type, const PartsArguments& arguments) const = 0;
  virtual void launch(ElementType type, const PickArguments& arguments) const = 0;
  virtual void launch(ElementType type, const ResampleArguments& arguments) const = 0;
  virtual void launch(ElementType type, const ElementwiseArguments& arguments) const = 0;
  virtual void launch(ElementType type, const TransposeArguments& arguments) const = 0;
  virtual void launch(ElementType type, const WindowArguments& arguments) const = 0;
};

}  // namespace voxfuse::detail
