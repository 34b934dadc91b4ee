#include "files.hpp"

#include <filesystem>
#include <ostream>
#include <vector>

#include "boxes/encoding.hpp"

namespace voxfuse::cli {

void warn_of_missing(const Dataset& dataset, std::int64_t missing, std::ostream& warnings) {
  if (missing == 0) return;
  warnings << "voxfuse: warning: " << dataset.name() << ": fill values"
           << (dataset.packing().has_valid_range() ? " and those outside the valid range" : "")
           << " are read as NaN (" << missing << " of " << dataset.shape().elements() << ")\n";
}

DeviceArray load(const Dataset& dataset, const Shape& shape, ElementType type,
                 std::ostream& warnings) {
  const bool wide = type == ElementType::float64;
  const DeviceArray array(dataset.name(), wide ? type : ElementType::float32, shape);
  std::int64_t missing = 0;
  array.write_from_host([&](void* values) {
    missing = wide ? dataset.read(static_cast<double*>(values))
                   : dataset.read(static_cast<float*>(values), encoding_of(type).range);
  });
  warn_of_missing(dataset, missing, warnings);
  return convert(array, type);
}

Arrays load_case(const Dataset& input, const Shape& input_shape, const Datasets& parameters,
                 ElementType type, std::ostream& warnings) {
  Arrays arrays;
  arrays.emplace("input", load(input, input_shape, type, warnings));
  const ElementType unrounded = type == ElementType::float64 ? type : ElementType::float32;
  for (const auto& [name, dataset] : parameters) {
    arrays.emplace(name, load(dataset, dataset.shape(), unrounded, warnings));
  }
  return arrays;
}

void store(OutputFile& file, const std::string& dataset, const DeviceArray& array) {
  const ElementType stored =
      array.type() == ElementType::bfloat16 ? ElementType::float32 : array.type();
  convert(array, stored).read_on_host([&](const void* values) {
    file.write(dataset, array.shape(), encoding_of(stored).stored, values);
  });
}

Location parse_location(const std::string& text) {
  const auto is_file = [](const std::string& name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(name, ignored);
  };
  const auto split_at = [&](std::size_t colon) {
    return Location{text.substr(0, colon), text.substr(colon + 1)};
  };
  if (is_file(text)) return {text, ""};
  for (std::size_t colon = text.size(); colon-- > 0;) {
    if (text[colon] == ':' && is_file(text.substr(0, colon))) return split_at(colon);
  }
  const std::size_t colon = text.rfind(":/");
  return colon == std::string::npos ? Location{text, ""} : split_at(colon);
}

}  // namespace voxfuse::cli
