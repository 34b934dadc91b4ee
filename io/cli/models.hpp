// `run`, `bench` and `inspect` on an ONNX model, and what they share.
#pragma once

#include <iosfwd>
#include <string>

#include "cases/case_file.hpp"
#include "commands.hpp"
#include "computation.hpp"

namespace voxfuse::cli {

/// By its name's ending.
[[nodiscard]] bool is_model(const std::string& file);

[[nodiscard]] ExitStatus bench_model(const BenchArguments& arguments, const Console& console);
[[nodiscard]] ExitStatus inspect_model(const InspectArguments& arguments, const Console& console);

/// Throws for an option that the file's kind does not take.
void refuse_option(bool given, const std::string& option, const std::string& file);
/// Also refuses the settings that concern a single layer.
[[nodiscard]] Model open_model(const std::string& file, const PlanSettings& settings);

struct Assignment {
  std::string input;  ///< empty if none was named
  std::string value;
};

/// Splits "NAME=VALUE", where the name is one of the model's inputs.
[[nodiscard]] Assignment parse_assignment(const Model& model, const std::string& text);

/// From the `--shape` options. Extents that stay open get small defaults.
[[nodiscard]] Shapes chosen_shapes(const Model& model, const std::vector<std::string>& options);

void print_profile(const std::vector<PassTime>& passes, std::ostream& out);
void print_memory(const Computation& computation, std::ostream& out);

/// A model can compute exactly with an integer input only if it knows the range of its values.
/// Commands that have no data take zeros and ones.
void assume_integer_ranges(Model& model);

/// Reads the datasets whose range matters, and refuses one that holds no whole numbers. All ranks
/// call it together.
void measure_integer_ranges(Model& model, const Datasets& datasets);

}  // namespace voxfuse::cli
