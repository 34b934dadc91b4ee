#include "hdf5/dataset.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <sstream>

#include "common/memory.hpp"
#include "common/pieces.hpp"
#include "hdf5/attributes.hpp"
#include "hdf5/layout.hpp"
#include "hdf5/reading.hpp"
#include "hdf5/sources.hpp"

namespace voxfuse::io::detail {
namespace {

Shape shape_of(hid_t dataset, const std::string& name) {
  const Handle space(checked(H5Dget_space(dataset), name, unreadable));
  if (H5Sget_simple_extent_type(space.id()) == H5S_NULL) {
    throw Error(name, "has a null dataspace: no shape and no values");
  }
  std::array<hsize_t, H5S_MAX_RANK> extents{};
  const auto rank = static_cast<std::size_t>(
      checked(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr), name, unreadable));
  if (rank > Shape::max_rank) {
    throw Error(name, "has " + std::to_string(rank) + " axes; the limit is " +
                          std::to_string(Shape::max_rank));
  }
  Shape shape;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (extents[axis] > static_cast<hsize_t>(std::numeric_limits<std::int64_t>::max())) {
      throw Error(name, "declares an extent of " + std::to_string(extents[axis]));
    }
    shape.push_back(static_cast<std::int64_t>(extents[axis]));
  }
  return shape;
}

/// These have a type of numbers, but the numbers are not their values.
void refuse_stand_ins(hid_t dataset, const std::string& name) {
  const Attributes attributes(dataset, name);
  if (attributes.has("MATLAB_empty")) {
    throw Error(name, "is an empty MATLAB array, which stores its extents in place of values");
  }
  if (attributes.text("MATLAB_class") == "char") throw Error(name, "is MATLAB text, not numbers");
  if (attributes.has("MATLAB_object_decode")) throw Error(name, "is a MATLAB object, not numbers");
  if (is_netcdf_dimension(dataset, name)) {
    throw Error(name, "is a netCDF dimension, which has no values");
  }
}

}  // namespace

bool is_netcdf_dimension(hid_t dataset, const std::string& name) {
  const Attributes attributes(dataset, name);
  return attributes.has("CLASS") &&
         attributes.text("NAME").starts_with("This is a netCDF dimension but not");
}

Handle select_box(hid_t dataset, const Box& box) {
  Handle space(H5Dget_space(dataset));
  if (box.start.empty()) return space;
  const std::vector<hsize_t> start(box.start.begin(), box.start.end());
  const std::vector<hsize_t> count(box.extents.begin(), box.extents.end());
  const herr_t status =
      H5Sselect_hyperslab(space.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
  return status < 0 ? Handle() : std::move(space);
}

Handle memory_space(const Shape& shape) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return Handle(shape.empty()
                    ? H5Screate(H5S_SCALAR)
                    : H5Screate_simple(static_cast<int>(shape.size()), extents.data(), nullptr));
}

Dataset::Dataset(Handle handle, Handle root, std::string path, std::string name, Paths sources)
    : handle_(std::make_shared<Handle>(std::move(handle))),
      root_(std::move(root)),
      path_(std::move(path)),
      name_(std::move(name)),
      sources_(std::move(sources)) {
  const Reading reading(name_);
  const Handle type(checked(H5Dget_type(id()), name_, unreadable));
  type_ = type_name(type.id());
  if (!holds_numbers(type.id())) {
    throw Error(name_, "has the element type " + type_ + "; it must hold integers or floats");
  }
  element_bytes_ = H5Tget_size(type.id());
  is_float_ = H5Tget_class(type.id()) == H5T_FLOAT;
  refuse_stand_ins(id(), name_);
  add_storage_files(id(), name_,
                    sources_);  // first, as a virtual dataset's shape needs them
  shape_ = stored_shape_ = shape_of(id(), name_);
  is_matlab_array_ = Attributes(id(), name_).has("MATLAB_class");
  packing_ = read_packing(id(), name_);
}

Dataset::Dataset(std::string name, const Shape& shape, std::string type, Paths sources,
                 Reader reader, const Shape& grain)
    : name_(std::move(name)),
      stored_shape_(shape),
      shape_(shape),
      type_(std::move(type)),
      element_bytes_(type_ == "float64" ? sizeof(double) : sizeof(float)),
      is_float_(type_.starts_with("float")),
      sources_(std::move(sources)),
      reader_(std::move(reader)),
      grain_(grain) {}

Shape Dataset::grain() const {
  const DatasetLayout layout = is_derived() ? DatasetLayout{} : layout_of(id());
  const Shape& grain = layout.is_filtered ? layout.chunk : grain_;
  return grain.empty() ? filled_shape(stored_shape_.size(), 1) : grain;
}

BoxChunks Dataset::pieces_of(const Box& box) const {
  const Shape whole = grain();
  return {box, whole, std::max<std::int64_t>(piece_elements / whole.elements(), 1)};
}

