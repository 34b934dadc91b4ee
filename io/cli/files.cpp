#include "files.hpp"

#include <ostream>
#include <vector>

#include "common/memory.hpp"

namespace voxfuse::cli {
namespace {

io::detail::FloatRange range_of(Precision precision) {
  if (precision == Precision::float16) return io::detail::float16_range;
  return precision == Precision::bfloat16 ? io::detail::bfloat16_range : io::detail::float32_range;
}

}  // namespace

void warn_of_missing(const io::detail::Dataset& dataset, std::int64_t missing,
                     std::ostream& warnings) {
  if (missing == 0) return;
  warnings << "voxfuse: warning: " << dataset.name() << ": fill values"
           << (dataset.packing().has_valid_range() ? " and those outside the valid range" : "")
           << " are read as NaN (" << missing << " of " << dataset.shape().elements() << ")\n";
}

DeviceArray load(const io::detail::Dataset& dataset, const Shape& shape, Precision precision,
                 std::ostream& warnings) {
  const bool wide = precision == Precision::float64;
  const DeviceArray array(dataset.name(), wide ? precision : Precision::float32, shape);
  std::int64_t missing = 0;
  array.write_from_host([&](void* values) {
    missing = wide ? dataset.read(static_cast<double*>(values))
                   : dataset.read(static_cast<float*>(values), range_of(precision));
  });
  warn_of_missing(dataset, missing, warnings);
  return convert(array, precision);
}

Arrays load_case(const io::detail::Dataset& input, const Shape& input_shape,
                 const io::detail::Datasets& parameters, Precision precision,
                 std::ostream& warnings) {
  Arrays arrays;
  arrays.emplace("input", load(input, input_shape, precision, warnings));
  const Precision unrounded = precision == Precision::float64 ? precision : Precision::float32;
  for (const auto& [name, dataset] : parameters) {
    arrays.emplace(name, load(dataset, dataset.shape(), unrounded, warnings));
  }
  return arrays;
}

void store(io::detail::OutputFile& file, const std::string& dataset, const DeviceArray& array) {
  const Precision stored =
      array.precision() == Precision::bfloat16 ? Precision::float32 : array.precision();
  convert(array, stored).read_on_host([&](const void* values) {
    if (stored == Precision::float16) {
      file.write_float16(dataset, array.shape(), values);
    } else if (stored == Precision::float32) {
      file.write(dataset, array.shape(), static_cast<const float*>(values));
    } else {
      file.write(dataset, array.shape(), static_cast<const double*>(values));
    }
  });
}

void store_indices(io::detail::OutputFile& file, const std::string& dataset,
                   const DeviceArray& array) {
  const bool wide = array.precision() == Precision::float64;
  convert(array, wide ? Precision::float64 : Precision::float32)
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

void write_result(const io::detail::Path& file, const Computation& computation,
                  const std::string& case_file, const std::string& input) {
  io::detail::OutputFile output(file);
  output.set_text("case", case_file);
  output.set_text("input", input);
  output.set_text("backend", backend_name());
  output.set_text("engine", computation.engine());
  store(output, "output", computation.output());
  output.commit();
}

}  // namespace voxfuse::cli
