#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/memory.hpp"
#include "files.hpp"
#include "models.hpp"
#include "onnx/input_axes.hpp"
#include "onnx/translate.hpp"
#include "run/job.hpp"

namespace voxfuse::cli {
namespace {

/// Without a path: the dataset that has the input's name, or else the file's only one.
Dataset open_input(const Location& location, const std::string& input, bool may_take_only_one) {
  const InputFile file(location.file);
  if (!location.dataset.empty()) return file.dataset(location.dataset);
  const Names paths = file.dataset_paths();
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
    throw Error("--input",
                "must name one of " + join(onnx::input_names(model)) + ", as in NAME=FILE:/path");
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

Shapes shapes_of(const Model& model, Datasets& datasets) {
  Shapes shapes;
  for (auto& [name, dataset] : datasets) {
    const onnx::Port& port = onnx::input_named(model, name);
    if (port.extents) dataset.restore_rank(port.extents->size());
    shapes[name] = dataset.shape();
  }
  return shapes;
}

class ModelJob final : public Job {
 public:
  explicit ModelJob(const RunArguments& arguments)
      : model_(open_model(arguments.file, arguments.plan)) {
    inputs = open_inputs(model_, arguments.inputs);
    choices_ = onnx::shape_choices(model_, shapes_of(model_, inputs));
    Paths files_read = model_.sources;
    std::string sources;
    bool all_wide = true;
    for (const auto& [name, dataset] : inputs) {
      files_read.insert(files_read.end(), dataset.sources().begin(), dataset.sources().end());
      sources += (sources.empty() ? "" : " ") + name + '=' + dataset.name();
      all_wide = all_wide && onnx::input_named(model_, name).kind == onnx::Kind::float64;
    }
    if (choices_.size() == 1) choices_.front() = onnx::input_shapes(model_, choices_.front());
    check_output_name(arguments.output, files_read);
    check_dataset_names(arguments.output, model_.body.outputs);
    type = arguments.type.value_or(all_wide ? ElementType::float64 : ElementType::float32);
    attributes = {{"model", arguments.file}, {"input", sources}};
  }

  void settle() override {
    measure_integer_ranges(model_, inputs);
    shapes = onnx::chosen_shapes(model_, choices_, type);
  }

  void check_datasets_fit() const override {
    for (const auto& [name, dataset] : inputs)
      check_fits_in_memory(dataset.name(), dataset.shape(), size_of(type));
  }

  [[nodiscard]] Computation load_whole(const PlanSettings& settings,
                                       std::ostream& warnings) const override {
    Computation computation(model_, shapes, type, settings);
    computation.check_room();  // before any input is read in vain
    Arrays arrays;
    for (const auto& [name, dataset] : inputs)
      arrays.emplace(name, load(dataset, shapes.at(name), type, warnings));
    computation.bind(std::move(arrays));
    return computation;
  }

  [[nodiscard]] Task make_task(Math math, std::ostream& /*warnings*/) const override {
    Task task{.type = type, .encoding = encoding_of(type), .math = math};
    std::map<std::string, TensorSpec> specs;
    for (const auto& [name, shape] : shapes) specs[name] = row_major(type, shape);
    task.set_graph(onnx::translate(model_, specs),
                   [&](const std::string& port) -> const Dataset& { return inputs.at(port); });
    // The model has them, and the graph a copy.
    task.weight_bytes = 2.0 * sizeof(float) * static_cast<double>(model_.stored_elements);
    return task;
  }

 private:
  Model model_;
  std::vector<Shapes> choices_;  ///< several if the ports leave open where the channels stand
};

}  // namespace

std::unique_ptr<Job> open_model_job(const RunArguments& arguments) {
  return std::make_unique<ModelJob>(arguments);
}

}  // namespace voxfuse::cli