void Dataset::restore_rank(std::size_t rank) {
  if (rank == 1 && shape_.size() == 2 && (shape_[0] == 1 || shape_[1] == 1)) {
    shape_ = {shape_[0] * shape_[1]};  // h5create does not mark its row or column as MATLAB's
  }
  if (!is_matlab_array_) return;
  std::vector<std::int64_t> extents(shape_.begin(), shape_.end());
  while (extents.size() > rank && extents.front() == 1) extents.erase(extents.begin());
  if (extents.size() > rank) return;
  extents.insert(extents.begin(), rank - extents.size(), 1);
  shape_ = {};
  for (const std::int64_t extent : extents) shape_.push_back(extent);
}

void Dataset::close_sources() const {
  const Reading reading(name_);
  *handle_ = with_suitable_cache(std::move(*handle_), root_.id(), path_);
  checked(id(), name_, unreadable);
}

void Dataset::read_as(const Box& box, hid_t memory_type, void* values) const {
  if (box.extents.elements() == 0) return;
  const Reading reading(name_);
  const bool is_whole = box.extents == stored_shape_;
  const Handle source = is_whole ? Handle() : select_box(id(), box);
  const Handle target = is_whole ? Handle() : memory_space(box.extents);
  if (H5Dread(id(), memory_type, is_whole ? H5S_ALL : target.id(), is_whole ? H5S_ALL : source.id(),
              H5P_DEFAULT, values) >= 0) {
    return;
  }
  const bool is_shortage = last_hdf5_error_is_shortage();
  const std::string problem = unreadable + (": " + last_hdf5_error());
  if (const std::string filter = missing_filter_of(id(), name_); !filter.empty()) {
    throw Error(name_, filter);
  }
  if (is_shortage) throw OutOfMemory(name_, problem);
  throw Error(name_, problem);
}

/// Rounding would turn a value past the range into infinity without a word.
void Dataset::check_range(long double value, const FloatRange& range) const {
  if (!std::isfinite(value) || std::abs(value) <= range.largest) return;
  std::ostringstream problem;
  problem << "holds " << value << ", which is too large for " << range.type;
  if (std::abs(value) <= float64_range.largest) {
    problem << "; read it as "
            << (std::abs(value) <= float32_range.largest ? "float32" : "float64");
  }
  throw Error(name_, problem.str());
}

void Dataset::read_stored(const Box& box, double* values) const {
  if (is_derived()) {
    read_derived(box, values, float64_range);
    return;
  }
  read_as(box, native_type<double>(), values);
  const auto is_infinite = [](double value) { return std::isinf(value); };
  if (element_bytes_ <= sizeof(double) ||
      std::none_of(values, values + box.extents.elements(), is_infinite)) {
    return;
  }
  check_fits_in_memory(name_, box.extents, sizeof(long double));
  std::vector<long double> exact(static_cast<std::size_t>(box.extents.elements()));
  read_as(box, H5T_NATIVE_LDOUBLE, exact.data());
  for (const long double value : exact) check_range(value, float64_range);
}

std::vector<double> Dataset::read_stored(const Box& box) const {
  check_fits_in_memory(name_, box.extents, sizeof(double));
  std::vector<double> values(static_cast<std::size_t>(box.extents.elements()));
  read_stored(box, values.data());
  return values;
}

std::vector<double> Dataset::read_stored() const { return read_stored(all_of(stored_shape_)); }

template <class Stored, class T>
std::int64_t Dataset::decode(const Stored* stored, std::int64_t count, T* values,
                             const FloatRange& range) const {
  std::int64_t missing = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = packing_.decode(stored[i]);
    if (std::isnan(value) && packing_.is_missing(stored[i])) ++missing;
    if (std::abs(value) > range.largest) check_range(value, range);
    values[i] = static_cast<T>(value);
  }
  return missing;
}

template <class T>
std::int64_t Dataset::read_derived(const Box& box, T* values, const FloatRange& range) const {
  const BoxChunks pieces = pieces_of(box);
  std::vector<double> wide;
  std::int64_t missing = 0;
  for (std::int64_t index = 0; index < pieces.size(); ++index) {
    const Box piece = pieces[index];
    wide.resize(static_cast<std::size_t>(piece.extents.elements()));
    missing += reader_(piece, wide.data());
    for_each_run(box, piece, [&](const BoxRun& run) {
      decode(wide.data() + run.in_part, run.count, values + run.in_whole, range);
    });
  }
  return missing;
}

std::int64_t Dataset::read(const Box& box, double* values) const {
  if (is_derived()) return read_derived(box, values, float64_range);
  read_stored(box, values);
  return packing_.applies() ? decode(values, box.extents.elements(), values, float64_range) : 0;
}

std::int64_t Dataset::read(const Box& box, float* values, const FloatRange& range) const {
  if (is_derived()) return read_derived(box, values, range);
  const std::int64_t count = box.extents.elements();
  // Fill values are compared, and packing undone, before any rounding.
  const bool is_exact = element_bytes_ <= (is_float_ ? sizeof(float) : sizeof(std::int16_t));
  if (is_wide_float() || (packing_.applies() && !is_exact)) {
    std::fill_n(values, count, 0.0F);  // memory counts as taken once it is filled
    return decode(read_stored(box).data(), count, values, range);
  }
  read_as(box, native_type<float>(), values);
  const bool is_plain = !packing_.applies() && range.largest == float32_range.largest;
  return is_plain ? 0 : decode(values, count, values, range);
}

}  // namespace voxfuse::io::detail
