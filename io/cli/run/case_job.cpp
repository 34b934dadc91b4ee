#include <algorithm>

#include "cases/case_file.hpp"
#include "common/memory.hpp"
#include "location.hpp"
#include "models.hpp"
#include "run/input_axes.hpp"
#include "run/job.hpp"
#include "run/output_name.hpp"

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

class CaseJob final : public Job {
 public:
  explicit CaseJob(const RunArguments& arguments) : file_(arguments.file) {
    refuse_option(arguments.profile, "--profile", file_);
    if (arguments.inputs.size() > 1) throw Error("--input", "is given twice; a case has one input");
    const bool replaced = !arguments.inputs.empty();
    const InputFile file(file_);
    spec_ = io::detail::read_case_spec(file);
    parameters_ = io::detail::open_parameters(file, spec_);
    Dataset input = replaced ? open_replacement(parse_location(arguments.inputs.front()))
                             : io::detail::open_case_input(file);
    if (input.shape().size() < 4) input.restore_rank(5);
    shapes["input"] = with_channel_first(spec_, parameters_.at("weight").shape(),
                                         replaced ? volume_shape(input) : input.shape());
    if (!replaced && file.has("expected")) expected = file.dataset("expected");
    unused = io::detail::unused_names(file, parameters_);
    check_output_name(arguments.output, files_read(file, input, parameters_));
    type = arguments.type.value_or(input.is_wide_float() ? ElementType::float64
                                                         : ElementType::float32);
    attributes = {{"case", file_}, {"input", input.name()}};
    inputs.emplace("input", input);
  }

  [[nodiscard]] Computation load_whole(const PlanSettings& settings,
                                       std::ostream& warnings) const override {
    return {spec_, load_case(inputs.at("input"), shapes.at("input"), parameters_, type, warnings),
            settings};
  }

  [[nodiscard]] Task make_task(Math math, std::ostream& warnings) const override {
    Task task =
        case_task(spec_, inputs.at("input"), shapes.at("input"), parameters_, type, warnings);
    // A plan stores no float value in two bytes, so its graph must not either.
    task.math = type == ElementType::float32 && math != Math::fp32 ? Math::tf32 : math;
    return task;
  }

  /// A device's memory is asked when it is allocated, and the host then holds one dataset at a
  /// time.
  void check_datasets_fit() const override {
    double total = 0;
    const auto count = [&](const Dataset& dataset, std::size_t element_bytes) {
      io::detail::check_fits_in_memory(dataset.name(), dataset.shape(), element_bytes);
      total += io::detail::bytes_of(dataset.shape(), element_bytes);
    };
    const std::size_t element_bytes = std::max(size_of(type), sizeof(float));
    count(inputs.at("input"), element_bytes);
    for (const auto& parameter : parameters_) count(parameter.second, element_bytes);
    if (expected) count(*expected, sizeof(double));
    if (device_is_cpu() && total > io::detail::free_host_memory())
      throw OutOfMemory(file_, "with all its tensors, " + io::detail::describe_shortage(total));
  }

 private:
  std::string file_;
  io::detail::CaseSpec spec_;
  Datasets parameters_;
};

}  // namespace

std::unique_ptr<Job> open_case_job(const RunArguments& arguments) {
  return std::make_unique<CaseJob>(arguments);
}

}  // namespace voxfuse::cli
