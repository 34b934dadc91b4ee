#include "core/harness/planned.hpp"

#include <unistd.h>

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>
#include <type_traits>
#include <utility>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/event_recorder.hpp"
#include "core/harness/repeated_tensor.hpp"
#include "core/harness/staged.hpp"
#include "core/harness/translator.hpp"

namespace voxfuse::test {
namespace {

using DefaultSpace = Kokkos::DefaultExecutionSpace;
using HostSpace = Kokkos::DefaultHostExecutionSpace;

using DeviceBytes = Kokkos::View<unsigned char*, DefaultSpace::memory_space>;

struct MarkIfDifferent {
  DeviceBytes first;
  DeviceBytes latest;
  DeviceBytes marks;
  int run;

  KOKKOS_FUNCTION void operator()(std::size_t byte) const {
    if (first(byte) != latest(byte)) marks(run) = 1;
  }
};

/// The host's allocator promises memory that is not there.
void check_host_has(std::size_t bytes) {
  const auto total = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (bytes > total / 2) {
    throw ShortOfMemory(std::to_string(bytes) + " bytes are over half of the host's memory");
  }
}

template <class Space>
class PlannedOn final : public Planned {
 public:
  PlannedOn(Problem problem, const Tensors& tensors, Target target, const Setup& setup)
      : problem_(std::move(problem)), target_(std::move(target)), setup_(setup) {
    PlanOptions options = plan_options();
    plan(tensors, options);
    if (setup_.output_planned) {
      options.output = to_spec(output_shape(), setup_.output, problem_.precision);
      plan(tensors, options);
    }
  }

  [[nodiscard]] Execution execute(const Tensors& tensors) const override {
    const Staged input = stage(tensors.at("input"), setup_.input);
    const Staged output = stage(filled(output_shape(), unwritten), setup_.output);
    std::vector<Staged> operands;
    std::vector<NamedInput> named;
    for (const std::string& name : problem_.inputs) {
      if (!tensors.contains(name)) continue;
      operands.push_back(stage(tensors.at(name), setup_.operands));
      named.emplace_back(name, operands.back().tensor());
    }

    Execution execution;
    {
      const EventRecorder recorder(execution.events);
      plan_->execute(input.tensor(), output.tensor(), std::span<const NamedInput>(named));
    }
    Space().fence();
    execution.output = output.read();
    execution.stray_writes = output.changes(false) + input.changes(true) + writes_past_workspace();
    for (const Staged& operand : operands) execution.stray_writes += operand.changes(true);
    return execution;
  }

  [[nodiscard]] int count_differing_runs(const Tensors& tensors, int runs) const override {
    const Staged input = stage(tensors.at("input"), setup_.input);
    const Staged output = stage(filled(output_shape(), unwritten), setup_.output);
    const DeviceBytes buffer = output.device_buffer();
    const DeviceBytes first("first", buffer.size());
    const DeviceBytes differs("differs", runs);
    for (int run = 0; run < runs; ++run) {
      Kokkos::deep_copy(DefaultSpace(), buffer, Staged::nan_byte);
      plan_->execute(input.tensor(), output.tensor());
      if (run == 0) Kokkos::deep_copy(DefaultSpace(), first, buffer);
      Kokkos::parallel_for("compare", buffer.size(), MarkIfDifferent{first, buffer, differs, run});
    }
    DefaultSpace().fence();
    const auto marks = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), differs);
    return static_cast<int>(std::count(marks.data(), marks.data() + runs, 1));
  }

  [[nodiscard]] Comparison compare_repeated(const Repeated& input, const Repeated& expected,
                                            double tolerance) const override {
    if (detail::is_cpu(*detail::make_device(Space()))) {
      const std::size_t elements = element_count(input.shape()) + element_count(expected.shape());
      check_host_has(workspace_bytes() + elements * size_of(to_type(problem_.precision)));
    }
    const RepeatedTensor<Space> x(input, setup_.input, problem_.precision);
    const RepeatedTensor<Space> y(expected, setup_.output, problem_.precision);
    x.fill();
    y.fill_with_nan();
    plan_->execute(x.tensor(), y.tensor());
    return y.compare(tolerance);
  }

  void set_weights(const Tensors& tensors) override {
    Translator translator(problem_, tensors, setup_, target_.on_host);
    plan_->set_weights(translator.constant("weight"), translator.constant("bias"));
    translator.overwrite_constants();
  }

