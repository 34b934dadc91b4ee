#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>
#include <voxfuse/window_options.hpp>

#include "common/paths.hpp"
#include "computation.hpp"
#include "device.hpp"
#include "draw.hpp"

namespace voxfuse::cli {

enum class ExitStatus { done = 0, differs = 1, refused = 2 };

struct Console {
  std::ostream& out;
  std::ostream& err;
  bool err_is_terminal = false;
};

/// The whole program, given its arguments without its name. A failure is one line on `err`.
/// Of several ranks, only the first prints.
[[nodiscard]] int run_program(const std::vector<std::string>& arguments, const Console& console);

struct WindowArguments {
  Shape extents;
  std::optional<double> overlap;
  std::optional<WindowRule> rule;
  std::optional<Blending> blending;
  std::string mirror;
};

struct RunArguments {
  std::string file;                   ///< a case file or a model
  std::vector<std::string> ensemble;  ///< further models
  std::string output;
  std::vector<std::string> inputs;
  std::optional<ElementType> type;
  std::optional<std::size_t> memory;
  std::optional<std::string> scratch;
  bool profile = false;
  PlanSettings plan;
  WindowArguments windows;
  bool pad = false;
  bool labels = false;
  bool compress = false;
  std::optional<std::string> axes;
  bool nifti_is_ijk = false;
  std::optional<std::string> preview;

  [[nodiscard]] bool asks_for_windows() const {
    return !windows.extents.empty() || windows.overlap || windows.rule || windows.blending ||
           !windows.mirror.empty() || !ensemble.empty();
  }
};

struct BenchArguments {
  std::string file;  ///< a case list or a model
  std::vector<std::string> shapes;
  std::vector<std::string> only;
  std::optional<std::string> json;
  std::optional<std::string> details;
  std::optional<int> runs;
  ElementType type = ElementType::float32;
  Field data = Field::noise;
  std::optional<double> peak_gbs;
  std::optional<double> peak_tflops;
  bool check = false;
  bool profile = false;
  bool set_weights = false;
  PlanSettings plan;
};

struct InspectArguments {
  std::string location;
  bool json = false;
  // For a model.
  std::vector<std::string> shapes;
  ElementType type = ElementType::float32;
  PlanSettings plan;
};

struct DemoArguments {
  std::optional<std::string> folder;
  bool small = false;
};

/// Throws unless the files of `--json` and `--details` can be written, and are none of `inputs`.
void check_json_files(const BenchArguments& arguments, const Paths& inputs);

// Each throws on bad input.
[[nodiscard]] ExitStatus run(const RunArguments& arguments, const Console& console);
[[nodiscard]] ExitStatus bench(const BenchArguments& arguments, const Console& console);
[[nodiscard]] ExitStatus inspect(const InspectArguments& arguments, const Console& console);
[[nodiscard]] ExitStatus demo(const DemoArguments& arguments, const Console& console);

}  // namespace voxfuse::cli
