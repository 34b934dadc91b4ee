#include "hdf5/handle.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string_view>

#include "common/text.hpp"

namespace voxfuse::io::detail {
namespace {

/// The innermost first.
Names error_stack() {
  Names causes;
  const auto keep = [](unsigned /*depth*/, const H5E_error2_t* error, void* list) -> herr_t {
    static_cast<Names*>(list)->emplace_back(error->desc == nullptr ? "" : error->desc);
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep, &causes);
  return causes;
}

/// HDF5's error codes do not tell these causes from others.
bool error_mentions(const Names& phrases) {
  return std::ranges::any_of(error_stack(), [&](const std::string& cause) {
    return std::ranges::any_of(phrases, [&](const std::string& phrase) {
      return cause.find(phrase) != std::string::npos;
    });
  });
}

}  // namespace

bool last_hdf5_error_is_newer_format() {
  return error_mentions({"bad version", "bad superblock version", "unknown datatype class"});
}

bool last_hdf5_error_is_shortage() {
  return error_mentions({"allocation failed", "allocate memory", "allocate decompression buffer"});
}

std::string last_hdf5_error() {
  const Names causes = error_stack();
  const std::string cause = causes.empty() ? "" : causes.front();
  if (last_hdf5_error_is_newer_format()) {
    return "it needs a newer HDF5 than " + std::to_string(H5_VERS_MAJOR) + '.' +
           std::to_string(H5_VERS_MINOR) +
           "; write it with an older libver than \"latest\", or build voxfuse with a newer HDF5 "
           "(else it is damaged: " +
           one_line(cause) + ')';
  }

  // A failed system call comes with a line of addresses and offsets; the system's words suffice.
  constexpr std::string_view marker = "error message = '";
  if (const std::size_t found = cause.find(marker); found != std::string::npos) {
    const std::size_t begin = found + marker.size();
    std::string system_words = cause.substr(begin, cause.find('\'', begin) - begin);
    if (cause.starts_with("unable to lock")) {
      return "it cannot be locked (" + system_words + "); is another program writing it?";
    }
    return system_words;
  }
  return cause.empty() ? "HDF5 gives no cause" : one_line(cause);
}

Handle make_type(StoredType type) {
  if (type == StoredType::boolean) {  // as h5py has it
    Handle made(H5Tenum_create(H5T_NATIVE_INT8));
    constexpr std::array<std::int8_t, 2> values{0, 1};
    const bool failed = H5Tenum_insert(made.id(), "FALSE", values.data()) < 0 ||
                        H5Tenum_insert(made.id(), "TRUE", &values[1]) < 0;
    return failed ? Handle() : std::move(made);
  }
  const std::array natives{H5T_NATIVE_FLOAT,  H5T_NATIVE_FLOAT,  H5T_NATIVE_DOUBLE,
                           H5T_NATIVE_INT8,   H5T_NATIVE_INT8,   H5T_NATIVE_UINT8,
                           H5T_NATIVE_INT16,  H5T_NATIVE_UINT16, H5T_NATIVE_INT32,
                           H5T_NATIVE_UINT32, H5T_NATIVE_INT64,  H5T_NATIVE_UINT64};
  Handle made(H5Tcopy(natives.at(static_cast<std::size_t>(type))));
  if (type != StoredType::float16) return made;
  // HDF5 names this type only from 1.14.4 on. It is built here as h5py builds it.
  const hid_t id = made.id();
  const bool failed =
      H5Tset_fields(id, /*spos=*/15, /*epos=*/10, /*esize=*/5, /*mpos=*/0, /*msize=*/10) < 0 ||
      H5Tset_size(id, 2) < 0 || H5Tset_ebias(id, 15) < 0;
  return failed ? Handle() : std::move(made);
}

bool holds_numbers(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_ENUM) return kind == H5T_INTEGER || kind == H5T_FLOAT;
  return H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "FALSE") >= 0 &&
         H5Tget_member_index(type, "TRUE") >= 0;
}

std::string type_name(hid_t type) {
  static const std::map<H5T_class_t, std::string> others{
      {H5T_STRING, "string"},       {H5T_COMPOUND, "compound"},
      {H5T_ARRAY, "array"},         {H5T_VLEN, "variable-length sequence"},
      {H5T_REFERENCE, "reference"}, {H5T_BITFIELD, "bit field"}};
  const H5T_class_t kind = H5Tget_class(type);
  const std::string bits = std::to_string(8 * H5Tget_size(type));
  if (kind == H5T_INTEGER) return (H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int") + bits;
  if (kind == H5T_FLOAT) return "float" + bits;
  if (kind == H5T_ENUM) return holds_numbers(type) ? "bool" : "enum";
  return others.contains(kind) ? others.at(kind) : "opaque";
}

}  // namespace voxfuse::io::detail
