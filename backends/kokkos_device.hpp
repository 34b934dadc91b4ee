// The Device of any Kokkos execution space. Each back end derives its own from it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <voxfuse/detail/plan_base.hpp>

#include "engines/device.hpp"
#include "engines/pointwise/engine.hpp"
#include "engines/portable/correlator.hpp"
#include "engines/portable/engine.hpp"
#include "engines/stencil/engine.hpp"
#include "engines/tiled/engine.hpp"
#include "kernel/attention_kernel.hpp"
#include "kernel/blend_kernel.hpp"
#include "kernel/elementwise_kernel.hpp"
#include "kernel/map_kernel.hpp"
#include "kernel/parts_kernel.hpp"
#include "kernel/pick_kernel.hpp"
#include "kernel/resample_kernel.hpp"
#include "kernel/summing_kernel.hpp"
#include "kernel/transpose_kernel.hpp"
#include "kernel/warp_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

/// The engines that any execution space can run, around a back end's own. The tiled ones choose
/// their tiles for `tiled_for`.
template <class ExecutionSpace>
std::vector<EngineEntry> engines_of(const ExecutionSpace& exec, const DeviceFacts& facts,
                                    const std::vector<EngineEntry>& own,
                                    const DeviceFacts& tiled_for) {
  const auto entry = [&](const char* name, auto* offer, const DeviceFacts& device, auto... how) {
    return EngineEntry{
        name, [=](const Problem& problem) { return offer(exec, device, problem, how...); }};
  };
  std::vector<EngineEntry> engines{entry("portable", offer_portable<ExecutionSpace>, facts),
                                   entry("pointwise", offer_pointwise<ExecutionSpace>, facts),
                                   entry("stencil", offer_stencil<ExecutionSpace>, facts)};
  engines.insert(engines.end(), own.begin(), own.end());
  engines.push_back(entry("tiled", offer_tiled<ExecutionSpace>, tiled_for, tiled::Method::direct));
  engines.push_back(
      entry("tiled_winograd", offer_tiled<ExecutionSpace>, tiled_for, tiled::Method::winograd));
  engines.back().transforms_weights = true;
  return engines;
}

template <class M, class T>
using AnyFunctionKernel = FunctionKernel<M, T, false>;
template <class M, class T>
using AnyMapKernel = MapKernel<M, T, true>;
template <class M, class T>
using AnyElementwiseKernel = ElementwiseKernel<M, T, true>;
/// Double and the host gain too little to be compiled twice.
template <class M, class T>
inline constexpr bool keeps_rare_steps = M::on_host || std::is_same_v<T, double>;
template <class M, class T>
using CommonMapKernel = MapKernel<M, T, keeps_rare_steps<M, T>>;
template <class M, class T>
using CommonElementwiseKernel = ElementwiseKernel<M, T, keeps_rare_steps<M, T>>;
template <class M, class T>
using MomentsKernel = WindowKernel<M, T, true>;
template <class M, class T>
using AnyWindowKernel = WindowKernel<M, T, false>;

template <class ExecutionSpace>
class KokkosDevice : public Device {
 public:
  KokkosDevice(const ExecutionSpace& exec, const DeviceFacts& facts,
               std::vector<EngineEntry> engines)
      : exec_(exec), facts_(facts), engines_(std::move(engines)) {}
  /// With no engines of its own.
  KokkosDevice(const ExecutionSpace& exec, const DeviceFacts& facts)
      : KokkosDevice(exec, facts, engines_of(exec, facts, {}, facts)) {}

  [[nodiscard]] const ExecutionSpace& exec() const { return exec_; }
  [[nodiscard]] std::string name() const override { return ExecutionSpace::name(); }
  [[nodiscard]] unsigned number() const override {
    constexpr unsigned instance_bits = 17;
    return Kokkos::Tools::Experimental::device_id(exec_) >> instance_bits;
  }

  [[nodiscard]] bool reaches(MemoryKind memory) const override {
    if (!on_host) return memory != MemoryKind::host;
    return memory != MemoryKind::device ||
           Kokkos::SpaceAccessibility<Kokkos::DefaultExecutionSpace, Kokkos::HostSpace>::accessible;
  }
  [[nodiscard]] const DeviceFacts& facts() const override { return facts_; }
  [[nodiscard]] const std::vector<EngineEntry>& engines() const override { return engines_; }
  [[nodiscard]] std::unique_ptr<const Correlator> correlator(
      const CorrelationProblem& problem,
      const std::vector<std::string>& /*without*/) const override {
    return std::make_unique<PortableCorrelator<ExecutionSpace>>(exec_, facts_, problem.geometry,
                                                                problem.arithmetic);
  }

