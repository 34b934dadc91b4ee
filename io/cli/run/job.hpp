// What `run` is to compute: a case or a model, with its files open and checked.
#pragma once

#include <iosfwd>
#include <memory>
#include <optional>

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

  io::detail::Datasets inputs;
  Shapes shapes;  ///< that the inputs are read as
  ElementType type = ElementType::float32;
  Attributes attributes;
  std::optional<io::detail::Dataset> expected;  ///< of the only output
  io::detail::Names unused;                     ///< in the case file
};

[[nodiscard]] std::unique_ptr<Job> open_case_job(const RunArguments& arguments);
[[nodiscard]] std::unique_ptr<Job> open_model_job(const RunArguments& arguments);

}  // namespace voxfuse::cli
