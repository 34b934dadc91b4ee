#include <algorithm>
#include <ostream>
#include <sstream>
#include <voxfuse/error.hpp>

#include "common/memory.hpp"
#include "files.hpp"
#include "integer_inputs.hpp"
#include "location.hpp"
#include "measure.hpp"
#include "models.hpp"
#include "ranks.hpp"
#include "run/input_axes.hpp"
#include "run/output_name.hpp"
#include "run/run_task.hpp"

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

/// The first has each input's likeliest shape, the second its next, and so on.
std::vector<Shapes> shapes_of(const Model& model, Datasets& datasets) {
  std::map<std::string, std::vector<Shape>> choices;
  std::size_t most = 1;
  for (auto& [name, dataset] : datasets) {
    const onnx::Port& port = onnx::input_named(model, name);
    if (port.extents) dataset.restore_rank(port.extents->size());
    choices[name] = shapes_for(port, dataset.shape());
    most = std::max(most, choices[name].size());
  }
  std::vector<Shapes> all(most);
  for (std::size_t i = 0; i < most; ++i) {
    for (const auto& [name, shapes] : choices)
      all[i][name] = shapes[std::min(i, shapes.size() - 1)];
  }
  return all;
}

struct OpenModel {
  Model model;
  Datasets inputs;
  std::vector<Shapes> choices;  ///< several if the ports leave open where the channels stand
  Precision precision;
  std::map<std::string, std::string> attributes;  ///< of the output file
};

OpenModel open_all(const RunArguments& arguments) {
  check_block_options(arguments);
  Model model = open_model(arguments.file, arguments.plan);
  Datasets datasets = open_inputs(model, arguments.inputs);
  io::detail::Paths files_read = model.sources;
  std::vector<Shapes> choices = shapes_of(model, datasets);
  std::string sources;
  bool all_wide = true;
  for (const auto& [name, dataset] : datasets) {
    const onnx::Port& port = onnx::input_named(model, name);
    files_read.insert(files_read.end(), dataset.sources().begin(), dataset.sources().end());
    sources += (sources.empty() ? "" : " ") + name + '=' + dataset.name();
    all_wide = all_wide && port.kind == onnx::Kind::float64;
  }
  if (choices.size() == 1) choices.front() = onnx::input_shapes(model, choices.front());
  check_output_name(arguments.output, files_read);
  io::detail::check_dataset_names(arguments.output, model.body.outputs);
  return {std::move(model),
          std::move(datasets),
          std::move(choices),
          arguments.precision.value_or(all_wide ? Precision::float64 : Precision::float32),
          {{"model", arguments.file}, {"input", sources}, {"backend", backend_name()}}};
}

/// The first choice that the model's layers take. If there is none, the first, for its refusal.
Shapes settled_shapes(const OpenModel& open) {
  const auto taken = std::ranges::find_if(open.choices, [&](const Shapes& shapes) {
    return open.choices.size() == 1 || takes_shapes(open.model, shapes, open.precision);
  });
  return onnx::input_shapes(open.model,
                            taken == open.choices.end() ? open.choices.front() : *taken);
}

void print_output(const std::string& file, const NetworkOutput& output, Precision precision,
                  std::ostream& out) {
  out << "output    " << file << ':'
      << io::detail::one_line(io::detail::with_leading_slash(output.name)) << ' ' << output.shape
      << ' ' << (output.holds_indices ? "int64" : to_string(precision)) << '\n';
}

void run_whole(const OpenModel& open, const Shapes& shapes, const RunArguments& arguments,
               const Console& console) {
  for (const auto& [name, dataset] : open.inputs) {  // before it is planned in vain
    io::detail::check_fits_in_memory(dataset.name(), dataset.shape(), size_of(open.precision));
  }
  Inference inference(open.model, shapes, open.precision, arguments.plan);
  // Before any input is read in vain. The weights are in memory by now.
  if (const auto bytes =
          static_cast<double>(inference.workspace_bytes() + inference.tensor_bytes());
      device_is_cpu() && bytes > io::detail::free_host_memory()) {
    throw OutOfMemory(arguments.file,
                      "with all its tensors, " + io::detail::describe_shortage(bytes));
  }
  std::ostringstream warnings;  // held back, so that a refusal is the only message
  Arrays inputs;
  for (const auto& [name, dataset] : open.inputs) {
    inputs.emplace(name, load(dataset, shapes.at(name), open.precision, warnings));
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

void run_in_blocks(const OpenModel& open, const Shapes& shapes, const RunArguments& arguments,
                   const Console& console) {
  Task task = model_task(open.model, open.inputs, shapes, open.precision);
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
  OpenModel open = ranks::first_then_others([&] { return open_all(arguments); });
  measure_integer_ranges(open.model, open.inputs);
  const Runtime runtime;
  const Shapes shapes = settled_shapes(open);
  if (!runs_whole(arguments, [&] { run_whole(open, shapes, arguments, console); })) {
    run_in_blocks(open, shapes, arguments, console);
  }
  return ExitStatus::done;
}

}  // namespace voxfuse::cli
