// An execution space instance behind virtual calls, so that the planner is compiled once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "engines/engine.hpp"

namespace voxfuse::detail {

struct MapArguments;
struct PickArguments;
struct ResampleArguments;
struct ElementwiseArguments;
struct TransposeArguments;
struct WindowArguments;

struct EngineEntry {
  std::string name;
  std::function<Offer(const Problem&)> offer;
  std::string yields_to{};  ///< an engine that is faster wherever it takes a problem

  [[nodiscard]] bool is_among(const std::vector<std::string>& left_out) const {
    return std::ranges::count(left_out, name) > 0;
  }
};

class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual bool reaches(MemoryKind memory) const = 0;
  /// The kind that it allocates.
  [[nodiscard]] MemoryKind own_memory() const {
    return reaches(MemoryKind::host) ? MemoryKind::host : MemoryKind::device;
  }
  /// Its memory is then the host's, even where Kokkos keeps the two apart, as on SYCL.
  [[nodiscard]] virtual bool is_cpu() const = 0;
  /// A rough figure for the cost model.
  [[nodiscard]] virtual double bytes_per_second() const = 0;
  [[nodiscard]] virtual double measure_tensor_flops() const = 0;
  /// Roughly the fewest that keep its memory busy.
  [[nodiscard]] virtual int busy_threads() const = 0;
  [[nodiscard]] virtual const std::vector<EngineEntry>& engines() const = 0;

  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate(const std::string& label,
                                                            std::size_t bytes) const = 0;
  /// Host memory that a GPU copies to and from at full speed.
  [[nodiscard]] virtual std::shared_ptr<std::byte> allocate_pinned(const std::string& label,
                                                                   std::size_t bytes) const = 0;
  /// What is left of its own memory. A CPU has none, and so no limit of its own.
  [[nodiscard]] virtual std::size_t free_bytes() const = 0;
  /// Both copies come after the work enqueued so far, and are done on return.
  virtual void upload(std::byte* target, std::span<const std::byte> source) const = 0;
  virtual void download(std::span<std::byte> target, const Borrowed& source) const = 0;
  /// Within the device's memory, and likewise.
  virtual void copy(std::byte* target, const void* source, std::size_t bytes) const = 0;
  virtual void wait() const = 0;
  /// Makes Kokkos allocate now what it would allocate at the first launch.
  virtual void reserve_scratch() const = 0;

  virtual void launch(ElementType type, const MapArguments& arguments) const = 0;
  virtual void launch(ElementType type, const PickArguments& arguments) const = 0;
  virtual void launch(ElementType type, const ResampleArguments& arguments) const = 0;
  virtual void launch(ElementType type, const ElementwiseArguments& arguments) const = 0;
  virtual void launch(ElementType type, const TransposeArguments& arguments) const = 0;
  virtual void launch(ElementType type, const WindowArguments& arguments) const = 0;
};

}  // namespace voxfuse::detail
