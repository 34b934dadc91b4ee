// Runs a job whole, or in blocks if it has a budget, other ranks or too little memory.
#include <algorithm>
#include <optional>
#include <ostream>
#include <sstream>

#include "common/memory.hpp"
#include "measure.hpp"
#include "models.hpp"
#include "ranks.hpp"
#include "run/job.hpp"
#include "run/run_task.hpp"

namespace voxfuse::cli {
namespace {

struct Result {
  std::vector<Graph::Port> outputs{};
  std::optional<Difference> error{};  ///< nothing unless /expected has the output's shape
  std::ostringstream summary{};
  std::ostringstream warnings{};  ///< held back, so that a refusal is the only message
};

Result run_whole(Job& job, const RunArguments& arguments, const Console& console) {
  Result result;
  job.check_datasets_fit();
  // Before the plan, which then sees what memory is left.
  std::optional<DeviceArray> reference;
  if (job.expected)
    reference = load(*job.expected, job.expected->shape(), ElementType::float64, result.warnings);
  Computation computation = job.load_whole(arguments.plan, result.warnings);
  if (arguments.plan.describe) console.out << computation.describe() << std::flush;
  const double milliseconds = computation.run();

  result.outputs = computation.outputs();
  if (job.expected && reference) {
    const DeviceArray& output = computation.output();
    job.expected->restore_rank(output.shape().size());
    if (job.expected->shape() == output.shape()) result.error = compare(output, *reference);
  }
  write_outputs(arguments.output, computation, job.attributes);
  const std::string engine = computation.engine();
  result.summary << "back end  " << backend_name() << (engine.empty() ? "" : ", engine " + engine)
                 << "\ntime      " << format_figure(milliseconds) << " ms (one cold run)\n";
  if (arguments.profile) print_profile(computation.profile(1), result.summary);
  return result;
}

Result run_in_blocks(Job& job, const RunArguments& arguments, const Console& console) {
  Result result;
  Task task = job.make_task(arguments.plan.math, result.warnings);
  task.attributes = job.attributes;
  for (const io::detail::OutputDataset& output : task.outputs) {
    result.outputs.push_back({output.name,
                              {job.type, output.stored_shape},
                              output.type == io::detail::StoredType::int64});
  }
  if (job.expected) {
    job.expected->restore_rank(result.outputs.front().spec.shape.size());
    expect(task, *job.expected);
  }
  result.error = run_task(task, arguments, console, result.summary, result.warnings);
  return result;
}

double allowed_error(const io::detail::Dataset& expected, ElementType type, Math math) {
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
           to_string(result.outputs.front().spec.shape);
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
  console.err << result.warnings.str();
  for (const Graph::Port& output : result.outputs) {
    console.out << "output    " << arguments.output << ':'
                << io::detail::one_line(io::detail::with_leading_slash(output.name)) << ' '
                << output.spec.shape << ' '
                << (output.holds_indices ? "int64" : to_string(job.type)) << '\n';
  }
  console.out << result.summary.str();
  const std::optional<io::detail::Dataset>& expected = job.expected;
  const std::string fault =
      expected ? judge(result, expected->shape(),
                       allowed_error(*expected, job.type, arguments.plan.math), console.out)
               : "";
  if (!job.unused.empty()) {
    console.out << "not used  " << io::detail::one_line(io::detail::join(job.unused)) << '\n';
  }
  if (!expected || fault.empty()) return ExitStatus::done;
  console.err << "voxfuse: " << expected->name() << ": " << fault << '\n';
  return ExitStatus::differs;
}

}  // namespace

ExitStatus run(const RunArguments& arguments, const Console& console) {
  const std::unique_ptr<Job> job = ranks::first_then_others([&] {
    check_block_options(arguments);
    return is_model(arguments.file) ? open_model_job(arguments) : open_case_job(arguments);
  });
  job->attributes["backend"] = backend_name();
  const Runtime runtime;
  job->settle();
  Result result;
  const auto whole = [&] { result = run_whole(*job, arguments, console); };
  const auto is_empty = [](const auto& input) {
    return io::detail::bytes_of(input.second, 1) == 0;
  };
  if (std::ranges::all_of(job->shapes, is_empty)) {  // so there are no blocks
    if (!ranks::is_first()) return ExitStatus::done;
    whole();
  } else if (!runs_whole(arguments, whole)) {
    result = run_in_blocks(*job, arguments, console);
  }
  return report(*job, result, arguments, console);
}

}  // namespace voxfuse::cli
