#include "scans/scan.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <ostream>

#include "scans/hdf5_frame.hpp"
#include "scans/nifti.hpp"
#include "scans/rearranged.hpp"

namespace voxfuse::cli {
namespace {

/// In the letters of "ncdhw".
std::string checked_letters(const std::string& given, const Dataset& dataset,
                            const std::string& source) {
  const std::string known = "ncdhwtbzyx";
  std::string letters;
  for (const char letter : given) {
    const std::size_t at =
        known.find(static_cast<char>(std::tolower(static_cast<unsigned char>(letter))));
    const char own = at == std::string::npos ? '?' : "ncdhwnndhw"[at];
    if (own == '?' || letters.find(own) != std::string::npos) {
      throw Error(source,
                  "is " + in_quotes(given) +
                      "; it must have some of n (or t), c, z, y and x (or d, h and w), once each");
    }
    letters += own;
  }
  if (letters.size() == dataset.stored_shape().size()) return letters;
  throw Error(source, "is " + in_quotes(given) + ", but " + dataset.name() + " has shape " +
                          to_string(dataset.stored_shape()));
}

/// For a dataset in PyTorch's order, but for one channel that stands last.
std::string usual_letters(const Shape& shape, std::size_t voxel_axes, std::int64_t last_channels) {
  const std::string voxels = std::string("dhw").substr(3 - std::min<std::size_t>(voxel_axes, 3));
  const bool has_channels_last =
      shape.size() > voxels.size() &&
      shape[shape.size() - 1] == std::max<std::int64_t>(last_channels, 1) &&
      (last_channels > 0 || shape[shape.size() - voxels.size() - 1] > 1);
  const std::string all = has_channels_last ? 'n' + voxels + 'c' : "nc" + voxels;
  return shape.size() <= all.size() ? all.substr(all.size() - shape.size()) : "";
}

std::vector<std::size_t> voxel_axes_in(const std::string& letters) {
  std::vector<std::size_t> axes;
  for (std::size_t axis = 0; axis < letters.size(); ++axis) {
    if (letters[axis] != 'n' && letters[axis] != 'c') axes.push_back(axis);
  }
  return axes;
}

/// Fills in the frame's `voxels` and `order`. If the axes are named, it also puts them in order.
void arrange(Scan& scan, const std::string& letters, std::size_t voxel_axes) {
  const Shape& stored = scan.dataset.stored_shape();
  std::vector<std::size_t> order;
  for (const char letter : std::string("ncdhw")) {
    const std::size_t axis = letters.find(letter);
    const bool is_voxel_axis = order.size() >= 2;
    if (axis == std::string::npos) {
      if (!is_voxel_axis) order.push_back(new_axis);
      continue;
    }
    order.push_back(axis);
    if (is_voxel_axis) scan.frame.voxels.push_back(stored[axis]);
  }
  for (const std::size_t axis : voxel_axes_in(letters))
    scan.frame.order.push_back(std::ranges::find(order, axis) - order.begin() - 2);
  if (!scan.has_named_axes) return;
  while (order.size() < voxel_axes + 2) order.insert(order.begin() + 2, new_axis);
  scan.dataset = transposed(scan.dataset, order);
}

Dataset open_dataset(const Location& location, const ScanRequest& request) {
  const InputFile file(location.file);
  if (!location.dataset.empty()) return file.dataset(location.dataset);
  const Names paths = file.dataset_paths();
  return file.dataset(request.may_take_only_one && paths.size() == 1 ? paths.front()
                                                                     : request.name);
}

Scan open_hdf5(const Location& location, const ScanRequest& request, const RunArguments& arguments,
               bool is_channel) {
  Scan scan{open_dataset(location, request), {}};
  const Dataset& dataset = scan.dataset;
  const std::string tags = arguments.axes || !request.heeds_tags ? "" : tagged_axes(dataset);
  std::string letters =
      usual_letters(dataset.stored_shape(), request.voxel_axes, request.last_channels);
  if (arguments.axes) letters = checked_letters(*arguments.axes, dataset, "--axes");
  if (!tags.empty())
    letters = checked_letters(tags, dataset, dataset.name() + ", attribute axistags");
  scan.has_named_axes = arguments.axes || !tags.empty() || is_channel || request.last_channels > 0;
  if (scan.has_named_axes && letters.empty())
    throw Error(dataset.name(),
                "has shape " + to_string(dataset.stored_shape()) + ", which is no volume");
  scan.frame = read_frame(dataset, voxel_axes_in(letters));
  for (const std::size_t axis : tags.empty() ? std::vector<std::size_t>() : voxel_axes_in(letters))
    scan.frame.letters += "zyx"[std::string("dhw").find(letters[axis])];
  arrange(scan, letters, request.voxel_axes);
  return scan;
}

Scan open_nifti_scan(const Location& location, const ScanRequest& request,
                     const RunArguments& arguments) {
  if (!location.dataset.empty())
    throw Error(location.file, "is NIfTI, which has no dataset " + in_quotes(location.dataset));
  if (arguments.axes)
    throw Error("--axes", "does not apply to NIfTI, whose axes --nifti-order gives");
  const Path scratch =
      arguments.scratch ? Path(*arguments.scratch) : write_target(arguments.output).parent_path();
  auto [dataset, frame] = open_nifti(location.file, scratch);
  const std::size_t rank = dataset.shape().size();
  if (rank > 5)
    throw Error(location.file, "has shape " + to_string(dataset.shape()) + ", which is no volume");
  std::string letters = std::string("ncdhw").substr(5 - rank);
  if (arguments.nifti_is_ijk)
    std::reverse(letters.end() - std::min<std::ptrdiff_t>(std::ssize(letters), 3), letters.end());
  Scan scan{std::move(dataset), std::move(frame), true};
  arrange(scan, letters, request.voxel_axes);
  return scan;
}

bool lie_alike(const Frame& one, const Frame& other) {
  constexpr double tolerance = 1e-3;  // in millimetres
  if (!one.affine || !other.affine) return true;
  return std::ranges::equal(*one.affine, *other.affine,
                            [](double a, double b) { return std::abs(a - b) <= tolerance; });
}

}  // namespace

Scan open_scan(const std::vector<Location>& locations, const ScanRequest& request,
               const RunArguments& arguments, std::ostream& warnings) {
  std::optional<Scan> first;
  std::vector<Dataset> parts;
  for (const Location& location : locations) {
    const Scan scan = is_nifti(location.file)
                          ? open_nifti_scan(location, request, arguments)
                          : open_hdf5(location, request, arguments, locations.size() > 1);
    if (!first) first = scan;
    parts.push_back(scan.dataset);
    if (lie_alike(first->frame, scan.frame)) continue;
    warnings << "voxfuse: warning: " << one_line(scan.dataset.name())
             << ": its affine differs from that of " << one_line(parts.front().name())
             << ", and it is not resampled\n";
  }
  if (!first) throw Error("--input", "is missing");
  if (parts.size() > 1) first->dataset = stacked(parts);
  return *first;
}

}  // namespace voxfuse::cli
