#include "models.hpp"

#include <cmath>
#include <iomanip>
#include <ostream>
#include <voxfuse/error.hpp>

#include "files.hpp"
#include "measure.hpp"
#include "sizes.hpp"

namespace voxfuse::cli {
namespace {

/// Six halvings leave a voxel, and no usual network has more.
constexpr std::int64_t assumed_extent = 64;

}  // namespace

bool is_model(const std::string& file) { return suffix_of(file) == ".onnx"; }

void refuse_option(bool given, const std::string& option, const std::string& file) {
  if (!given) return;
  throw Error(option, is_model(file) ? "does not apply to a model"
                                     : "applies only to a model, whose name ends in .onnx");
}

Model open_model(const std::string& file, const PlanSettings& settings) {
  refuse_option(!settings.engine.empty(), "--engine", file);
  refuse_option(settings.intermediate != Intermediate::cheapest, "--intermediate", file);
  Model model = onnx::read_model(file);
  assume_integer_ranges(model);
  return model;
}

Assignment parse_assignment(const Model& model, const std::string& text) {
  // Names and paths may both have an equals sign in them.
  Assignment longest{"", text};
  for (const onnx::Port& port : model.inputs) {
    if (text.starts_with(port.name + '=') && port.name.size() > longest.input.size()) {
      longest = {port.name, text.substr(port.name.size() + 1)};
    }
  }
  const std::size_t sign = text.find('=');
  std::error_code ignored;
  if (longest.input.empty() && sign < text.find('/') &&
      !std::filesystem::exists(parse_location(text).file, ignored)) {
    longest.input = onnx::input_named(model, text.substr(0, sign)).name;  // throws, with a hint
  }
  return longest;
}

Shapes chosen_shapes(const Model& model, const std::vector<std::string>& options) {
  Shapes named;
  std::optional<Shape> of_others;
  for (const std::string& option : options) {
    const auto [input, value] = parse_assignment(model, option);
    if (input.empty() ? of_others.has_value() : named.contains(input)) {
      throw Error("--shape", "is given twice for the same input");
    }
    (input.empty() ? of_others.emplace() : named[input]) =
        parse_extents("--shape", value, "an input's extents, as in image=1,1,64,64,64");
  }
  for (const onnx::Port& port : model.inputs) {
    if (of_others) named.emplace(port.name, *of_others);
  }
  return onnx::assumed_input_shapes(model, named, assumed_extent);
}

void print_profile(const std::vector<PassTime>& passes, std::ostream& out) {
  double total = 0;
  for (const PassTime& pass : passes) total += 1e3 * pass.seconds;
  out << "        ms  share  node: pass\n" << std::right;
  for (const PassTime& pass : passes) {
    out << std::setw(10) << format_figure(1e3 * pass.seconds) << std::setw(6)
        << std::lround(total > 0 ? 100 * 1e3 * pass.seconds / total : 0) << "%  "
        << one_line(pass.node + ": " + pass.pass) << '\n';
  }
  out << std::setw(10) << format_figure(total) << "         in " << passes.size() << " passes\n";
}

void print_memory(const Computation& computation, std::ostream& out) {
  const auto text = [](std::size_t bytes) { return format_bytes(static_cast<double>(bytes)); };
  out << "memory    " << text(computation.peak_bytes()) << ": workspace "
      << text(computation.workspace_bytes()) << ", weights " << text(computation.constant_bytes())
      << ", inputs and outputs " << text(computation.tensor_bytes()) << '\n';
}

}  // namespace voxfuse::cli
