#include "core/harness/streamed.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <stdexcept>
#include <string_view>

#include "core/harness/staged_model.hpp"

namespace voxfuse::test {
namespace {

using StreamSpace = Kokkos::DefaultExecutionSpace;

/// Follows the library's allocations while it lives. Pinned ones have a budget of their own.
class MemoryGauge {
 public:
  MemoryGauge() : previous_(Kokkos::Tools::Experimental::get_callbacks()) {
    state() = {};
    Kokkos::Tools::Experimental::set_allocate_data_callback(on_allocation);
    Kokkos::Tools::Experimental::set_deallocate_data_callback(on_release);
  }
  MemoryGauge(const MemoryGauge&) = delete;
  MemoryGauge& operator=(const MemoryGauge&) = delete;
  ~MemoryGauge() { Kokkos::Tools::Experimental::set_callbacks(previous_); }

  [[nodiscard]] static std::size_t peak() { return state().peak; }

 private:
  struct State {
    std::array<std::map<const void*, std::size_t>, 2> alive;
    std::size_t peak = 0;
  };

  static State& state() {
    static State state;
    return state;
  }

  static void on_allocation(Kokkos::Tools::SpaceHandle /*space*/, const char* label,
                            const void* address, std::uint64_t bytes) {
    const std::string_view name = label;
    if (!name.starts_with("voxfuse::")) return;
    auto& alive = state().alive[name == "voxfuse::staging" ? 1 : 0];
    // Kokkos rounds each up to a multiple of 8.
    alive[address] = bytes - std::min<std::uint64_t>(bytes, 7);
    std::size_t total = 0;
    for (const auto& entry : alive) total += entry.second;
    state().peak = std::max(state().peak, total);
  }

  static void on_release(Kokkos::Tools::SpaceHandle /*space*/, const char* /*label*/,
                         const void* address, std::uint64_t /*bytes*/) {
    for (auto& alive : state().alive) alive.erase(address);
  }

  Kokkos::Tools::Experimental::EventSet previous_;
};

/// Calls `visit(element of the buffer, position in the tensor)`. Throws if the box passes an end.
template <class Buffer, class Visit>
void for_each_in(const Box& box, const Extents& shape, Precision precision, Buffer* values,
                 const Visit& visit) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (box.start[axis] < 0 || box.start[axis] + box.extents[axis] > shape[axis])
      throw std::out_of_range("a box from " + to_string(box.start) + " passes an end");
  }
  with_element(precision, [&](auto zero) {
    using Element =
        std::conditional_t<std::is_const_v<Buffer>, const decltype(zero), decltype(zero)>;
    for_each_index({box.extents.begin(), box.extents.end()},
                   [&](const Extents& index, std::size_t at) {
                     std::int64_t position = 0;
                     for (std::size_t axis = 0; axis < shape.size(); ++axis)
                       position = position * shape[axis] + box.start[axis] + index[axis];
                     visit(static_cast<Element*>(values)[at], static_cast<std::size_t>(position));
                   });
  });
}

template <class Element>
using Widened = std::conditional_t<sizeof(Element) == 2, float, Element>;

BoxReader reader_of(const Array& array, Precision precision) {
  return [&array, precision](const Box& box, void* values) {
    for_each_in(box, array.shape, precision, values, [&]<class T>(T& element, std::size_t at) {
      element = static_cast<T>(static_cast<Widened<T>>(array.values[at]));
    });
  };
}

BoxWriter writer_of(Array& array, Array& times_written, Precision precision) {
  return [&, precision](const Box& box, const void* values) {
    for_each_in(box, array.shape, precision, values,
                [&]<class T>(const T& element, std::size_t at) {
                  array.values[at] = static_cast<Widened<T>>(element);
                  ++times_written.values[at];
                });
  };
}

StreamOptions options_of(const Setup& setup, std::size_t budget) {
  return {.memory = budget, .math = setup.math, .without_engines = setup.without_engines};
}

}  // namespace

StreamRun stream_model(const Model& model, const Setup& setup, std::size_t budget) {
  const StagedModel staged(model, setup, false);
  StreamRun run;
  StreamOptions options = options_of(setup, budget);
  options.progress = [&](double share) { run.progress.push_back(share); };
  const MemoryGauge gauge;
  const StreamedNetwork network(StreamSpace(), staged.graph, options);

  std::map<std::string, BoxReader> readers;
  for (const Model::Node& node : model.nodes()) {
    if (node.kind != Model::Kind::input) continue;
    readers.emplace(network.inputs()[readers.size()].name,
                    reader_of(node.value, model.precision()));
  }
  run.outputs.reserve(model.outputs().size());
  for (const int value : model.outputs()) run.outputs.push_back(filled(model.shape(value), 0));
  std::vector<Array> times_written = run.outputs;
  std::map<std::string, BoxWriter> writers;
  for (std::size_t port = 0; port < run.outputs.size(); ++port) {
    writers[network.outputs()[port].name] =
        writer_of(run.outputs[port], times_written[port], model.precision());
  }
  network.execute(readers, writers);

  for (const Array& times : times_written)
    run.miswritten +=
        times.values.size() - static_cast<std::size_t>(std::ranges::count(times.values, 1));
  run.peak_bytes = MemoryGauge::peak();
  run.memory_bytes = network.memory_bytes();
  run.scratch_bytes = network.scratch_bytes();
  run.description = network.describe();
  return run;
}

std::size_t least_budget(const Model& model, const Setup& setup, std::size_t budget) {
  const StagedModel staged(model, setup, false);
  try {
    const StreamedNetwork network(StreamSpace(), staged.graph, options_of(setup, budget));
  } catch (const BudgetTooSmall& refusal) {
    return refusal.least();
  }
  return 0;
}

}  // namespace voxfuse::test
