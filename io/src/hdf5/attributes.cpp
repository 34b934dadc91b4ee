#include "hdf5/attributes.hpp"

#include <algorithm>

#include "hdf5/reading.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr double largest_attribute_bytes = 16e6;

std::vector<std::string> read_variable_strings(hid_t attribute, hid_t type, std::size_t count,
                                               const std::string& what) {
  std::vector<char*> pointers(count);
  checked(H5Aread(attribute, type, pointers.data()), what, unreadable);
  std::vector<std::string> strings;
  for (char* pointer : pointers) {
    strings.emplace_back(pointer == nullptr ? "" : pointer);
    H5free_memory(pointer);
  }
  return strings;
}

/// C pads these with zeros, Fortran with spaces.
std::vector<std::string> read_fixed_strings(hid_t attribute, hid_t type, std::size_t count,
                                            const std::string& what) {
  const std::size_t length = H5Tget_size(type);
  std::string all(count * length, '\0');
  checked(H5Aread(attribute, type, all.data()), what, unreadable);
  std::vector<std::string> strings;
  for (std::size_t i = 0; i < count; ++i) {
    std::string text = all.substr(i * length, length);
    text.resize(std::min(text.find('\0'), length));
    text.resize(text.find_last_not_of(' ') + 1);
    strings.push_back(std::move(text));
  }
  return strings;
}

}  // namespace

Names Attributes::names() const {
  const Reading reading(owner_);
  Names names;
  const auto collect = [](hid_t, const char* name, const H5A_info_t*, void* list) -> herr_t {
    static_cast<Names*>(list)->emplace_back(name);
    return 0;
  };
  checked(H5Aiterate2(object_, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names), owner_,
          "its attributes cannot be listed");
  return names;
}

bool Attributes::has(const std::string& name) const {
  const Reading reading(owner_);
  return checked(H5Aexists(object_, name.c_str()), owner_, "its attributes cannot be listed") > 0;
}

AttributeValues Attributes::read(const std::string& name) const {
  const std::string what = describe(name);
  const Reading reading(what, Reading::Length::brief);
  const Handle attribute(checked(H5Aopen(object_, name.c_str(), H5P_DEFAULT), what, unreadable));
  const Handle type(checked(H5Aget_type(attribute.id()), what, unreadable));
  const Handle space(checked(H5Aget_space(attribute.id()), what, unreadable));
  const auto count =
      static_cast<std::size_t>(checked(H5Sget_simple_extent_npoints(space.id()), what, unreadable));
  const double bytes = static_cast<double>(count) * static_cast<double>(H5Tget_size(type.id()));
  if (bytes > largest_attribute_bytes) {
    throw Error(what, "holds " + format_bytes(bytes) + "; the limit is " +
                          format_bytes(largest_attribute_bytes));
  }
  if (count == 0) return std::vector<double>{};

  if (H5Tget_class(type.id()) == H5T_STRING) {
    return H5Tis_variable_str(type.id()) > 0
               ? read_variable_strings(attribute.id(), type.id(), count, what)
               : read_fixed_strings(attribute.id(), type.id(), count, what);
  }
  if (!holds_numbers(type.id())) {
    throw Error(what, "has the type " + type_name(type.id()) + "; it must hold numbers or text");
  }
  std::vector<double> values(count);
  checked(H5Aread(attribute.id(), H5T_NATIVE_DOUBLE, values.data()), what, unreadable);
  return values;
}

Handle Attributes::type(const std::string& name) const {
  const std::string what = describe(name);
  const Reading reading(what, Reading::Length::brief);
  const Handle attribute(checked(H5Aopen(object_, name.c_str(), H5P_DEFAULT), what, unreadable));
  return Handle(checked(H5Aget_type(attribute.id()), what, unreadable));
}

std::vector<double> Attributes::numbers(const std::string& name) const {
  if (!has(name)) return {};
  const AttributeValues values = read(name);
  if (const auto* numbers = std::get_if<std::vector<double>>(&values)) return *numbers;
  throw Error(describe(name), "holds text; it must hold numbers");
}

std::string Attributes::text(const std::string& name) const {
  if (!has(name)) return {};
  const AttributeValues values = read(name);
  const auto* strings = std::get_if<std::vector<std::string>>(&values);
  return strings != nullptr && strings->size() == 1 ? strings->front() : "";
}

}  // namespace voxfuse::io::detail
