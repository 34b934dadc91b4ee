#include "scans/destination.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "scans/hdf5_frame.hpp"
#include "scans/nifti.hpp"
#include "scans/preview.hpp"
#include "scans/rearranged.hpp"

namespace voxfuse::cli {
namespace {

/// Its voxel axes return to the input file's order, whatever their extents.
std::vector<std::size_t> final_order(const Shape& shape, const Frame& frame) {
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (shape.size() < frame.order.size()) return order;
  const std::size_t others = shape.size() - frame.order.size();
  for (std::size_t axis = 0; axis < frame.order.size(); ++axis)
    order[others + axis] = others + frame.order[axis];
  return order;
}

bool needs_conversion(const Destination& destination) {
  return destination.compresses || is_nifti(destination.name) ||
         !std::ranges::is_sorted(destination.frame.order);
}

void add_attributes(OutputFile& file, const Destination& destination,
                    const OutputDatasets& datasets) {
  for (const auto& [attribute, text] : destination.attributes) file.set_text(attribute, text);
  std::vector<FramedDataset> framed;
  for (const OutputDataset& dataset : datasets) {
    if (destination.frame.fits(dataset.stored_shape))
      framed.push_back({dataset.name, destination.final_shape(dataset), dataset.has_channels});
  }
  write_frame(file, framed, destination.frame);
}

BoxInput in_final_order(const InputFile& plain, const OutputDataset& dataset, const Frame& frame) {
  const std::vector<std::size_t> order = final_order(dataset.stored_shape, frame);
  Dataset source = plain.dataset(dataset.name);
  if (!std::ranges::is_sorted(order)) source = transposed(source, order);
  return {source, source.shape(), encoding_of(ElementType::float64)};
}

std::vector<std::byte> stored_values(const BoxInput& source, const Box& box, StoredType type) {
  std::vector<std::byte> values(box.extents.elements() * size_of(type));
  std::vector<std::byte> buffer;
  source.visit(box, [&](std::int64_t first, std::int64_t count, const double* run) {
    std::memcpy(&values[first * size_of(type)],
                as_stored(run, count, encoding_of(ElementType::float64), type, buffer),
                count * size_of(type));
  });
  return values;
}

void convert_to_nifti(const InputFile& plain, const OutputDataset& dataset,
                      const Destination& destination) {
  constexpr std::int64_t slab_bytes = 32 << 20;
  const Frame& frame = destination.frame;
  const BoxInput source = in_final_order(plain, dataset, frame);
  const StoredType type = dataset.type == StoredType::float16 ? StoredType::float32 : dataset.type;
  Shape shape;
  const std::size_t voxel_axes = frame.order.empty() ? 3 : frame.order.size();
  for (std::size_t axis = 0; axis < source.shape().size(); ++axis) {
    const bool is_voxel_axis = axis + voxel_axes >= source.shape().size();
    if (!is_voxel_axis && source.shape()[axis] == 1) continue;
    shape.push_back(source.shape()[axis]);
    for (std::size_t missing = voxel_axes;
         axis + voxel_axes + 1 == source.shape().size() && missing < 3; ++missing)
      shape.push_back(1);
  }
  write_nifti(destination.name, shape, type, frame.fits(dataset.stored_shape) ? frame : Frame{},
              [&](const auto& write) {
                const BoxChunks slabs(all_of(source.shape()),
                                      slab_bytes / static_cast<std::int64_t>(size_of(type)));
                for (std::int64_t slab = 0; slab < slabs.size(); ++slab)
                  write(stored_values(source, slabs[slab], type));
              });
}

void convert_to_hdf5(const InputFile& plain, const OutputDatasets& datasets,
                     const Destination& destination) {
  OutputFile file(destination.name);
  for (const OutputDataset& dataset : datasets) {
    const BoxInput source = in_final_order(plain, dataset, destination.frame);
    file.write_in_boxes(dataset.name, source.shape(), dataset.type, destination.compresses,
                        [&](const Box& box) { return stored_values(source, box, dataset.type); });
  }
  add_attributes(file, destination, datasets);
  file.commit();
}

/// With the axes (n, c, d, h, w).
Shape as_volume(const Shape& shape, std::size_t voxel_axes, bool has_channels) {
  Shape five = with_rank(shape, voxel_axes + (has_channels ? 2 : 1));
  if (!has_channels) five = with_axis_moved(with_rank(five, voxel_axes + 2), 0, 1);
  while (five.size() < 5) five = with_axis_moved(with_rank(five, five.size() + 1), 0, 2);
  return five;
}

}  // namespace

void Destination::check(const OutputDatasets& datasets) const {
  const Shape& shape = datasets.front().stored_shape;
  if (is_nifti(name) && (shape.size() < 2 || shape.size() > 5 || shape.elements() == 0))
    throw Error(name,
                "cannot hold an output of shape " + to_string(shape) + "; end the name in .h5");
  if (preview &&
      (!frame.fits(shape) || shape.size() > frame.voxels.size() + 2 || shape.elements() == 0)) {
    throw Error("--preview", "needs an output with the input's voxels " + to_string(frame.voxels) +
                                 ", but it has shape " + to_string(shape));
  }
}

Shape Destination::final_shape(const OutputDataset& dataset) const {
  Shape shape;
  for (const std::size_t axis : final_order(dataset.stored_shape, frame))
    shape.push_back(dataset.stored_shape[axis]);
  return shape;
}

void Destination::describe(OutputFile& plain, const OutputDatasets& datasets) const {
  if (!needs_conversion(*this)) add_attributes(plain, *this, datasets);
}

void Destination::deliver(ReservedFile& plain, const OutputDatasets& datasets) const {
  Picture picture;
  if (preview || needs_conversion(*this)) {
    plain.set_signed(true);
    const InputFile written(plain.pending().path());
    const OutputDataset& first = datasets.front();
    if (preview) {
      const Encoding wide = encoding_of(ElementType::float64);
      const std::size_t axes = frame.voxels.size();
      const bool has_channels = first.has_channels || first.stored_shape.size() == axes + 2;
      picture = draw_preview(
          {preview->input,
           as_volume(preview->shape, std::max(preview->shape.size(), axes + 2) - 2, true), wide},
          {written.dataset(first.name), as_volume(first.stored_shape, axes, has_channels), wide},
          frame);
    }
    if (is_nifti(name)) {
      convert_to_nifti(written, first, *this);
    } else if (needs_conversion(*this)) {
      convert_to_hdf5(written, datasets, *this);
    }
  }
  if (!needs_conversion(*this)) plain.commit();
  if (preview) write_png(preview->file, picture);
}

void write_outputs(Destination destination, OutputDatasets datasets,
                   const Computation& computation) {
  if (!computation.engine().empty()) destination.attributes["engine"] = computation.engine();
  ReservedFile plain(destination.name, datasets,
                     [&](OutputFile& file) { destination.describe(file, datasets); });
  for (const OutputDataset& dataset : datasets) {
    const DeviceArray& array = computation.output(dataset.name);
    convert(array, array.type()).read_on_host([&](const void* values) {
      BoxOutput(plain.pending().path(), destination.name, encoding_of(array.type()))
          .write(dataset, all_of(dataset.shape), values);
    });
  }
  destination.deliver(plain, datasets);
}

}  // namespace voxfuse::cli
