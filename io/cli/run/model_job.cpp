#include <algorithm>
#include <voxfuse/error.hpp>

#include "common/memory.hpp"
#include "files.hpp"
#include "models.hpp"
#include "onnx/input_axes.hpp"
#include "onnx/translate.hpp"
#include "onnx/wrapping.hpp"
#include "run/job.hpp"
#include "run/model_inputs.hpp"

namespace voxfuse::cli {
namespace {

using Specs = std::map<std::string, TensorSpec>;

/// With n, c and so many voxel axes, whatever extents the model has for those.
Shape volume_shape(const Scan& scan, std::size_t voxel_axes) {
  Shape shape = scan.dataset.shape();
  if (shape.size() > voxel_axes + 2) return shape;
  shape = with_rank(shape, voxel_axes + 2);
  const bool has_one_channel_last =
      onnx::voxels_of(shape) != scan.frame.voxels && shape[shape.size() - 1] == 1;
  return has_one_channel_last && !scan.has_named_axes ? with_axis_moved(shape, shape.size() - 1, 1)
                                                      : shape;
}

StoredType smallest_type_for(std::int64_t classes) {
  if (classes <= 1 << 8) return StoredType::uint8;
  return classes <= 1 << 16 ? StoredType::uint16 : StoredType::uint32;
}

StoredType stored_type_of(onnx::Kind kind) {
  using enum StoredType;
  constexpr std::array types{boolean, int8, uint8, int16, uint16, int32, uint32, int64, uint64};
  return types.at(static_cast<std::size_t>(kind));
}

class ModelJob final : public Job {
 public:
  ModelJob(const RunArguments& arguments, std::vector<Model> models)
      : models_(std::move(models)), takes_labels_(arguments.labels), pads_(arguments.pad) {
    if (needs_channels_first(model(), arguments)) put_channels_first();
    open(arguments);
    if (!in_windows() && !model().wrapping.channels_last && onnx::has_channels_last(model()) &&
        !fits_as_it_is()) {
      put_channels_first();  // for windows of its fixed extents
      open(arguments);
    }
    Paths files_read;
    for (const Model& each : models_)
      files_read.insert(files_read.end(), each.sources.begin(), each.sources.end());
    std::string sources;
    bool all_wide = true;
    for (const auto& [name, dataset] : inputs) {
      files_read.insert(files_read.end(), dataset.sources().begin(), dataset.sources().end());
      sources += (sources.empty() ? "" : " ") + name + '=' + dataset.name();
      all_wide = all_wide && onnx::input_named(model(), name).kind == onnx::Kind::float64;
    }
    if (!in_windows() && choices_.size() == 1)
      choices_.front() = onnx::input_shapes(model(), choices_.front());
    check_output_names(arguments, model().body.outputs, files_read);
    type = arguments.type.value_or(all_wide ? ElementType::float64 : ElementType::float32);
    destination.attributes = {{"model", arguments.file}, {"input", sources}};
    for (const std::string& other : arguments.ensemble)
      destination.attributes["model"] += ' ' + other;
  }

  void settle() override {
    for (Model& each : models_) measure_integer_ranges(each, inputs);
    if (!in_windows()) shapes = onnx::chosen_shapes(model(), choices_, type);
    if (pads_) {
      const auto nearest = onnx::nearest_voxels(model(), specs());
      for (Model& each : models_) each.wrapping.padded = nearest ? nearest->above : Shape{};
    }
    if (!takes_labels_) return;
    for (const Graph::Port& port : onnx::translate(model(), specs()).outputs()) {
      if (port.spec.shape.size() > 1) classes_[port.name] = port.spec.shape[1];
    }
    models_.front().wrapping.labels = !in_windows();
  }

  [[nodiscard]] OutputDatasets datasets_for(
      const std::vector<Graph::Port>& outputs) const override {
    OutputDatasets datasets = io::detail::datasets_for(outputs);
    for (OutputDataset& dataset : datasets) {
      Shape& stored = dataset.stored_shape;
      if (in_windows()) stored = onnx::with_voxels(stored, onnx::voxels_of(shapes.begin()->second));
      if (const auto kind = model().integer_outputs.find(dataset.name);
          kind != model().integer_outputs.end()) {
        dataset.type = stored_type_of(kind->second);
      } else if (takes_labels_) {
        dataset.type = smallest_type_for(classes_.at(dataset.name));
        Shape labels = stored[0] == 1 && stored.size() > 1 ? Shape{} : Shape{stored[0]};
        for (std::size_t axis = in_windows() ? 2 : 1; axis < stored.size(); ++axis)
          labels.push_back(stored[axis]);
        stored = labels;
        dataset.has_channels = false;
      }
    }
    return datasets;
  }

  void check_datasets_fit() const override {
    for (const auto& [name, dataset] : inputs)
      check_fits_in_memory(dataset.name(), dataset.shape(), size_of(type));
  }

  [[nodiscard]] Computation load_whole(const PlanSettings& settings,
                                       std::ostream& warnings) const override {
    Computation computation(model(), shapes, type, settings);
    computation.check_room();  // before any input is read in vain
    Arrays arrays;
    for (const auto& [name, dataset] : inputs)
      arrays.emplace(name, load(dataset, shapes.at(name), type, warnings));
    computation.bind(std::move(arrays));
    return computation;
  }

