#include "hdf5/packing.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "hdf5/attributes.hpp"
#include "numbers.hpp"

namespace voxfuse::io::detail {
namespace {

double as_unsigned(double stored, double shift) { return stored < 0 ? stored + shift : stored; }

double one_number(const Attributes& attributes, const std::string& key, double otherwise) {
  const std::vector<double> values = attributes.numbers(key);
  if (values.empty()) return otherwise;
  if (values.size() > 1 || !std::isfinite(values.front())) {
    throw Error(attributes.describe(key), "must be one finite number");
  }
  return values.front();
}

bool is_netcdf_variable(hid_t dataset, const Attributes& attributes) {
  return attributes.has("_Netcdf4Coordinates") || attributes.has("_Netcdf4Dimid") ||
         H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0;
}

/// What netCDF stores for a masked or unwritten value of a variable with no _FillValue. Its
/// conventions leave every value of a one-byte type valid.
std::vector<double> default_fill_values(const std::string& type) {
  static const std::map<std::string, double> defaults{
      {"int16", -32767},  {"uint16", 65535},  {"int32", -2147483647}, {"uint32", 4294967295},
      {"int64", -0x1p63}, {"uint64", 0x1p64}, {"float32", 0x1.ep122}, {"float64", 0x1.ep122}};
  const auto found = defaults.find(type);
  return found == defaults.end() ? std::vector<double>{} : std::vector{found->second};
}

}  // namespace

bool Packing::is_missing(double stored) const {
  return std::any_of(fill_values.begin(), fill_values.end(), [&](double fill) {
    return as_unsigned(stored, unsigned_shift) == as_unsigned(fill, unsigned_shift) ||
           (std::isnan(stored) && std::isnan(fill));
  });
}

double Packing::decode(double stored) const {
  if (is_missing(stored)) return std::numeric_limits<double>::quiet_NaN();
  if (unsigned_shift != 0) stored = as_unsigned(stored, unsigned_shift);
  return offset == 0 ? stored * scale : stored * scale + offset;  // adding 0 would lose -0
}

Packing read_packing(hid_t dataset, const std::string& name) {
  const QuietHdf5 quiet;
  const Attributes attributes(dataset, name);
  const Handle type(checked(H5Dget_type(dataset), name, unreadable));
  const std::string stored_as = type_name(type.id());

  Packing packing{.scale = one_number(attributes, "scale_factor", 1),
                  .offset = one_number(attributes, "add_offset", 0),
                  .fill_values = attributes.numbers("_FillValue")};
  if (stored_as.starts_with("int") && contains({"true", "True"}, attributes.text("_Unsigned"))) {
    packing.unsigned_shift = std::exp2(static_cast<double>(H5Tget_precision(type.id())));
  }
  if (packing.fill_values.empty() && is_netcdf_variable(dataset, attributes)) {
    packing.fill_values = default_fill_values(stored_as);
  }
  for (const double value : attributes.numbers("missing_value")) {
    packing.fill_values.push_back(value);
  }
  // Float32 data often has its fill value in float64, where 1e20 is another number.
  for (double& value : packing.fill_values) {
    if (stored_as == "float32" && std::abs(value) <= float32_range.largest) {
      value = static_cast<float>(value);
    }
  }
  return packing;
}

}  // namespace voxfuse::io::detail
