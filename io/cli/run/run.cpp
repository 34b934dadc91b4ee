// Runs a job in windows, whole, or in blocks if it has a budget, other ranks or too little memory.
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <new>
#include <optional>
#include <ostream>
#include <sstream>

#include "commands.hpp"
#include "common/memory.hpp"
#include "compare.hpp"
#include "files.hpp"
#include "measure.hpp"
#include "models.hpp"
#include "ranks.hpp"
#include "run/job.hpp"
#include "run/networks.hpp"
#include "run/series.hpp"
#include "run/windows.hpp"
#include "scans/nifti.hpp"

namespace voxfuse::cli {
namespace {

struct Result {
  OutputDatasets outputs{};
  std::optional<Difference> error{};  ///< nothing unless /expected has the output's shape
  std::ostringstream summary{};
  std::ostringstream warnings{};  ///< held back, so that a refusal is the only message
};

/// The first option that is for whole tensors only; empty if there is none.
std::string option_for_whole(const RunArguments& arguments) {
  if (!arguments.plan.engine.empty()) return "--engine";
  if (arguments.plan.intermediate != Intermediate::cheapest) return "--intermediate";
  if (arguments.plan.layout != Layout::row_major) return "--layout";
  if (arguments.plan.tune) return "--tune";
  return arguments.profile ? "--profile" : "";
}

void check_scratch(const std::string& folder) {
  const std::string is = "is " + in_quotes(folder);
  std::error_code error;
  if (!std::filesystem::is_directory(folder, error)) {
    throw Error("--scratch", is + "; it must be a folder that exists");
  }
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    throw Error("--scratch", is + ", which cannot be written: " + last_system_error());
  }
}

void warn_of_missing_in(const BoxInput& input, std::ostream& warnings) {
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
  out << "\nmemory    " << format_bytes(ranks::largest(own.memory))
      << (ranks::is_alone() ? "" : " on a rank");
  if (const auto blocks = static_cast<std::int64_t>(ranks::sum(static_cast<double>(own.blocks)))) {
    out << ", streamed in " << blocks << (blocks == 1 ? " block" : " blocks") << " with "
        << format_bytes(ranks::sum(own.scratch)) << " of scratch";
  }
  if (const auto windows = static_cast<std::int64_t>(ranks::sum(static_cast<double>(own.windows))))
    out << ", for " << windows << (windows == 1 ? " window" : " windows");
  out << "\ntime      " << time(own.total) << ": reading " << time(own.reading) << ", computing "
      << time(own.computing) << ", writing " << time(own.writing) << '\n';
}

/// Refuses a bad scratch folder, and options that a run in blocks could not honour.
void check_block_options(const RunArguments& arguments) {
  if (arguments.scratch) check_scratch(*arguments.scratch);
  const std::string option = option_for_whole(arguments);
  if (option.empty()) return;
  if (arguments.memory) throw Error(option, "does not apply to a run in blocks, as with --memory");
  if (!ranks::is_alone()) throw Error(option, "does not apply to a run on several ranks");
}

/// False if there is a budget or another rank, or if it ran short of memory and blocks may do.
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

Result run_whole(Job& job, const RunArguments& arguments, const Console& console) {
  Result result;
  job.check_datasets_fit();
  // Before the plan, which then sees what memory is left.
  std::optional<DeviceArray> reference;
  if (job.expected)
    reference = load(*job.expected, job.expected->shape(), ElementType::float64, result.warnings);
  Computation computation = job.load_whole(arguments.plan, result.warnings);
  result.outputs = job.datasets_for(computation.outputs());
  job.destination.check(result.outputs);
  if (arguments.plan.describe) console.out << computation.describe() << std::flush;
  const double milliseconds = computation.run();

  if (job.expected && reference) {
    const DeviceArray& output = computation.output();
    job.expected->restore_rank(output.shape().size());
    if (job.expected->shape() == output.shape()) result.error = compare(output, *reference);
  }
  write_outputs(job.destination, result.outputs, computation);
  const std::string engine = computation.engine();
  result.summary << "back end  " << backend_name() << (engine.empty() ? "" : ", engine " + engine)
                 << "\ntime      " << format_figure(milliseconds) << " ms (one cold run)\n";
  if (arguments.profile) print_profile(computation.profile(1), result.summary);
  return result;
}

Result run_in_blocks(Job& job, const RunArguments& arguments, const Console& console) {
  Result result;
  Task task = job.make_task(arguments.plan.math, result.warnings);
  task.destination = job.destination;
  result.outputs = task.outputs;
  if (job.expected) {
    const OutputDataset& output = task.outputs.front();
    job.expected->restore_rank(output.stored_shape.size());
    if (job.expected->shape() == output.stored_shape)
      task.expected = std::make_unique<BoxInput>(*job.expected, output.shape,
                                                 encoding_of(ElementType::float64));
  }
  Comparison comparison(task);
  std::optional<Figures> figures;
  if (!arguments.memory) figures = run_spread(task, arguments, console, comparison);
  if (!figures) figures = run_streamed(task, arguments, console, comparison);
  print_figures(*figures, result.summary);
  for (const auto& input : task.inputs) warn_of_missing_in(*input.second, result.warnings);
  if (!task.expected) return result;
  warn_of_missing_in(*task.expected, result.warnings);
  result.error = comparison.total();
  return result;
}

Result run_in_windows(Job& job, WindowRunner& windows, const RunArguments& arguments,
                      const Console& console) {
  if (const std::string option = option_for_whole(arguments); !option.empty())
    throw Error(option, "does not apply to a run in windows");
  Result result;
  Task task = job.make_task(arguments.plan.math, result.warnings);
  task.destination = job.destination;
  result.summary << "window    " << job.window
                 << (job.is_window_implied ? ", the model's fixed extents\n" : "\n");
  print_figures(windows.run(job, task, arguments, console), result.summary);
  result.outputs = task.outputs;
  for (const auto& input : task.inputs) warn_of_missing_in(*input.second, result.warnings);
  return result;
}

double allowed_error(const Dataset& expected, ElementType type, Math math) {
  // /expected is the result for an input that was not rounded to two bytes.
  const bool rounded = size_of(type) == 2 && math == Math::fp32;
  // An /expected in float32 is itself no more accurate than that.
  return max_bound(std::max(error_bound(rounded ? Math::fp16 : math, type),
                            expected.is_wide_float() ? 0 : error_bound(Math::fp32)));
}

/// Prints the comparison. Returns what is wrong with the result, or nothing.
std::string judge(const Result& result, const Shape& shape, double most, std::ostream& out) {
  if (!result.error) {
    return "has shape " + to_string(shape) + "; the result has " +
           to_string(result.outputs.front().stored_shape);
  }
  const Difference& error = *result.error;
  const std::string bound = format_error(most);
  out << "error     RMS " << format_error(error.rms) << ", max " << format_error(error.max)
      << " against /expected (the max may be " << bound << ")\n";
  if (error.max <= most) return {};
  return "differs from the result by " + format_error(error.max) +
         " of its largest value; the bound is " + bound;
}

ExitStatus report(const Job& job, const Result& result, const RunArguments& arguments,
                  const Console& console) {
  console.err << job.early_warnings.str() << result.warnings.str();
  const Destination& destination = job.destination;
  const bool to_nifti = is_nifti(destination.name);
  for (const OutputDataset& output : result.outputs) {
    console.out << "output    " << destination.name
                << (to_nifti ? "" : ':' + one_line(with_leading_slash(output.name))) << ' '
                << destination.final_shape(output) << ' '
                << (is_float(output.type) ? std::string(to_string(job.type))
                                          : type_name(make_type(output.type).id()))
                << '\n';
    if (to_nifti && destination.frame.places_voxels() &&
        !destination.frame.fits(output.stored_shape)) {
      console.err << "voxfuse: warning: " << destination.name
                  << ": its extents are not the input's, so it does not get the input's geometry\n";
    }
  }
  console.out << result.summary.str();
  const std::optional<Dataset>& expected = job.expected;
  const std::string fault =
      expected ? judge(result, expected->shape(),
                       allowed_error(*expected, job.type, arguments.plan.math), console.out)
               : "";
  if (!job.unused.empty()) {
    console.out << "not used  " << one_line(join(job.unused)) << '\n';
  }
  if (!expected || fault.empty()) return ExitStatus::done;
  console.err << "voxfuse: " << expected->name() << ": " << fault << '\n';
  return ExitStatus::differs;
}

/// Within a `Runtime`.
ExitStatus run_job(Job& job, WindowRunner& windows, const RunArguments& arguments,
                   const Console& console) {
  job.settle();
  Destination& destination = job.destination;
  destination.name = arguments.output;
  destination.compresses = arguments.compress;
  destination.attributes["backend"] = backend_name();
  if (arguments.preview) {
    if (job.first_input.empty()) throw Error("--preview", "needs an input");
    destination.preview = {*arguments.preview, job.inputs.at(job.first_input),
                           job.shapes.at(job.first_input)};
  }
  Result result;
  const auto whole = [&] { result = run_whole(job, arguments, console); };
  const auto is_empty = [](const auto& input) { return bytes_of(input.second, 1) == 0; };
  if (job.in_windows()) {
    result = run_in_windows(job, windows, arguments, console);
  } else if (std::ranges::all_of(job.shapes, is_empty)) {  // so there are no blocks
    if (!ranks::is_first()) return ExitStatus::done;
    whole();
  } else if (!runs_whole(arguments, whole)) {
    result = run_in_blocks(job, arguments, console);
  }
  return report(job, result, arguments, console);
}

/// None for a case.
std::vector<Model> open_models(const RunArguments& arguments) {
  Names files{arguments.file};
  files.insert(files.end(), arguments.ensemble.begin(), arguments.ensemble.end());
  std::vector<Model> models;
  for (const std::string& file : files) {
    if (is_model(file)) {
      models.push_back(open_model(file, arguments.plan));
    } else if (files.size() > 1) {
      throw Error(
          file,
          "is no model, so it cannot be in an ensemble; each input needs an --input before it");
    }
  }
  return models;
}

}  // namespace

ExitStatus run(const RunArguments& arguments, const Console& console) {
  const std::vector<Model> models = ranks::first_then_others([&] {
    check_block_options(arguments);
    return open_models(arguments);
  });
  const auto open = [&](const RunArguments& own) {
    return ranks::first_then_others(
        [&] { return models.empty() ? open_case_job(own) : open_model_job(own, models); });
  };
  if (!is_series(arguments)) {
    const std::unique_ptr<Job> job = open(arguments);
    const Runtime runtime;
    WindowRunner windows;
    return run_job(*job, windows, arguments, console);
  }
  const auto file_of = [&](const std::string& input) {
    return parse_location(models.empty() ? input : parse_assignment(models.front(), input).value)
        .file;
  };
  const Series series(arguments, file_of, open);
  const Runtime runtime;
  WindowRunner windows;
  return series.run(
      [&](const RunArguments& own) { return run_job(*open(own), windows, own, console); }, console);
}

}  // namespace voxfuse::cli
