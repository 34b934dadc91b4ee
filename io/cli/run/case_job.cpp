#include <algorithm>
#include <iterator>

#include "cases/case_file.hpp"
#include "cases/case_graph.hpp"
#include "common/memory.hpp"
#include "files.hpp"
#include "models.hpp"
#include "run/job.hpp"
#include "scans/scan.hpp"

namespace voxfuse::cli {
namespace {

/// A bare volume is one sample with one channel.
Shape volume_shape(const Dataset& volume) {
  const Shape& shape = volume.shape();
  if (shape.size() < 3 || shape.size() > 5) {
    throw Error("input", volume.name() + " has shape " + to_string(shape) +
                             "; it must be (d, h, w), (c, d, h, w) or (n, c, d, h, w)");
  }
  return shape.size() == 3 ? Shape{1, 1, shape[0], shape[1], shape[2]} : shape;
}

Paths files_read(const InputFile& file, const Dataset& input, const Datasets& parameters) {
  Paths files = file.sources();
  const auto add = [&](const Dataset& dataset) {
    files.insert(files.end(), dataset.sources().begin(), dataset.sources().end());
  };
  add(input);
  for (const auto& parameter : parameters) add(parameter.second);  // some lie in linked groups
  return files;
}

/// A smaller operand is cheaper to hold than to read again for each block.
constexpr double most_held_elements = 1 << 16;

template <class T>
Tensor load_on_host(const Dataset& dataset, Task& task, std::ostream& warnings) {
  check_fits_in_memory(dataset.name(), dataset.shape(), sizeof(T));
  const auto values = std::make_shared<std::vector<T>>(dataset.shape().elements());
  warn_of_missing(dataset, dataset.read(values->data()), warnings);
  task.weight_bytes += bytes_of(dataset.shape(), sizeof(T));
  const ElementType type = std::is_same_v<T, double> ? ElementType::float64 : ElementType::float32;
  return {values->data(), row_major(type, dataset.shape()), MemoryKind::host, values};
}

class CaseJob final : public Job {
 public:
  explicit CaseJob(const RunArguments& arguments) : file_(arguments.file) {
    refuse_option(arguments.profile, "--profile", file_);
    refuse_option(arguments.asks_for_windows(), "--window", file_);
    refuse_option(arguments.pad, "--pad", file_);
    refuse_option(arguments.labels, "--labels", file_);
    if (arguments.axes && arguments.inputs.empty()) throw Error("--axes", "needs an --input");
    const bool replaced = !arguments.inputs.empty();
    const InputFile file(file_);
    spec_ = read_case_spec(file);
    parameters_ = open_parameters(file, spec_);
    Dataset input = replaced ? open_replacement(arguments) : open_case_input(file);
    if (input.shape().size() < 4) input.restore_rank(5);
    shapes["input"] = with_channel_first(spec_, parameters_.at("weight").shape(),
                                         replaced ? volume_shape(input) : input.shape());
    if (!replaced && file.has("expected")) expected = file.dataset("expected");
    unused = unused_names(file, parameters_);
    check_output_names(arguments, {"output"}, files_read(file, input, parameters_));
    type = arguments.type.value_or(input.is_wide_float() ? ElementType::float64
                                                         : ElementType::float32);
    first_input = "input";
    destination.attributes = {{"case", file_}, {"input", input.name()}};
    inputs.emplace("input", input);
  }

  [[nodiscard]] Computation load_whole(const PlanSettings& settings,
                                       std::ostream& warnings) const override {
    return {spec_, load_case(inputs.at("input"), shapes.at("input"), parameters_, type, warnings),
            settings};
  }

  [[nodiscard]] Task make_task(Math math, std::ostream& warnings) const override {
    const Shape& input_shape = shapes.at("input");
    if (input_shape.size() != 4 && input_shape.size() != 5) {
      throw Error("input", "has shape " + to_string(input_shape) +
                               "; it must be (n, c, d, h, w) or (c, d, h, w)");
    }
    Task task{type, encoding_of(type)};
    std::map<std::string, Tensor> constants;
    std::map<std::string, Shape> variables;
    for (const auto& [name, dataset] : parameters_) {
      if (bytes_of(dataset.shape(), 1) > most_held_elements && may_be_graph_input(spec_, name)) {
        variables[name] = dataset.shape();
      } else if (type == ElementType::float64) {
        constants[name] = load_on_host<double>(dataset, task, warnings);
      } else {
        constants[name] = load_on_host<float>(dataset, task, warnings);
      }
    }
    CaseGraph made =
        make_case_graph(spec_, {.type = type, .shape = input_shape}, constants, variables);
    task.set_graph(std::move(made.graph), [&](const std::string& port) -> const Dataset& {
      return port == "input" ? inputs.at(port) : parameters_.at(made.tensors.at(port));
    });

    // A graph has no unbatched form.
    OutputDataset& output = task.outputs.front();
    if (output.shape.size() > output_axes(spec_, input_shape).size()) {
      output.stored_shape = {};
      std::copy(output.shape.begin() + 1, output.shape.end(),
                std::back_inserter(output.stored_shape));
    }
    // A plan stores no float value in two bytes, so its graph must not either.
    task.math = type == ElementType::float32 && math != Math::fp32 ? Math::tf32 : math;
    return task;
  }

  /// A device's memory is asked when it is allocated, and the host then holds one dataset at a
  /// time.
  void check_datasets_fit() const override {
    double total = 0;
    const auto count = [&](const Dataset& dataset, std::size_t element_bytes) {
      check_fits_in_memory(dataset.name(), dataset.shape(), element_bytes);
      total += bytes_of(dataset.shape(), element_bytes);
    };
    const std::size_t element_bytes = std::max(size_of(type), sizeof(float));
    count(inputs.at("input"), element_bytes);
    for (const auto& parameter : parameters_) count(parameter.second, element_bytes);
    if (expected) count(*expected, sizeof(double));
    if (device_is_cpu() && total > free_host_memory())
      throw OutOfMemory(file_, "with all its tensors, " + describe_shortage(total));
  }

 private:
  Dataset open_replacement(const RunArguments& arguments) {
    std::vector<Location> locations(arguments.inputs.size());
    std::ranges::transform(arguments.inputs, locations.begin(), parse_location);
    const Scan scan = open_scan(locations, {.name = "input"}, arguments, early_warnings);
    destination.frame = scan.frame;
    return scan.dataset;
  }

  std::string file_;
  CaseSpec spec_;
  Datasets parameters_;
};

}  // namespace

std::unique_ptr<Job> open_case_job(const RunArguments& arguments) {
  return std::make_unique<CaseJob>(arguments);
}

}  // namespace voxfuse::cli
