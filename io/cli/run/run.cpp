#include <algorithm>
#include <optional>
#include <ostream>
#include <sstream>

#include "cases/case_file.hpp"
#include "commands.hpp"
#include "common/memory.hpp"
#include "files.hpp"
#include "location.hpp"
#include "measure.hpp"
#include "models.hpp"
#include "ranks.hpp"
#include "run/input_axes.hpp"
#include "run/output_name.hpp"
#include "run/run_task.hpp"

namespace voxfuse::cli {
namespace {

using io::detail::Dataset;
using io::detail::Datasets;
using io::detail::InputFile;

/// Without a path: the file's only dataset, or else its /input.
Dataset open_replacement(const Location& location) {
  const InputFile file(location.file);
  if (!location.dataset.empty()) return file.dataset(location.dataset);
  const io::detail::Names paths = file.dataset_paths();
  return file.dataset(paths.size() == 1 ? paths.front() : "input");
}

/// A bare volume is one sample with one channel.
Shape volume_shape(const Dataset& volume) {
  const Shape& shape = volume.shape();
  if (shape.size() < 3 || shape.size() > 5) {
    throw Error("input", volume.name() + " has shape " + to_string(shape) +
                             "; it must be (d, h, w), (c, d, h, w) or (n, c, d, h, w)");
  }
  return shape.size() == 3 ? Shape{1, 1, shape[0], shape[1], shape[2]} : shape;
}

/// Refuses what cannot be held before any of it is allocated or read. A device's memory is asked
/// when it is allocated, and the host then holds one dataset at a time.
void check_datasets_fit(const std::string& case_file, const Dataset& input,
                        const Datasets& parameters, const std::optional<Dataset>& expected,
                        Precision precision) {
  double total = 0;
  const auto count = [&](const Dataset& dataset, std::size_t element_bytes) {
    io::detail::check_fits_in_memory(dataset.name(), dataset.shape(), element_bytes);
    total += io::detail::bytes_of(dataset.shape(), element_bytes);
  };
  const std::size_t element_bytes = std::max(size_of(precision), sizeof(float));
  count(input, element_bytes);
  for (const auto& parameter : parameters) count(parameter.second, element_bytes);
  if (expected) count(*expected, sizeof(double));
  if (device_is_cpu() && total > io::detail::free_host_memory()) {
    throw OutOfMemory(case_file, "with all its tensors, " + io::detail::describe_shortage(total));
  }
}

io::detail::Paths files_read(const InputFile& file, const Dataset& input,
                             const Datasets& parameters) {
  io::detail::Paths files = file.sources();
  const auto add = [&](const Dataset& dataset) {
    files.insert(files.end(), dataset.sources().begin(), dataset.sources().end());
  };
  add(input);
  for (const auto& parameter : parameters) add(parameter.second);  // some lie in linked groups
  return files;
}

double allowed_error(const Dataset& expected, Precision precision, Math math) {
  // /expected is the result for an input that was not rounded to two bytes.
  const bool rounded = size_of(precision) == 2 && math == Math::fp32;
  // An /expected in float32 is itself no more accurate than that.
  return max_bound(std::max(rms_bound(precision, rounded ? Math::fp16 : math),
                            expected.is_wide_float() ? 0 : error_bound(Math::fp32)));
}

struct OpenCase {
  io::detail::CaseSpec spec;
  Datasets parameters;
  Dataset input;
  Shape input_shape;
  std::optional<Dataset> expected;
  io::detail::Names unused;
  Precision precision;
};

OpenCase open_case(const RunArguments& arguments) {
  refuse_option(arguments.profile, "--profile", arguments.file);
  check_block_options(arguments);
  if (arguments.inputs.size() > 1) throw Error("--input", "is given twice; a case has one input");
  const bool replaced = !arguments.inputs.empty();
  const InputFile file(arguments.file);
  const io::detail::CaseSpec spec = io::detail::read_case_spec(file);
  const Datasets parameters = io::detail::open_parameters(file, spec);
  Dataset input = replaced ? open_replacement(parse_location(arguments.inputs.front()))
                           : io::detail::open_case_input(file);
  if (input.shape().size() < 4) input.restore_rank(5);
  const Shape input_shape = with_channel_first(spec, parameters.at("weight").shape(),
                                               replaced ? volume_shape(input) : input.shape());
  std::optional<Dataset> expected;
  if (!replaced && file.has("expected")) expected = file.dataset("expected");
  const io::detail::Names unused = io::detail::unused_names(file, parameters);

  check_output_name(arguments.output, files_read(file, input, parameters));
  const Precision precision =
      arguments.precision.value_or(input.is_wide_float() ? Precision::float64 : Precision::float32);
  return {spec, parameters, input, input_shape, expected, unused, precision};
}

struct Result {
  Shape shape{};
  std::optional<Difference> error{};  ///< nothing unless /expected has that shape
  std::ostringstream summary{};
  std::ostringstream warnings{};  ///< held back, so that a refusal is the only message
};

Result run_case_whole(OpenCase& layer, const RunArguments& arguments, const Console& console) {
  std::optional<Dataset>& expected = layer.expected;
  check_datasets_fit(arguments.file, layer.input, layer.parameters, expected, layer.precision);
  Result result;
  // Before the plan, which then sees what memory is left and does not run in vain.
  std::optional<DeviceArray> reference;
  if (expected) reference = load(*expected, expected->shape(), Precision::float64, result.warnings);
  Computation computation(
      layer.spec,
      load_case(layer.input, layer.input_shape, layer.parameters, layer.precision, result.warnings),
      arguments.plan);
  if (arguments.plan.describe) console.out << computation.describe() << std::flush;
  const double milliseconds = computation.run();

  result.shape = computation.output().shape();
  if (expected && reference) {
    expected->restore_rank(result.shape.size());
    if (expected->shape() == result.shape) result.error = compare(computation.output(), *reference);
  }
  write_result(arguments.output, computation, arguments.file, layer.input.name());
  result.summary << "back end  " << backend_name() << ", engine " << computation.engine() << '\n'
                 << "time      " << format_figure(milliseconds) << " ms (one cold run)\n";
  return result;
}

Result run_case_in_blocks(OpenCase& layer, const RunArguments& arguments, const Console& console) {
  Result result;
  Task task = case_task(layer.spec, layer.input, layer.input_shape, layer.parameters,
                        layer.precision, result.warnings);
  task.attributes = {
      {"case", arguments.file}, {"input", layer.input.name()}, {"backend", backend_name()}};
  result.shape = task.outputs.front().stored_shape;
  if (layer.expected) {
    layer.expected->restore_rank(result.shape.size());
    expect(task, *layer.expected);
  }
  // Those modes would store a graph's inner values in two bytes. To a plan they are like this one.
  RunArguments of_graph = arguments;
  if (layer.precision == Precision::float32 && arguments.plan.math != Math::fp32)
    of_graph.plan.math = Math::tf32;
  result.error = run_task(task, of_graph, console, result.summary, result.warnings);
  return result;
}

/// Prints the comparison. Returns what is wrong with the result, or nothing.
std::string judge(const Result& result, const Shape& shape, double most, std::ostream& out) {
  if (!result.error) {
    return "has shape " + to_string(shape) + "; the result has " + to_string(result.shape);
  }
  const Difference& error = *result.error;
  const std::string bound = format_error(most);
  out << "error     RMS " << format_error(error.rms) << ", max " << format_error(error.max)
      << " against /expected (the max may be " << bound << ")\n";
  if (error.max <= most) return {};
  return "differs from the result by " + format_error(error.max) +
         " of its largest value; the bound is " + bound;
}

}  // namespace

ExitStatus run(const RunArguments& arguments, const Console& console) {
  if (is_model(arguments.file)) return run_model(arguments, console);
  OpenCase layer = ranks::first_then_others([&] { return open_case(arguments); });
  const Runtime runtime;
  Result result;
  const auto whole = [&] { result = run_case_whole(layer, arguments, console); };
  if (io::detail::bytes_of(layer.input_shape, 1) == 0) {  // which has no blocks
    if (!ranks::is_first()) return ExitStatus::done;
    whole();
  } else if (!runs_whole(arguments, whole)) {
    result = run_case_in_blocks(layer, arguments, console);
  }

  console.err << result.warnings.str();
  console.out << "output    " << arguments.output << ":/output " << result.shape << ' '
              << to_string(layer.precision) << '\n'
              << result.summary.str();
  const std::optional<Dataset>& expected = layer.expected;
  const std::string fault =
      expected ? judge(result, expected->shape(),
                       allowed_error(*expected, layer.precision, arguments.plan.math), console.out)
               : "";
  if (!layer.unused.empty()) {
    console.out << "not used  " << io::detail::one_line(io::detail::join(layer.unused)) << '\n';
  }
  if (!expected || fault.empty()) return ExitStatus::done;
  console.err << "voxfuse: " << expected->name() << ": " << fault << '\n';
  return ExitStatus::differs;
}

}  // namespace voxfuse::cli
