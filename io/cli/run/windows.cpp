#include "run/windows.hpp"

#include <ostream>
#include <voxfuse/detail/stopwatch.hpp>

#include "ranks.hpp"
#include "run/progress.hpp"
#include "run/shared_output.hpp"

namespace voxfuse::cli {

void WindowRunner::prepare(const Job& job, const Task& task, const RunArguments& arguments) {
  const WindowArguments& given = arguments.windows;
  WindowOptions options{.mirror = given.mirror,
                        .labels = arguments.labels,
                        .math = task.math,
                        .without_engines = arguments.plan.without_engines,
                        .memory = task.share_of(arguments.memory),
                        .progress = [this](double share) { progress_(share); }};
  options.overlap = given.overlap.value_or(options.overlap);
  options.rule = given.rule.value_or(options.rule);
  options.blending = given.blending.value_or(options.blending);
  const std::string key = job.window_key() + std::to_string(options.memory.value_or(0));
  if (windows_ && key == key_) return;
  windows_.reset();
  std::vector<Graph> graphs;
  ranks::together([&] { graphs = job.window_graphs(); });
  windows_ = make_windows(graphs, options);
  key_ = key;
}

Figures WindowRunner::run(const Job& job, Task& task, const RunArguments& arguments,
                          const Console& console) {
  const Shape& shape = task.inputs.begin()->second->shape();
  const Triple volume{shape[2], shape[3], shape[4]};
  Figures figures;
  try {
    prepare(job, task, arguments);
    figures.memory = static_cast<double>(windows_->memory_bytes(volume));
  } catch (const BudgetTooSmall& error) {
    task.refuse_budget(arguments.memory, error.least());
  } catch (const Error& error) {
    if (error.argument() != "model") throw;
    const std::string cause =
        "has the fixed extents " + to_string(job.window) + ", which the input lacks, and ";
    throw Error(arguments.file, (job.is_window_implied ? cause : "") + error.problem());
  }
  if (arguments.plan.describe) console.out << windows_->describe(volume) << std::flush;
  task.outputs = job.datasets_for(windows_->outputs(volume));

  const voxfuse::detail::Stopwatch watch;
  Progress progress(console.err, console.err_is_terminal);
  progress_ = [&](double share) {
    if (share < 1) ++figures.windows;
    progress.update(share, watch.seconds());
  };
  SharedOutput output(task);
  StreamTimes times;
  ranks::together([&] { times = windows_->execute(volume, task.readers(), output.writers()); });
  const voxfuse::detail::Stopwatch flushing;
  output.commit();
  figures.take(times, flushing.seconds(), watch.seconds());
  return figures;
}

}  // namespace voxfuse::cli