  [[nodiscard]] Task make_task(Math math, std::ostream& /*warnings*/) const override {
    Task task{.type = type, .encoding = encoding_of(type), .math = math};
    // The model has them, and the graph a copy.
    for (const Model& each : models_)
      task.weight_bytes += 2.0 * sizeof(float) * static_cast<double>(each.stored_elements);
    if (in_windows()) {
      for (const auto& [name, shape] : shapes) {
        const Shape five = onnx::with_voxels(shape, with_rank(onnx::voxels_of(shape), 3));
        task.inputs[name] = std::make_unique<BoxInput>(inputs.at(name), five, task.encoding);
      }
      return task;
    }
    task.set_graph(onnx::translate(model(), specs()),
                   [&](const std::string& port) -> const Dataset& { return inputs.at(port); });
    task.outputs = datasets_for(task.graph.outputs());
    return task;
  }

  [[nodiscard]] std::vector<Graph> window_graphs() const override {
    std::vector<Graph> graphs;
    for (const Model& each : models_) {
      if (!each.integer_outputs.empty()) {
        throw Error(each.file,
                    "gives integers as " + in_quotes(each.integer_outputs.begin()->first) +
                        ", which windows cannot blend; export its scores, and use --labels");
      }
      graphs.push_back(onnx::translate(each, specs()));
    }
    return graphs;
  }

  [[nodiscard]] std::string window_key() const override {
    std::string key(to_string(type));
    for (const auto& [name, spec] : specs()) key += to_string(spec.shape);
    for (const onnx::Port& port : model().inputs) {
      if (port.range)
        key += std::to_string(port.range->low) + ' ' + std::to_string(port.range->high);
    }
    return key;
  }

 private:
  [[nodiscard]] const Model& model() const { return models_.front(); }

  void put_channels_first() {
    for (Model& each : models_) {
      if (onnx::has_channels_last(each)) onnx::put_channels_first(each);
    }
  }

  [[nodiscard]] bool fits_as_it_is() const {
    return std::ranges::any_of(
        choices_, [&](const Shapes& choice) { return onnx::declares(model(), choice); });
  }

  void open(const RunArguments& arguments) {
    early_warnings.str("");
    Scans scans = open_scans(model(), arguments, early_warnings);
    inputs.clear();
    Shapes found;
    for (auto& [name, scan] : scans) {
      const onnx::Port& port = onnx::input_named(model(), name);
      if (port.extents) scan.dataset.restore_rank(port.extents->size());
      found[name] = scan.has_named_axes ? onnx::without_spare_axes(port, scan.dataset.shape())
                                        : scan.dataset.shape();
      inputs.emplace(name, scan.dataset);
    }
    choices_ = onnx::shape_choices(model(), found);
    if (scans.empty()) return;
    first_input = model().inputs.front().name;
    destination.frame = scans.at(first_input).frame;
    choose_window(scans, arguments);
  }

  /// Sets `window` and `shapes` if the options ask for windows, or the model's fixed extents do.
  void choose_window(const Scans& scans, const RunArguments& arguments) {
    const Shape& given = arguments.windows.extents;
    const bool is_asked = arguments.asks_for_windows();
    const std::vector extents =
        model().inputs.front().extents.value_or(std::vector<onnx::Extent>(5));
    const std::size_t own_axes = std::max<std::size_t>(extents.size(), 2) - 2;
    const std::size_t axes = std::max(given.size(), own_axes);
    const bool is_turned = !model().wrapping.channels_last && onnx::has_channels_last(model());
    if (!is_asked && (is_turned || own_axes == 0 || own_axes > 3 || fits_as_it_is())) return;
    Shapes volumes;
    for (const auto& [name, scan] : scans) volumes[name] = volume_shape(scan, axes);
    const Shape voxels = onnx::voxels_of(volumes.at(first_input));
    for (const auto& [name, shape] : volumes) {
      if (shape.size() == axes + 2 && axes > 0 && axes <= 3 && onnx::voxels_of(shape) == voxels &&
          shape.elements() > 0)
        continue;
      if (!is_asked) return;
      throw Error("input " + in_quotes(name),
                  "has shape " + to_string(shape) +
                      "; for windows, all inputs must be volumes of the same extents");
    }
    if (given.size() > 1 && given.size() < own_axes)
      throw Error("--window", "has " + std::to_string(given.size()) + " extents; the model takes " +
                                  onnx::declared_shape(model().inputs.front()));
    window = given.size() == 1 ? filled_shape(axes, given[0]) : given;
    for (std::size_t axis = 0; given.empty() && axis < axes; ++axis)
      window.push_back(extents[axis + 2].fixed.value_or(voxels[axis]));
    shapes = volumes;
    Shapes of_window;
    for (const auto& [name, spec] : specs()) of_window[name] = spec.shape;
    if (!is_asked && !onnx::declares(model(), of_window))
      window = {};  // so it is not the extents that differ
    is_window_implied = !is_asked;
  }

  /// Of one window, if it runs in them.
  [[nodiscard]] Specs specs() const {
    Specs all;
    for (const auto& [name, shape] : shapes) {
      const onnx::Port& port = onnx::input_named(model(), name);
      all[name] = row_major(
          type,
          in_windows() ? onnx::without_spare_axes(port, onnx::with_voxels(shape, window)) : shape);
    }
    return all;
  }

  std::vector<Model> models_;
  bool takes_labels_;
  bool pads_;
  std::vector<Shapes> choices_;  ///< several if the ports leave open where the channels stand
  std::map<std::string, std::int64_t> classes_;
};

}  // namespace

std::unique_ptr<Job> open_model_job(const RunArguments& arguments,
                                    const std::vector<Model>& models) {
  return std::make_unique<ModelJob>(arguments, models);
}

}  // namespace voxfuse::cli
