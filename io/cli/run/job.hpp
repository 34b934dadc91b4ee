// What `run` is to compute: a case or a model, with its files open and checked.
#pragma once

#include <iosfwd>
#include <memory>
#include <optional>
#include <sstream>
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
  /// That hold these outputs of its graph.
  [[nodiscard]] virtual OutputDatasets datasets_for(const std::vector<Graph::Port>& outputs) const {
    return io::detail::datasets_for(outputs);
  }

  /// Its task then has no graph, and these are for one window.
  [[nodiscard]] bool in_windows() const { return !window.empty(); }
  [[nodiscard]] virtual std::vector<Graph> window_graphs() const { return {}; }
  /// Jobs of the same models have the same graphs if these are equal.
  [[nodiscard]] virtual std::string window_key() const { return {}; }

  Datasets inputs;
  std::string first_input;
  Shapes shapes;  ///< that the inputs are read as
  ElementType type = ElementType::float32;
  Shape window;
  bool is_window_implied = false;  ///< by the model's fixed extents
  Destination destination;
  std::ostringstream early_warnings;  ///< from opening it
  std::optional<Dataset> expected;    ///< of the only output
  Names unused;                       ///< in the case file
};

[[nodiscard]] std::unique_ptr<Job> open_case_job(const RunArguments& arguments);
[[nodiscard]] std::unique_ptr<Job> open_model_job(const RunArguments& arguments,
                                                  const std::vector<Model>& models);

/// Throws unless the output and any preview can be written, are none of `inputs`, and would not
/// pass for another format by their suffixes.
void check_output_names(const RunArguments& arguments, const Names& outputs, const Paths& inputs);

/// If the layer takes one channel and the dataset has that axis last, (n, 1, d, h, w). Otherwise
/// the dataset's shape.
[[nodiscard]] Shape with_channel_first(const CaseSpec& spec, const Shape& weight,
                                       const Shape& dataset);

}  // namespace voxfuse::cli
