// What `run` is to compute: a case or a model, with its files open and checked.
#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <vector>
#include <voxfuse/shape.hpp>

#include "cases/case_spec.hpp"
#include "commands.hpp"
#include "files.hpp"
#include "run/task.hpp"

namespace voxfuse::cli {

class Job {
 public:
  virtual ~Job() = default;

  /// Sets `shapes`, if opening could not. All ranks call it together, with a `Runtime`.
  virtual void settle() {}
  /// Refuses what cannot be held whole, before any of it is allocated or read.
  virtual void check_datasets_fit() const = 0;
  /// Its two forms. Missing values in what they read get a line in `warnings`.
  [[nodiscard]] virtual Computation load_whole(const PlanSettings& settings,
                                               std::ostream& warnings) const = 0;
  [[nodiscard]] virtual Task make_task(Math math, std::ostream& warnings) const = 0;

  Datasets inputs;
  Shapes shapes;  ///< that the inputs are read as
  ElementType type = ElementType::float32;
  Attributes attributes;
  std::optional<Dataset> expected;  ///< of the only output
  Names unused;                     ///< in the case file
};

[[nodiscard]] std::unique_ptr<Job> open_case_job(const RunArguments& arguments);
[[nodiscard]] std::unique_ptr<Job> open_model_job(const RunArguments& arguments);

/// Throws unless an HDF5 file can be written there, is none of `inputs`, and would not pass for
/// another format by its suffix.
void check_output_name(const Path& file, const Paths& inputs);

/// If the layer takes one channel and the dataset has that axis last, (n, 1, d, h, w). Otherwise
/// the dataset's shape.
[[nodiscard]] Shape with_channel_first(const CaseSpec& spec, const Shape& weight,
                                       const Shape& dataset);

}  // namespace voxfuse::cli
