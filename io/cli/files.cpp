#include "files.hpp"

#include <ostream>
#include <vector>

#include "boxes/encoding.hpp"
#include "common/memory.hpp"

namespace voxfuse::cli {
namespace {

/// Whole numbers, as int64.
void store_indices(io::detail::OutputFile& file, const std::string& dataset,
                   const DeviceArray& array) {
  const bool wide = array.type() == ElementType::float64;
  convert(array, wide ? ElementType::float64 : ElementType::float32)
      .read_on_host([&](const void* values) {
        io::detail::check_fits_in_memory(dataset, array.shape(), sizeof(std::int64_t));
        const auto listed = [&](const auto* first) {
          return std::vector<std::int64_t>(first, first + array.shape().elements());
        };
        const auto indices = wide ? listed(static_cast<const double*>(values))
                                  : listed(static_cast<const float*>(values));
        file.write(dataset, array.shape(), indices.data());
      });
}

}  // namespace

void warn_of_missing(const io::detail::Dataset& dataset, std::int64_t missing,
                     std::ostream& warnings) {
  if (missing == 0) return;
  warnings << "voxfuse: warning: " << dataset.name() << ": fill values"
           << (dataset.packing().has_valid_range() ? " and those outside the valid range" : "")
           << " are read as NaN (" << missing << " of " << dataset.shape().elements() << ")\n";
}

DeviceArray load(const io::detail::Dataset& dataset, const Shape& shape, ElementType type,
                 std::ostream& warnings) {
  const bool wide = type == ElementType::float64;
  const DeviceArray array(dataset.name(), wide ? type : ElementType::float32, shape);
  std::int64_t missing = 0;
  array.write_from_host([&](void* values) {
    missing = wide ? dataset.read(static_cast<double*>(values))
                   : dataset.read(static_cast<float*>(values), io::detail::encoding_of(type).range);
  });
  warn_of_missing(dataset, missing, warnings);
  return convert(array, type);
}

Arrays load_case(const io::detail::Dataset& input, const Shape& input_shape,
                 const io::detail::Datasets& parameters, ElementType type, std::ostream& warnings) {
  Arrays arrays;
  arrays.emplace("input", load(input, input_shape, type, warnings));
  const ElementType unrounded = type == ElementType::float64 ? type : ElementType::float32;
  for (const auto& [name, dataset] : parameters) {
    arrays.emplace(name, load(dataset, dataset.shape(), unrounded, warnings));
  }
  return arrays;
}

void store(io::detail::OutputFile& file, const std::string& dataset, const DeviceArray& array) {
  const ElementType stored =
      array.type() == ElementType::bfloat16 ? ElementType::float32 : array.type();
  convert(array, stored).read_on_host([&](const void* values) {
    if (stored == ElementType::float16) {
      file.write_float16(dataset, array.shape(), values);
    } else if (stored == ElementType::float32) {
      file.write(dataset, array.shape(), static_cast<const float*>(values));
    } else {
      file.write(dataset, array.shape(), static_cast<const double*>(values));
    }
  });
}

void write_outputs(const io::detail::Path& file, const Computation& computation,
                   const Attributes& attributes) {
  io::detail::OutputFile output(file);
  for (const auto& [attribute, text] : attributes) output.set_text(attribute, text);
  if (!computation.engine().empty()) output.set_text("engine", computation.engine());
  for (const Graph::Port& port : computation.outputs())
    (port.holds_indices ? store_indices : store)(output, port.name, computation.output(port.name));
  output.commit();
}

}  // namespace voxfuse::cli
