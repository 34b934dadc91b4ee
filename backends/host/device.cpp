// Compiles the kernels for each host execution space that Kokkos was built with, and gives it the
// vector engines and passes.
#include <atomic>
#include <climits>
#include <voxfuse/detail/host_memory.hpp>

#include "common/text.hpp"
#include "host/costs.hpp"
#include "host/passes.hpp"
#include "host/routines.hpp"
#include "kokkos_device.hpp"

namespace voxfuse::detail {
namespace host {

struct TeamKernel {
  static constexpr int scratch_bytes = scratch_floats * sizeof(float);

  const Teams* teams;

  template <class Team>
  void operator()(const Team& team) const {
    void* const scratch = team.team_scratch(1).get_shmem_aligned(scratch_bytes, line_bytes);
    teams->run(team.league_rank(), static_cast<float*>(scratch));
  }
};

template <class ExecutionSpace>
Launcher launcher_on(const ExecutionSpace& exec) {
  return [exec](const std::string& label, int count, const Teams& teams) {
    if (count == 0) return;
    // Teams differ in their work, and cores in their speed.
    Kokkos::TeamPolicy<ExecutionSpace, Kokkos::Schedule<Kokkos::Dynamic>> policy(exec, count, 1);
    policy.set_chunk_size(1);
    policy.set_scratch_size(1, Kokkos::PerTeam(TeamKernel::scratch_bytes + line_bytes));
    Kokkos::parallel_for(label, policy, TeamKernel{&teams});
  };
}

template <class ExecutionSpace>
DeviceFacts host_facts(const ExecutionSpace& exec) {
  return {.is_cpu = true,
          .multiprocessors = 1,
          .cycles_per_second = cycles_per_second,
          .bytes_per_second = 1e10,
          .scratch_bytes = scratch_limit(exec),
          .shared_scratch_bytes = INT_MAX};
}

template <class ExecutionSpace>
std::vector<EngineEntry> host_engines(const ExecutionSpace& exec) {
  const auto offer_of = [launcher = launcher_on(exec)](auto* offer) {
    return [=](const Problem& problem) { return offer(launcher, problem); };
  };
  const std::vector<EngineEntry> own{
      {"simd", offer_of(offer_simd)},
      {.name = "winograd", .offer = offer_of(offer_winograd), .transforms_weights = true}};
  // A CPU runs the tiled engines so that they can be tested anywhere. It plays a large, slow GPU.
  DeviceFacts played = host_facts(exec);
  played.multiprocessors = 132;
  played.cycles_per_second = 8.5e4;
  return engines_of(exec, host_facts(exec), own, played);
}

template <class ExecutionSpace>
class HostDevice final : public KokkosDevice<ExecutionSpace> {
  using Base = KokkosDevice<ExecutionSpace>;

 public:
  explicit HostDevice(const ExecutionSpace& exec)
      : Base(exec, host_facts(exec), host_engines(exec)),
        threads_(exec.concurrency()),
        launcher_(launcher_on(exec)) {
    best_routines();  // so that a bad setting is refused while planning
  }

  void reserve_scratch() const override {
    // Kokkos does not survive a failure to allocate it.
    static std::atomic<int> reserved_threads;
    const std::size_t bytes = std::size_t{TeamKernel::scratch_bytes} * threads_;
    if (threads_ > reserved_threads && static_cast<double>(bytes) > free_host_memory()) {
      throw OutOfMemory("scratch", text("needs ", bytes, " bytes for ", threads_,
                                        " thread(s), which the host cannot allocate"));
    }
    launcher_("voxfuse::reserve_scratch", 1, TeamsOf([](int /*team*/, float* /*scratch*/) {}));
    reserved_threads = std::max<int>(reserved_threads, threads_);
  }

  [[nodiscard]] std::unique_ptr<const Correlator> correlator(
      const CorrelationProblem& problem, const std::vector<std::string>& without) const override {
    auto own =
        std::ranges::count(without, "simd") > 0 ? nullptr : vector_correlator(launcher_, problem);
    return own ? std::move(own) : Base::correlator(problem, without);
  }

  using Base::launch;
  void launch(ElementType type, const AttentionArguments& arguments) const override {
    if (type != ElementType::float32 ||
        !launch_attention(launcher_, this->attention_label(), arguments))
      Base::launch(type, arguments);
  }
  void launch(ElementType type, const MapArguments& arguments) const override {
    if (type != ElementType::float32) return Base::launch(type, arguments);
    launch_map(launcher_, map_label_, arguments);
  }
  void launch(ElementType type, const ResampleArguments& arguments) const override {
    if (type != ElementType::float32 || !launch_resample(launcher_, resample_label_, arguments)) {
      Base::launch(type, arguments);
    }
  }
  void launch(ElementType type, const ElementwiseArguments& arguments) const override {
    if (type != ElementType::float32 ||
        !launch_elementwise(launcher_, elementwise_label_, arguments)) {
      Base::launch(type, arguments);
    }
  }

 private:
  int threads_;
  Launcher launcher_;
  std::string map_label_ = "voxfuse::map";
  std::string resample_label_ = "voxfuse::resample";
  std::string elementwise_label_ = "voxfuse::elementwise";
};

}  // namespace host

template <class ExecutionSpace>
requires Machine<ExecutionSpace>::on_host struct DeviceOf<ExecutionSpace>
    : std::type_identity<host::HostDevice<ExecutionSpace>> {
};

#ifdef KOKKOS_ENABLE_SERIAL
template std::shared_ptr<const Device> make_device(const Kokkos::Serial&);
#endif
#ifdef KOKKOS_ENABLE_OPENMP
template std::shared_ptr<const Device> make_device(const Kokkos::OpenMP&);
#endif
#ifdef KOKKOS_ENABLE_THREADS
template std::shared_ptr<const Device> make_device(const Kokkos::Threads&);
#endif
#ifdef KOKKOS_ENABLE_HPX
template std::shared_ptr<const Device> make_device(const Kokkos::Experimental::HPX&);
#endif

}  // namespace voxfuse::detail