  [[nodiscard]] std::shared_ptr<std::byte> allocate(const std::string& label,
                                                    std::size_t bytes) const override {
    return allocate_in<Memory>(label, bytes);
  }
  [[nodiscard]] std::shared_ptr<std::byte> allocate_pinned(const std::string& label,
                                                           std::size_t bytes) const override {
    return allocate_in<std::conditional_t<on_host, Memory, PinnedSpace>>(label, bytes);
  }

  void upload(std::byte* target, std::span<const std::byte> source) const override {
    start_upload(target, source);
    wait();
  }

  void download(std::span<std::byte> target, const Borrowed& source) const override {
    wait();
    const auto to = bytes_at<Kokkos::HostSpace>(target.data(), target.size());
    const auto from =
        bytes_at<Kokkos::DefaultExecutionSpace::memory_space>(source.data, target.size());
    if (source.is_on_host()) {
      std::memcpy(target.data(), source.data, target.size());
    } else if constexpr (on_host) {
      Kokkos::deep_copy(to, from);
    } else {
      Kokkos::deep_copy(exec_, to, from);
      wait();
    }
  }

  void enqueue_copy(std::byte* target, const void* source, std::size_t bytes) const override {
    Kokkos::deep_copy(exec_, bytes_at<Memory>(target, bytes), bytes_at<Memory>(source, bytes));
  }

  void wait() const override { wait_for(exec_); }

  void launch(ElementType type, const AttentionArguments& arguments) const override {
    const auto attend_in = [&](auto zero) {
      using Kernel = AttentionKernel<M, decltype(zero)>;
      const Kernel kernel(arguments);
      launch_teams<2>(attention_label_, exec_, kernel.tiling.teams,
                      sizeof(typename Kernel::Scratch), kernel);
    };
    type == ElementType::float64 ? attend_in(double{}) : attend_in(float{});
  }
  void launch(ElementType type, const FunctionArguments& arguments) const override {
    if constexpr (!on_host) {
      if (arguments.tiling.in_packets) {
        return launch_teams<8>(function_label_, exec_, arguments.tiling.teams, 0,
                               FunctionKernel<M, float, true>{arguments});
      }
    }
    launch_typed<AnyFunctionKernel>(function_label_, type, 0, arguments);
  }
  void launch(ElementType type, const WarpArguments& arguments) const override {
    launch_typed<WarpKernel, 4>(warp_label_, type, 0, arguments);
  }
  void launch(ElementType type, const BlendArguments& arguments) const override {
    launch_typed<BlendKernel>(blend_label_, type, 0, arguments);
  }
  void launch(ElementType type, const MapArguments& arguments) const override {
    if (has_rare_steps(arguments.program)) {
      launch_typed<AnyMapKernel>(map_label_, type, arguments.tiling.scratch_bytes, arguments);
    } else {
      launch_typed<CommonMapKernel>(map_label_, type, arguments.tiling.scratch_bytes, arguments);
    }
  }
  void launch(ElementType type, const PartsArguments& arguments) const override {
    launch_typed<PartsKernel>(parts_label_, type, 0, arguments);
  }
  void launch(ElementType type, const PickArguments& arguments) const override {
    launch_typed<PickKernel, 12>(pick_label_, type, 0, arguments);
  }
  void launch(ElementType type, const ResampleArguments& arguments) const override {
    launch_typed<ResampleKernel, 8>(resample_label_, type, 0, arguments);
  }
  void launch(ElementType type, const ElementwiseArguments& arguments) const override {
    if (arguments.program.across == Across::voxels) {
      launch_typed<SummingKernel>(elementwise_label_, type, SummingTiling::scratch_bytes,
                                  arguments);
    } else if (has_rare_steps(arguments.program)) {
      launch_typed<AnyElementwiseKernel, 4>(elementwise_label_, type, 0, arguments);
    } else {
      launch_typed<CommonElementwiseKernel, 6>(elementwise_label_, type, 0, arguments);
    }
  }
  void launch(ElementType type, const TransposeArguments& arguments) const override {
    const auto move_as = [&](auto word) {
      using Kernel = TransposeKernel<M, decltype(word)>;
      launch_teams<8>(transpose_label_, exec_, arguments.tiling.teams,
                      sizeof(typename Kernel::Scratch), Kernel{arguments});
    };
    if (type == ElementType::float64) return move_as(double{});
    type == ElementType::float32 ? move_as(float{}) : move_as(std::uint16_t{});
  }
  void launch(ElementType type, const WindowArguments& arguments) const override {
    if (arguments.tiling.of_partials && arguments.statistic.reducer == Reducer::moments) {
      launch_typed<MomentsKernel>(window_label_, type, WindowTiling::scratch_bytes, arguments);
    } else {
      launch_typed<AnyWindowKernel>(window_label_, type, WindowTiling::scratch_bytes, arguments);
    }
  }

