// What the library takes from an execution space instance: team scratch and memory.
#include "engines/device.hpp"

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include <voxfuse/detail/plan_base.hpp>

#include "kernel/team.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
struct GpuWithScratch {
  int bytes;
};
}  // namespace voxfuse::test

template <>
struct voxfuse::detail::Machine<voxfuse::test::GpuWithScratch> : PlainMachine<false> {};

template <>
class Kokkos::TeamPolicy<voxfuse::test::GpuWithScratch> {
 public:
  TeamPolicy(voxfuse::test::GpuWithScratch gpu, int /*teams*/, int /*threads*/) : gpu_(gpu) {}
  [[nodiscard]] int scratch_size_max(int /*level*/) const { return gpu_.bytes; }

 private:
  voxfuse::test::GpuWithScratch gpu_;
};

namespace voxfuse::test {
namespace {

TEST_CASE("Tiles are the same whether Kokkos offers 48 KB or a whole multiprocessor", "[tiles]") {
  const GpuWithScratch kokkos_5_0{.bytes = 40'936};  // on an H100
  const GpuWithScratch kokkos_5_2{.bytes = 207'848};
  CHECK(detail::scratch_limit(kokkos_5_2) == detail::scratch_limit(kokkos_5_0));
  CHECK(detail::scratch_limit(kokkos_5_0) == kokkos_5_0.bytes - detail::scratch_alignment);
  CHECK(detail::scratch_limit(GpuWithScratch{.bytes = 32'768}) <= 32'768);
}

#if defined(KOKKOS_ENABLE_CUDA) || defined(KOKKOS_ENABLE_HIP)

struct FenceSeen {
  std::string label;
  std::uint32_t instance;
};

std::vector<FenceSeen>& fences_seen() {
  static std::vector<FenceSeen> fences;
  return fences;
}

void note_fence(const char* label, std::uint32_t instance, std::uint64_t* /*id*/) {
  // Kokkos itself fences before it reports to a tool.
  if (std::string_view(label).starts_with("Kokkos::Tools::")) return;
  fences_seen().push_back({.label = label, .instance = instance});
}

// Tools are not told where memory lies. But one GPU suffices: an allocation that names no instance,
// and so lands on the default GPU, fences the default instance.
TEST_CASE("Memory is allocated and copied on the given instance", "[elementwise]") {
  namespace tools = Kokkos::Tools::Experimental;
  const auto instances =
      Kokkos::Experimental::partition_space(Kokkos::DefaultExecutionSpace(), std::vector{1, 1});
  const auto device = detail::make_device(instances.back());
  const std::vector<std::byte> sent(1000, std::byte{42});
  std::vector<std::byte> received(sent.size());

  const tools::EventSet previous = tools::get_callbacks();
  tools::set_begin_fence_callback(note_fence);
  const auto first = device->allocate("first", sent.size());
  const auto second = device->allocate("second", sent.size());
  const auto pinned = device->allocate_pinned("pinned", sent.size());
  device->upload(first.get(), sent);
  device->enqueue_copy(second.get(), first.get(), sent.size());
  device->download(received, {.data = second.get(), .memory = MemoryKind::device});
  tools::set_callbacks(previous);

  CHECK(received == sent);
  REQUIRE(!fences_seen().empty());
  for (const FenceSeen& fence : fences_seen()) {
    INFO(fence.label);
    CHECK(fence.instance == tools::device_id(instances.back()));
  }
}

#endif

}  // namespace
}  // namespace voxfuse::test
