#include "run/model_inputs.hpp"

#include <algorithm>

#include "models.hpp"
#include "onnx/wrapping.hpp"
#include "scans/nifti.hpp"

namespace voxfuse::cli {
namespace {

using Locations = std::map<std::string, std::vector<Location>>;

/// Those without a name are under the empty one.
Locations locations_of(const Model& model, const std::vector<std::string>& options) {
  Locations locations;
  for (const std::string& option : options) {
    const auto [input, value] = parse_assignment(model, option);
    locations[input].push_back(parse_location(value));
  }
  return locations;
}

}  // namespace

bool needs_channels_first(const Model& model, const RunArguments& arguments) {
  const auto is_imaging = [](const auto& entry) {
    return entry.second.size() > 1 || is_nifti(entry.second.front().file);
  };
  return arguments.labels || arguments.pad || arguments.axes || arguments.preview ||
         arguments.asks_for_windows() || is_nifti(arguments.output) ||
         std::ranges::any_of(locations_of(model, arguments.inputs), is_imaging);
}

Scans open_scans(const Model& model, const RunArguments& arguments, std::ostream& warnings) {
  const Locations locations = locations_of(model, arguments.inputs);
  const bool has_default = locations.contains("");
  const std::size_t unnamed = model.inputs.size() - locations.size() + (has_default ? 1 : 0);
  if (has_default && unnamed != 1) {
    const Location& first = locations.at("").front();
    if (unnamed == 0 || locations.at("").size() > 1 || !first.dataset.empty() ||
        is_nifti(first.file))
      throw Error("--input",
                  "must name one of " + join(onnx::input_names(model)) + ", as in NAME=FILE:/path");
  }
  Scans scans;
  for (const onnx::Port& port : model.inputs) {
    const bool named = locations.contains(port.name);
    if (!named && !has_default) {
      throw Error("--input", "is missing for " + in_quotes(port.name) + ' ' +
                                 onnx::declared_shape(port) + "; give it as " + port.name +
                                 "=FILE:/path");
    }
    ScanRequest request{
        .name = port.name,
        .may_take_only_one = named || unnamed == 1,
        .heeds_tags = model.wrapping.channels_last || !onnx::has_channels_last(model)};
    const std::size_t rank = port.extents ? port.extents->size() : 5;
    request.voxel_axes = std::max<std::size_t>({rank, arguments.windows.extents.size() + 2, 2}) - 2;
    if (model.wrapping.channels_last && port.extents && rank == 5)
      request.last_channels = (*port.extents)[1].fixed.value_or(0);
    scans.emplace(port.name,
                  open_scan(locations.at(named ? port.name : ""), request, arguments, warnings));
  }
  return scans;
}

}  // namespace voxfuse::cli