 protected:
  void start_upload(std::byte* target, std::span<const std::byte> source) const {
    Kokkos::deep_copy(exec_, bytes_at<Memory>(target, source.size()),
                      bytes_at<Kokkos::HostSpace>(source.data(), source.size()));
  }
  [[nodiscard]] const std::string& attention_label() const { return attention_label_; }

 private:
  using Memory = typename ExecutionSpace::memory_space;
  using M = Machine<ExecutionSpace>;
  static constexpr bool on_host = M::on_host;

#ifdef KOKKOS_HAS_SHARED_HOST_PINNED_SPACE
  using PinnedSpace = Kokkos::SharedHostPinnedSpace;
#else
  using PinnedSpace = Kokkos::HostSpace;
#endif

  /// Without the instance, the memory would be on the default GPU.
  template <class Space>
  [[nodiscard]] std::shared_ptr<std::byte> allocate_in(const std::string& label,
                                                       std::size_t bytes) const {
    const auto owner = std::make_shared<Kokkos::View<char*, Space>>(
        Kokkos::view_alloc(exec_, Kokkos::WithoutInitializing, label), bytes);
    return {owner, reinterpret_cast<std::byte*>(owner->data())};
  }

  static bool has_rare_steps(const Program& program) {
    return std::ranges::any_of(std::span(program.instructions, program.steps),
                               [](const Instruction& step) { return is_rare(step.op); });
  }

  template <class Space>
  static auto bytes_at(const void* data, std::size_t count) {
    using Bytes = Kokkos::View<char*, Space, Kokkos::MemoryTraits<Kokkos::Unmanaged>>;
    return Bytes(static_cast<char*>(const_cast<void*>(data)), count);
  }

  template <template <class, class> class Kernel, int FloatTeams = 5, class Arguments>
  void launch_typed(const std::string& label, ElementType type, int scratch_bytes,
                    const Arguments& arguments) const {
    // These kernels wait for memory, so they want many teams.
    const int teams = arguments.tiling.teams;
    if (type == ElementType::float32) {
      launch_teams<FloatTeams>(label, exec_, teams, scratch_bytes, Kernel<M, float>{arguments});
    } else {
      launch_teams<4>(label, exec_, teams, scratch_bytes, Kernel<M, double>{arguments});
    }
  }

  ExecutionSpace exec_;
  DeviceFacts facts_;
  std::vector<EngineEntry> engines_;
  std::string attention_label_ = "voxfuse::attention";
  std::string function_label_ = "voxfuse::function";
  std::string warp_label_ = "voxfuse::grid_sample";
  std::string blend_label_ = "voxfuse::blend";
  std::string map_label_ = "voxfuse::map";
  std::string parts_label_ = "voxfuse::add_parts";
  std::string pick_label_ = "voxfuse::pick";
  std::string resample_label_ = "voxfuse::resample";
  std::string elementwise_label_ = "voxfuse::elementwise";
  std::string transpose_label_ = "voxfuse::transpose";
  std::string window_label_ = "voxfuse::window";
};

/// Each back end specialises this, with a `type` that derives from `KokkosDevice`.
template <class ExecutionSpace>
struct DeviceOf;

template <class ExecutionSpace>
std::shared_ptr<const Device> make_device(const ExecutionSpace& exec) {
  return std::make_shared<typename DeviceOf<ExecutionSpace>::type>(exec);
}

}  // namespace voxfuse::detail
