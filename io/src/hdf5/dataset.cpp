#include "hdf5/dataset.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <sstream>

#include "hdf5/attributes.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr const char* unreadable = "cannot be read";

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

Packing packing_of(const Attributes& attributes, const std::string& name) {
  const auto one_number = [&](const std::string& key, double otherwise) {
    const std::vector<double> values = attributes.numbers(key);
    if (values.size() > 1) {
      throw Error(name, "its " + key + " has " + std::to_string(values.size()) +
                            " values; it must have one");
    }
    return values.empty() ? otherwise : values.front();
  };
  Packing packing{.scale = one_number("scale_factor", 1), .offset = one_number("add_offset", 0)};
  for (const char* key : {"_FillValue", "missing_value"}) {
    for (const double value : attributes.numbers(key)) packing.fill_values.push_back(value);
  }
  return packing;
}

/// The first of the dataset's filters that this HDF5 lacks, as "lzf (32000)"; empty if none.
std::string missing_filter(hid_t dataset) {
  const Handle properties(H5Dget_create_plist(dataset));
  for (int i = 0; i < H5Pget_nfilters(properties.id()); ++i) {
    std::array<char, 128> name{};
    const H5Z_filter_t filter = H5Pget_filter2(properties.id(), static_cast<unsigned>(i), nullptr,
                                               nullptr, nullptr, name.size(), name.data(), nullptr);
    if (H5Zfilter_avail(filter) <= 0) {
      const std::string number = std::to_string(filter);
      return name[0] == '\0' ? number : name.data() + (" (" + number + ")");
    }
  }
  return {};
}

}  // namespace

bool Packing::is_missing(double stored) const {
  return std::any_of(fill_values.begin(), fill_values.end(), [stored](double fill) {
    return stored == fill || (std::isnan(stored) && std::isnan(fill));
  });
}

double Packing::decode(double stored) const {
  if (is_missing(stored)) return std::numeric_limits<double>::quiet_NaN();
  return offset == 0 ? stored * scale : stored * scale + offset;  // adding 0 would lose -0
}

Dataset::Dataset(Handle handle, std::string name)
    : handle_(std::move(handle)), name_(std::move(name)) {
  const QuietHdf5 quiet;
  const Handle type(checked(H5Dget_type(handle_.id()), name_, unreadable));
  const H5T_class_t kind = H5Tget_class(type.id());
  type_ = type_name(type.id());
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) {
    throw Error(name_, "has the element type " + type_ + "; it must hold integers or floats");
  }
  is_wide_float_ = kind == H5T_FLOAT && H5Tget_size(type.id()) > sizeof(float);
  shape_ = shape_of(handle_.id(), name_);

  const Attributes attributes(handle_.id(), name_);
  if (attributes.has("MATLAB_empty")) {
    throw Error(name_, "is an empty MATLAB array, which stores its extents in place of values");
  }
  packing_ = packing_of(attributes, name_);
}

Path Dataset::source() const {
  const QuietHdf5 quiet;
  const auto length = checked(H5Fget_name(handle_.id(), nullptr, 0), name_, unreadable);
  std::string file(static_cast<std::size_t>(length), '\0');
  H5Fget_name(handle_.id(), file.data(), file.size() + 1);
  return file;
}

void Dataset::read_as(hid_t memory_type, void* values) const {
  if (shape_.elements() == 0) return;
  const QuietHdf5 quiet;
  if (H5Dread(handle_.id(), memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) >= 0) return;
  const std::string cause = last_hdf5_error();
  if (const std::string filter = missing_filter(handle_.id()); !filter.empty()) {
    throw Error(name_, "needs the HDF5 filter " + filter +
                           "; install its plugin, or name the plugin's folder in HDF5_PLUGIN_PATH");
  }
  throw Error(name_, unreadable + (": " + cause));
}

std::vector<double> Dataset::read_stored() const {
  check_fits_in_memory(name_, shape_, sizeof(double));
  std::vector<double> values(static_cast<std::size_t>(shape_.elements()));
  read_as(native_type<double>(), values.data());
  return values;
}

std::int64_t Dataset::read(double* values) const {
  read_as(native_type<double>(), values);
  if (!packing_.applies()) return 0;
  std::int64_t missing = 0;
  std::for_each_n(values, shape_.elements(), [&](double& value) {
    missing += packing_.is_missing(value) ? 1 : 0;
    value = packing_.decode(value);
  });
  return missing;
}

std::int64_t Dataset::read(float* values, const FloatRange& range) const {
  // Rounding would turn such a value into infinity without a word.
  const auto check_range = [&](double value) {
    if (!std::isfinite(value) || std::abs(value) < range.overflow) return;
    std::ostringstream problem;
    problem << "holds " << value << ", which is too large for " << range.type << "; read it as "
            << (std::abs(value) < float32_range.overflow ? "float32" : "float64");
    throw Error(name_, problem.str());
  };
  if (!is_wide_float_ && !packing_.applies()) {
    read_as(native_type<float>(), values);
    if (range.overflow < float32_range.overflow) {
      std::for_each_n(values, shape_.elements(), check_range);
    }
    return 0;
  }
  std::int64_t missing = 0;
  for (const double stored : read_stored()) {
    missing += packing_.is_missing(stored) ? 1 : 0;
    const double value = packing_.decode(stored);
    check_range(value);
    *values++ = static_cast<float>(value);
  }
  return missing;
}

}  // namespace voxfuse::io::detail
