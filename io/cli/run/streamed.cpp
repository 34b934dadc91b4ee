// A task within a budget of memory.
#include <sys/stat.h>

#include <algorithm>
#include <ostream>
#include <voxfuse/detail/stopwatch.hpp>
#include <voxfuse/streamed_network.hpp>

#include "common/memory.hpp"
#include "ranks.hpp"
#include "run/networks.hpp"
#include "run/progress.hpp"
#include "run/shared_output.hpp"

namespace voxfuse::cli {
namespace {

namespace fs = std::filesystem;
using SharedNetwork = std::shared_ptr<const detail::StreamedBase>;

/// The stacks of the threads that read and write, and what HDF5 takes for the output.
constexpr double threads_bytes = 20e6;

/// The default leaves a part of the free memory unused, unless the run cannot do without it.
SharedNetwork plan_in_free_memory(const Task& task, StreamOptions options) {
  if (!ranks::is_alone()) return make_streamed_network(task.graph, options);  // which share it out
  const auto usual = static_cast<double>(free_memory(Kokkos::DefaultExecutionSpace()));
  const double on_host = free_host_memory();
  // Readers mostly take less than they may, so they never get all of it.
  options.memory = static_cast<std::size_t>(
      std::clamp(on_host - task.reading_bytes() - threads_bytes, usual / 8, usual));
  try {
    return make_streamed_network(task.graph, options);
  } catch (const BudgetTooSmall& error) {
    if (!device_is_cpu() || static_cast<double>(error.least()) > on_host) throw;
    options.memory = error.least();
    return make_streamed_network(task.graph, options);
  }
}

SharedNetwork plan(const Task& task, std::optional<std::size_t> budget, StreamOptions options) {
  options.memory = task.share_of(budget);
  SharedNetwork network;
  double least = 0;
  try {
    network =
        budget ? make_streamed_network(task.graph, options) : plan_in_free_memory(task, options);
  } catch (const BudgetTooSmall& error) {
    least = static_cast<double>(error.least());
  }
  least = ranks::largest(least);
  if (least == 0) return network;
  task.refuse_budget(budget, static_cast<std::size_t>(least));
}

bool are_on_one_disk(const fs::path& one, const fs::path& other) {
  struct stat first {};
  struct stat second {};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev;
}

/// The output takes its room only as it is written, when the scratch files are at their largest.
void check_room(const Task& task, const std::string& output, const fs::path& scratch,
                double own_scratch_bytes) {
  const fs::path folder = write_target(output).parent_path();
  const double shared = ranks::sum(are_on_one_disk(folder, scratch) ? own_scratch_bytes : 0);
  const double values = stored_bytes(task.outputs);
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  const auto available = static_cast<double>(space.available);
  if (!ranks::is_first() || unknown || space.capacity == 0 || shared == 0) return;
  if (values + shared <= available) return;
  throw Error(output, "needs " + format_bytes(values) + ", and its scratch files " +
                          format_bytes(shared) + ", but the disk has " + format_bytes(available) +
                          " free; --scratch can name another disk");
}

}  // namespace

Figures run_streamed(const Task& task, const RunArguments& arguments, const Console& console,
                     Comparison& comparison) {
  Figures figures;
  Progress progress(console.err, console.err_is_terminal);
  voxfuse::detail::Stopwatch watch;
  StreamOptions options;
  options.scratch = arguments.scratch ? fs::path(*arguments.scratch)
                                      : write_target(arguments.output).parent_path();
  options.math = task.math;
  options.without_engines = arguments.plan.without_engines;
  for (const auto& [name, input] : task.inputs) {
    if (const Shape chunk = input->packed_chunk(); !chunk.empty()) options.chunks[name] = chunk;
  }
  options.progress = [&](double share) {
    if (share < 1) ++figures.blocks;  // the last call comes after the writing
    progress.update(share, watch.seconds());
  };
  ranks::agree();
  const SharedNetwork network = plan(task, arguments.memory, options);
  if (arguments.plan.describe) console.out << network->describe() << std::flush;
  figures.memory = static_cast<double>(network->memory_bytes());
  figures.scratch = static_cast<double>(network->scratch_bytes());

  watch = {};
  SharedOutput output(task);  // which first clears what a killed run left
  ranks::together([&] { check_room(task, arguments.output, options.scratch, figures.scratch); });
  StreamTimes times;
  const auto writers =
      output.writers([&](const Box& box, const void* values) { comparison.add(box, values); });
  ranks::together([&] { times = network->execute(task.readers(), writers); });
  const voxfuse::detail::Stopwatch flushing;
  output.commit();
  figures.take(times, flushing.seconds(), watch.seconds());
  return figures;
}

}  // namespace voxfuse::cli
