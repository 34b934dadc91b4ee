#include "common/place.hpp"

#include <pthread.h>

#include <Kokkos_Core.hpp>
#include <atomic>
#include <cstring>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <voxfuse/error.hpp>
#ifdef KOKKOS_ENABLE_OPENMP
#include <omp.h>
#endif

namespace voxfuse::bindings {
namespace {

using HostSpace = Kokkos::DefaultHostExecutionSpace;

#if defined(KOKKOS_ENABLE_CUDA)
#define VOXFUSE_GPU(name) cuda##name
constexpr int gpu_kind = Location::cuda;
#elif defined(KOKKOS_ENABLE_HIP)
#define VOXFUSE_GPU(name) hip##name
constexpr int gpu_kind = Location::rocm;
#endif

#ifdef VOXFUSE_GPU
using OwnSpace = Kokkos::DefaultExecutionSpace;

void check_gpu(VOXFUSE_GPU(Error_t) status) {
  if (status != VOXFUSE_GPU(Success)) {
    throw Error("device", std::string("this voxfuse was built for a GPU, which cannot be used: ") +
                              VOXFUSE_GPU(GetErrorString)(status));
  }
}

/// Kokkos changes the thread's current GPU, which is the caller's to choose.
class CurrentGpu {
 public:
  explicit CurrentGpu(Location location) {
    check_gpu(VOXFUSE_GPU(GetDevice)(&before_));
    if (location.kind == gpu_kind) check_gpu(VOXFUSE_GPU(SetDevice)(location.index));
  }
  CurrentGpu(const CurrentGpu&) = delete;
  CurrentGpu& operator=(const CurrentGpu&) = delete;
  ~CurrentGpu() { (void)VOXFUSE_GPU(SetDevice)(before_); }

  [[nodiscard]] int before() const { return before_; }

 private:
  int before_ = 0;
};

OwnSpace on_stream(std::uintptr_t stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has a stream as a number
  return OwnSpace(reinterpret_cast<VOXFUSE_GPU(Stream_t)>(stream));
}
#else
using OwnSpace = HostSpace;
constexpr int gpu_kind = Location::host;

struct CurrentGpu {
  explicit CurrentGpu(Location /*location*/) {}
  [[nodiscard]] static int before() { return 0; }
};

OwnSpace on_stream(std::uintptr_t /*stream*/) { return {}; }
#endif

auto settings_for(int threads, int gpu) {
#if KOKKOS_VERSION >= 30700
  Kokkos::InitializationSettings settings;
  settings.set_num_threads(threads).set_device_id(gpu).set_disable_warnings(true);
  return settings;
#else
  return Kokkos::InitArguments(threads, -1, gpu, true);
#endif
}

bool started_kokkos = false;
bool has_ended = false;

void start_kokkos(int threads, int gpu) {
  if (Kokkos::is_initialized()) return;
#if KOKKOS_VERSION >= 30700
  has_ended = has_ended || Kokkos::is_finalized();
#endif
  if (has_ended) throw Error("Kokkos", "has been finalized; do that after the last use of voxfuse");
  Kokkos::initialize(settings_for(threads, gpu));
  started_kokkos = true;
}

#if defined(KOKKOS_ENABLE_OPENMP) && KOKKOS_VERSION < 40000
/// Kokkos 3 has no instances, but a pool that only the thread that made it knows. The caller's own,
/// if it has one, is put back.
class Entered {
 public:
  Entered(int threads, int gpu) {
    static std::map<int, Kokkos::Impl::OpenMPExec*> pools;
    auto& pool = Kokkos::Impl::t_openmp_instance;
    pool = pools[threads];
    start_kokkos(threads, gpu);
    if (pool == nullptr) Kokkos::OpenMP::impl_initialize(threads);
    pools[threads] = pool;
    Kokkos::Impl::g_openmp_hardware_max_threads = threads;
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;
  ~Entered() {
    if (pool_ == nullptr) return;
    Kokkos::Impl::t_openmp_instance = pool_;
    Kokkos::Impl::g_openmp_hardware_max_threads = threads_;
  }

 private:
  Kokkos::Impl::OpenMPExec* pool_ = Kokkos::Impl::t_openmp_instance;
  int threads_ = Kokkos::Impl::g_openmp_hardware_max_threads;
};
#else
struct Entered {
  Entered(int threads, int gpu) { start_kokkos(threads, gpu); }
};
#endif

HostSpace on_threads([[maybe_unused]] int threads) {
#if defined(KOKKOS_ENABLE_OPENMP) && KOKKOS_VERSION >= 40000
  return Kokkos::OpenMP(threads);
#else
  return {};
#endif
}

/// GCC's OpenMP would wait there for the threads that the parent had.
std::thread::id forked_thread;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { forked_thread = std::this_thread::get_id(); });

/// Within a parallel region, Kokkos would get fewer threads than it counts on.
bool needs_new_thread() {
#ifdef KOKKOS_ENABLE_OPENMP
  if (omp_get_level() > 0) return true;
#endif
  return std::this_thread::get_id() == forked_thread;
}

struct PieceComparison {
  std::span<const std::byte> one;
  const std::byte* other;
  std::size_t piece;
  std::atomic<bool>* differs;

