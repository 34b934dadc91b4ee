// The Device of any Kokkos execution space. Each file in backends/ instantiates it once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>
#include <voxfuse/detail/plan_base.hpp>

#include "engines/device.hpp"
#include "engines/pointwise/engine.hpp"
#include "engines/portable/engine.hpp"
#include "engines/stencil/engine.hpp"
#include "engines/tiled/engine.hpp"
#include "kernel/elementwise_kernel.hpp"
#include "kernel/map_kernel.hpp"
#include "kernel/pick_kernel.hpp"
#include "kernel/resample_kernel.hpp"
#include "kernel/transpose_kernel.hpp"
#include "kernel/window_kernel.hpp"

namespace voxfuse::detail {

/// Specialise this to give an execution space engines of its own.
template <class ExecutionSpace>
std::vector<EngineEntry> vendor_engines(const ExecutionSpace& /*exec*/) {
  return {};
}

/// And this, if they use tensor cores.
template <class ExecutionSpace>
double vendor_tensor_flops(const ExecutionSpace& /*exec*/) {
  return 0;
}

/// And this, if only its instances know whether they run on a CPU.
template <class ExecutionSpace>
bool instance_is_cpu(const ExecutionSpace& /*exec*/) {
  return Machine<ExecutionSpace>::on_host;
}

/// And this, if it has memory of its own.
template <class ExecutionSpace>
std::size_t vendor_free_bytes(const ExecutionSpace& /*exec*/) {
  return SIZE_MAX;
}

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

struct EmptyKernel {
  template <class Team>
  KOKKOS_FUNCTION void operator()(const Team& /*team*/) const {}
};

template <class ExecutionSpace>
class KokkosDevice : public Device {
 public:
  explicit KokkosDevice(const ExecutionSpace& exec) : exec_(exec), engines_(vendor_engines(exec)) {
    const auto tiled_by = [exec](tiled::Method method) {
      return [exec, method](const Problem& problem) { return offer_tiled(exec, problem, method); };
    };
    engines_.insert(
        engines_.begin(),
        {{"portable", [exec](const Problem& problem) { return offer_portable(exec, problem); }},
         {"pointwise", [exec](const Problem& problem) { return offer_pointwise(exec, problem); }},
         {"stencil", [exec](const Problem& problem) { return offer_stencil(exec, problem); }},
         {.name = "tiled", .offer = tiled_by(tiled::Method::direct), .yields_to = "mma"},
         {.name = "tiled_winograd",
          .offer = tiled_by(tiled::Method::winograd),
          .yields_to = "mma"}});
  }

  [[nodiscard]] std::string name() const override { return ExecutionSpace::name(); }
  [[nodiscard]] bool reaches(MemoryKind memory) const override {
    if (!on_host) return memory != MemoryKind::host;
    return memory != MemoryKind::device || Machine<Kokkos::DefaultExecutionSpace>::on_host;
  }
  [[nodiscard]] bool is_cpu() const override { return instance_is_cpu(exec_); }
  [[nodiscard]] double bytes_per_second() const override { return on_host ? 1e10 : 2.5e12; }
  [[nodiscard]] double measure_tensor_flops() const override { return vendor_tensor_flops(exec_); }
  [[nodiscard]] int busy_threads() const override { return on_host ? 1 : 1 << 15; }
  [[nodiscard]] const std::vector<EngineEntry>& engines() const override { return engines_; }

  [[nodiscard]] std::shared_ptr<std::byte> allocate(const std::string& label,
                                                    std::size_t bytes) const override {
    return allocate_in<Memory>(label, bytes);
  }
  [[nodiscard]] std::shared_ptr<std::byte> allocate_pinned(const std::string& label,
                                                           std::size_t bytes) const override {
    return allocate_in<std::conditional_t<on_host, Memory, PinnedSpace>>(label, bytes);
  }
  [[nodiscard]] std::size_t free_bytes() const override { return vendor_free_bytes(exec_); }

  void upload(std::byte* target, std::span<const std::byte> source) const override {
    Kokkos::deep_copy(exec_, bytes_at<Memory>(target, source.size()),
                      bytes_at<Kokkos::HostSpace>(source.data(), source.size()));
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

  void copy(std::byte* target, const void* source, std::size_t bytes) const override {
    Kokkos::deep_copy(exec_, bytes_at<Memory>(target, bytes), bytes_at<Memory>(source, bytes));
    wait();
  }

  void wait() const override { wait_for(exec_); }

  void reserve_scratch() const override {
    if constexpr (on_host) {
      launch_teams<1>("voxfuse::reserve_scratch", exec_, 1, scratch_limit(exec_), EmptyKernel{});
    }
  }

  void launch(ElementType type, const MapArguments& arguments) const override {
    if (has_rare_steps(arguments.program)) {
      launch_typed<AnyMapKernel>(map_label_, type, arguments.tiling.scratch_bytes, arguments);
    } else {
      launch_typed<CommonMapKernel>(map_label_, type, arguments.tiling.scratch_bytes, arguments);
    }
  }
  void launch(ElementType type, const PickArguments& arguments) const override {
    launch_typed<PickKernel, 12>(pick_label_, type, 0, arguments);
  }
  void launch(ElementType type, const ResampleArguments& arguments) const override {
    launch_typed<ResampleKernel, 8>(resample_label_, type, 0, arguments);
  }
  void launch(ElementType type, const ElementwiseArguments& arguments) const override {
    if (has_rare_steps(arguments.program)) {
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
  std::vector<EngineEntry> engines_;
  std::string map_label_ = "voxfuse::map";
  std::string pick_label_ = "voxfuse::pick";
  std::string resample_label_ = "voxfuse::resample";
  std::string elementwise_label_ = "voxfuse::elementwise";
  std::string transpose_label_ = "voxfuse::transpose";
  std::string window_label_ = "voxfuse::window";
};

/// Specialise this to give an execution space passes of its own.
template <class ExecutionSpace>
struct DeviceOf : std::type_identity<KokkosDevice<ExecutionSpace>> {};

template <class ExecutionSpace>
std::shared_ptr<const Device> make_device(const ExecutionSpace& exec) {
  return std::make_shared<typename DeviceOf<ExecutionSpace>::type>(exec);
}

}  // namespace voxfuse::detail