  void set_operands(const Problem& problem, const Tensors& tensors) override {
    Translator translator(problem, tensors, setup_, target_.on_host);
    plan_->set_operands(translator.tail(problem.tail), translator.tail(problem.head));
    translator.overwrite_constants();
  }

  [[nodiscard]] Extents output_shape() const override {
    const Shape& shape = plan_->output_shape();
    Extents extents(shape.begin(), shape.end());
    return extents;
  }
  [[nodiscard]] std::size_t workspace_bytes() const override { return plan_->workspace_bytes(); }
  [[nodiscard]] std::size_t constant_bytes() const override { return plan_->constant_bytes(); }
  [[nodiscard]] std::string engine() const override { return plan_->engine(); }
  [[nodiscard]] double flops() const override { return plan_->flops(); }
  [[nodiscard]] std::string describe() const override { return plan_->describe(); }
  [[nodiscard]] const Events& planning_events() const override { return planning_events_; }

 private:
  using Bytes = Kokkos::View<unsigned char*, typename Space::memory_space>;
  static constexpr std::size_t guard_bytes = 4096;

  [[nodiscard]] Staged stage(const Array& array, Layout layout) const {
    return {array, layout, problem_.precision, target_.on_host};
  }

  PlanOptions plan_options() {
    constexpr std::array intermediates{Intermediate::cheapest, Intermediate::store,
                                       Intermediate::recompute};
    PlanOptions options;
    options.math = setup_.math;
    options.engine = target_.engine;
    options.intermediate = intermediates.at(static_cast<std::size_t>(setup_.intermediate));
    options.workspace_limit = setup_.workspace_limit;
    options.tuning = setup_.measures ? Tuning::measure : Tuning::estimate;
    options.without_engines = setup_.without_engines;
    if (setup_.lent_bytes) {
      const std::size_t bytes = *setup_.lent_bytes;
      lent_ = Bytes("lent", bytes + guard_bytes);
      Kokkos::deep_copy(lent_, Staged::nan_byte);
      options.workspace = Workspace(Bytes(lent_, std::make_pair(std::size_t{0}, bytes)));
    }
    return options;
  }

  void plan(const Tensors& tensors, const PlanOptions& options) {
    Translator translator(problem_, tensors, setup_, target_.on_host);
    const Tail head = translator.tail(problem_.head);
    const Tail tail = translator.tail(problem_.tail);
    const Convolution convolution = translator.convolution();
    const TensorSpec input = to_spec(problem_.input, setup_.input, problem_.precision);
    {
      const EventRecorder recorder(planning_events_);
      plan_ = problem_.op == Operator::none
                  ? std::make_unique<Plan<Space>>(Space(), tail, input, options)
                  : std::make_unique<Plan<Space>>(Space(), head, convolution, tail, input, options);
    }
    translator.overwrite_constants();
  }

  [[nodiscard]] std::size_t writes_past_workspace() const {
    if (!setup_.lent_bytes) return 0;
    const auto bytes = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), lent_);
    const unsigned char* guard = bytes.data() + bytes.size() - guard_bytes;
    return guard_bytes -
           static_cast<std::size_t>(std::count(guard, guard + guard_bytes, Staged::nan_byte));
  }

  Problem problem_;
  Target target_;
  Setup setup_;
  Bytes lent_;
  Events planning_events_;
  std::unique_ptr<Plan<Space>> plan_;
};

}  // namespace

std::unique_ptr<Planned> make_plan(const Problem& problem, const Tensors& tensors,
                                   const Target& target, const Setup& setup) {
  if (target.on_host)
    return std::make_unique<PlannedOn<HostSpace>>(problem, tensors, target, setup);
  return std::make_unique<PlannedOn<DefaultSpace>>(problem, tensors, target, setup);
}

bool runs_on_host(const Target& target) {
  return target.on_host || std::is_same_v<DefaultSpace, HostSpace>;
}

int host_threads() { return HostSpace().concurrency(); }

std::vector<Target> all_targets() {
  std::vector<Target> targets;
  for (const std::string& engine : engine_names(DefaultSpace())) targets.push_back({false, engine});
  if (!std::is_same_v<DefaultSpace, HostSpace> && std::getenv("VOXFUSE_TEST_NO_HOST") == nullptr) {
    for (const std::string& engine : engine_names(HostSpace())) targets.push_back({true, engine});
  }
  return targets;
}

}  // namespace voxfuse::test
