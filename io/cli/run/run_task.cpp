#include "run/run_task.hpp"

#include <unistd.h>

#include <new>
#include <ostream>

#include "common/memory.hpp"
#include "files.hpp"
#include "measure.hpp"
#include "ranks.hpp"
#include "run/networks.hpp"

namespace voxfuse::cli {
namespace {

/// The first option that is for whole tensors only; empty if there is none.
std::string option_for_whole(const RunArguments& arguments) {
  if (!arguments.plan.engine.empty()) return "--engine";
  if (arguments.plan.intermediate != Intermediate::cheapest) return "--intermediate";
  if (arguments.plan.layout != Layout::row_major) return "--layout";
  if (arguments.plan.tune) return "--tune";
  return arguments.profile ? "--profile" : "";
}

void check_scratch(const std::string& folder) {
  const std::string is = "is " + io::detail::in_quotes(folder);
  std::error_code error;
  if (!std::filesystem::is_directory(folder, error)) {
    throw Error("--scratch", is + "; it must be a folder that exists");
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error("--scratch", is + ", which cannot be written: " + io::detail::last_system_error());
  }
}

void warn_of_missing_in(const io::detail::BoxInput& input, std::ostream& warnings) {
  if (ranks::largest(input.has_met_missing() ? 1 : 0) == 0) return;
  const auto [rank, count] = ranks::place();
  const double missing = ranks::sum(static_cast<double>(input.count_missing(rank, count)));
  warn_of_missing(input.dataset(), static_cast<std::int64_t>(missing), warnings);
}

/// Times and memory are the largest of any rank.
void print_figures(const Figures& own, std::ostream& out) {
  const auto time = [](double milliseconds) {
    return format_figure(ranks::largest(milliseconds)) + " ms";
  };
  out << "back end  " << backend_name();
  if (!ranks::is_alone()) out << ", " << ranks::place().count << " ranks";
  out << "\nmemory    " << io::detail::format_bytes(ranks::largest(own.memory))
      << (ranks::is_alone() ? "" : " on a rank");
  if (const auto blocks = static_cast<std::int64_t>(ranks::sum(static_cast<double>(own.blocks)))) {
    out << ", streamed in " << blocks << (blocks == 1 ? " block" : " blocks") << " with "
        << io::detail::format_bytes(ranks::sum(own.scratch)) << " of scratch";
  }
  out << "\ntime      " << time(own.total) << ": reading " << time(own.reading) << ", computing "
      << time(own.computing) << ", writing " << time(own.writing) << '\n';
}

}  // namespace

void check_block_options(const RunArguments& arguments) {
  if (arguments.scratch) check_scratch(*arguments.scratch);
  const std::string option = option_for_whole(arguments);
  if (option.empty()) return;
  if (arguments.memory) throw Error(option, "does not apply to a run in blocks, as with --memory");
  if (!ranks::is_alone()) throw Error(option, "does not apply to a run on several ranks");
}

bool runs_whole(const RunArguments& arguments, const std::function<void()>& run_whole) {
  if (arguments.memory || !ranks::is_alone()) return false;
  try {
    run_whole();
    return true;
  } catch (const std::bad_alloc&) {
    if (option_for_whole(arguments).empty()) return false;
    throw;
  } catch (const OutOfMemory& shortage) {
    const std::string option = option_for_whole(arguments);
    if (option.empty()) return false;
    throw std::runtime_error(shortage.what() + ("; without " + option + " it can run in blocks"));
  }
}

std::optional<Difference> run_task(const Task& task, const RunArguments& arguments,
                                   const Console& console, std::ostream& summary,
                                   std::ostream& warnings) {
  Comparison comparison(task);
  std::optional<Figures> figures;
  if (!arguments.memory) figures = run_spread(task, arguments, console, comparison);
  if (!figures) figures = run_streamed(task, arguments, console, comparison);
  print_figures(*figures, summary);
  for (const auto& input : task.inputs) warn_of_missing_in(*input.second, warnings);
  if (!task.expected) return {};
  warn_of_missing_in(*task.expected, warnings);
  return comparison.total();
}

}  // namespace voxfuse::cli
