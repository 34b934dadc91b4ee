#include <ostream>
#include <sstream>
#include <voxfuse/error.hpp>

#include "files.hpp"
#include "large/run_task.hpp"
#include "location.hpp"
#include "measure.hpp"
#include "memory.hpp"
#include "models.hpp"
#include "ranks.hpp"

namespace voxfuse::cli {
namespace {

namespace onnx = io::detail::onnx;
using io::detail::Dataset;
using io::detail::Datasets;
using io::detail::in_quotes;

/// Without a path: the dataset that has the input's name, or else the file's only one.
Dataset open_input(const Location& location, const std::string& input, bool may_take_only_one) {
  const io::detail::InputFile file(location.file);
  if (!location.dataset.empty()) return file.dataset(location.dataset);
  const io::detail::Names paths = file.dataset_paths();
  return file.dataset(may_take_only_one && paths.size() == 1 ? paths.front() : input);
}

Datasets open_inputs(const Model& model, const std::vector<std::string>& options) {
  std::map<std::string, Location> locations;
  for (const std::string& option : options) {
    const auto [input, value] = parse_assignment(model, option);
    if (!locations.emplace(input, parse_location(value)).second) {
      throw Error("--input", "is given twice " +
                                 (input.empty() ? "without a name" : "for " + in_quotes(input)));
    }
  }
  const bool has_default = locations.contains("");
  const std::size_t unnamed = model.inputs.size() - locations.size() + (has_default ? 1 : 0);
  if (has_default && unnamed != 1 && (unnamed == 0 || !locations.at("").dataset.empty())) {
    throw Error("--input", "must name one of " + io::detail::join(onnx::input_names(model)) +
                               ", as in NAME=FILE:/path");
  }
  Datasets datasets;
  for (const onnx::Port& port : model.inputs) {
    const bool named = locations.contains(port.name);
    if (!named && !has_default) {
      throw Error("--input", "is missing for " + in_quotes(port.name) + ' ' +
                                 onnx::declared_shape(port) + "; give it as " + port.name +
                                 "=FILE:/path");
    }
    datasets.emplace(port.name, open_input(locations.at(named ? port.name : ""), port.name,
                                           named || unnamed == 1));
  }
  return datasets;
}

/// A dataset may lack the axes n and c.
Shape shape_for(const onnx::Port& port, Dataset& dataset) {
  if (!port.extents) return dataset.shape();
  const std::size_t rank = port.extents->size();
  dataset.restore_rank(rank);
  return dataset.shape().size() + 2 >= rank ? onnx::with_rank(dataset.shape(), rank)
                                            : dataset.shape();
}

struct OpenModel {
  Model model;
  Datasets inputs;
  Shapes shapes;
  Precision precision;
  std::map<std::string, std::string> attributes;  ///< of the output file
};

OpenModel open_all(const RunArguments& arguments) {
  check_block_options(arguments);
  Model model = open_model(arguments.file, arguments.plan);
  Datasets datasets = open_inputs(model, arguments.inputs);
  io::detail::Paths files_read = model.sources;
  Shapes shapes;
  std::string sources;
  bool all_wide = true;
  for (auto& [name, dataset] : datasets) {
    const onnx::Port& port = onnx::input_named(model, name);
    shapes[name] = shape_for(port, dataset);
    files_read.insert(files_read.end(), dataset.sources().begin(), dataset.sources().end());
    sources += (sources.empty() ? "" : " ") + name + '=' + dataset.name();
    all_wide = all_wide && port.kind == onnx::Kind::float64;
  }
  shapes = onnx::input_shapes(model, shapes);
  io::detail::check_writable(arguments.output, files_read);
  io::detail::check_dataset_names(arguments.output, model.body.outputs);
  return {std::move(model),
          std::move(datasets),
          shapes,
          arguments.precision.value_or(all_wide ? Precision::float64 : Precision::float32),
          {{"model", arguments.file}, {"input", sources}, {"backend", backend_name()}}};
}

void print_output(const std::string& file, const NetworkOutput& output, Precision precision,
                  std::ostream& out) {
  out << "output    " << file << ':'
      << io::detail::one_line(io::detail::with_leading_slash(output.name)) << ' ' << output.shape
      << ' ' << (output.holds_indices ? "int64" : to_string(precision)) << '\n';
}

void run_whole(const OpenModel& open, const RunArguments& arguments, const Console& console) {
  for (const auto& [name, dataset] : open.inputs) {  // before it is planned in vain
    io::detail::check_fits_in_memory(dataset.name(), dataset.shape(), size_of(open.precision));
  }
  Inference inference(open.model, open.shapes, open.precision, arguments.plan);
  // Before any input is read in vain. The weights are in memory by now.
  if (const auto bytes =
          static_cast<double>(inference.workspace_bytes() + inference.tensor_bytes());
      device_is_cpu() && bytes > io::detail::free_host_memory()) {
    throw io::detail::Shortage(arguments.file,
                               "with all its tensors, " + io::detail::describe_shortage(bytes));
  }
  std::ostringstream warnings;  // held back, so that a refusal is the only message
  Arrays inputs;
  for (const auto& [name, dataset] : open.inputs) {
    inputs.emplace(name, load(dataset, open.shapes.at(name), open.precision, warnings));
  }
  inference.bind(std::move(inputs));
  if (arguments.plan.describe) console.out << inference.describe() << std::flush;
  const double milliseconds = milliseconds_of([&] { inference.start(); });

  io::detail::OutputFile file(arguments.output);
  for (const auto& [attribute, text] : open.attributes) file.set_text(attribute, text);
  for (const NetworkOutput& output : inference.outputs()) {
    (output.holds_indices ? store_indices : store)(file, output.name,
                                                   inference.result(output.name));
  }
  file.commit();

  console.err << warnings.str();
  for (const NetworkOutput& output : inference.outputs()) {
    print_output(arguments.output, output, open.precision, console.out);
  }
  console.out << "back end  " << backend_name() << '\n'
              << "time      " << format_figure(milliseconds) << " ms (one cold run)\n";
  if (arguments.profile) print_profile(inference.profile(1), console.out);
}

void run_in_blocks(const OpenModel& open, const RunArguments& arguments, const Console& console) {
  Task task = model_task(open.model, open.inputs, open.shapes, open.precision);
  task.attributes = open.attributes;
  std::ostringstream summary;
  std::ostringstream warnings;
  run_task(task, arguments, console, summary, warnings);

  console.err << warnings.str();
  for (const io::detail::OutputDataset& output : task.outputs) {
    print_output(arguments.output,
                 {output.name, output.shape, output.type == io::detail::StoredType::int64},
                 open.precision, console.out);
  }
  console.out << summary.str();
}

}  // namespace

ExitStatus run_model(const RunArguments& arguments, const Console& console) {
  const OpenModel open = ranks::first_then_others([&] { return open_all(arguments); });
  const Runtime runtime;
  if (!runs_whole(arguments, [&] { run_whole(open, arguments, console); })) {
    run_in_blocks(open, arguments, console);
  }
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