  void operator()(std::size_t index) const {
    const std::size_t first = index * piece;
    if (std::memcmp(&one[first], other + first, std::min(piece, one.size() - first)) != 0)
      *differs = true;
  }
};

}  // namespace

Location default_location() { return {gpu_kind, CurrentGpu({}).before()}; }

bool has_openmp() { return std::string_view(HostSpace::name()) == "OpenMP"; }

int host_threads() {
#ifdef KOKKOS_ENABLE_OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

void stop_kokkos() {
  const bool is_ours = started_kokkos && forked_thread == std::thread::id();
  if (is_ours && Kokkos::is_initialized()) Kokkos::finalize();
  has_ended = true;
}

struct Place::Instances {
  HostSpace host;
  std::optional<OwnSpace> gpu{};
};

Place::Place(Location location, std::uintptr_t stream, int threads)
    : location_(location), threads_(threads) {
  run([&] {
    Instances made{on_threads(threads)};
    if (location.kind != Location::host) made.gpu = on_stream(stream);
    device_ = made.gpu ? detail::make_device(*made.gpu) : detail::make_device(made.host);
    instances_ = std::make_shared<Instances>(made);
  });
}

const char* Place::space_name() const {
  if (instances_->gpu) return OwnSpace::name();
  return HostSpace::name();
}

void Place::run(const std::function<void()>& work) const {
  const auto here = [&] {
    const CurrentGpu current(location_);
    const Entered entered(threads_,
                          location_.kind == Location::host ? current.before() : location_.index);
    work();
  };
  if (needs_new_thread()) return std::async(std::launch::async, here).get();
  here();
}

bool Place::are_equal(std::span<const std::byte> one, const std::byte* other) const {
  constexpr std::size_t piece = 256 << 10;  // outweighs waking a thread
  if (one.size() <= piece) return one.empty() || std::memcmp(one.data(), other, one.size()) == 0;
  std::atomic<bool> differs = false;
  const Kokkos::RangePolicy<HostSpace> pieces(instances_->host, 0, (one.size() - 1) / piece + 1);
  Kokkos::parallel_for("voxfuse::compare_weights", pieces,
                       PieceComparison{one, other, piece, &differs});
  instances_->host.fence();
  return !differs;
}

void Place::download(std::span<std::byte> target, const void* source) const {
  using Unmanaged = Kokkos::MemoryTraits<Kokkos::Unmanaged>;
  const Kokkos::View<char*, Kokkos::HostSpace, Unmanaged> to(reinterpret_cast<char*>(target.data()),
                                                             target.size());
  const Kokkos::View<const char*, OwnSpace::memory_space, Unmanaged> from(
      static_cast<const char*>(source), target.size());
  if (const auto& gpu = instances_->gpu) Kokkos::deep_copy(*gpu, to, from);
  wait();
}

void Place::wait() const {
  if (const auto& gpu = instances_->gpu) gpu->fence();
}

}  // namespace voxfuse::bindings
