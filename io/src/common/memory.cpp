#include "common/memory.hpp"

#include "common/text.hpp"

namespace voxfuse::io::detail {

double bytes_of(const Shape& shape, std::size_t element_bytes) {
  auto bytes = static_cast<double>(element_bytes);
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  return bytes;
}

void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes) {
  const double bytes = bytes_of(shape, element_bytes);
  if (bytes > free_host_memory()) {
    throw OutOfMemory(what, "has shape " + to_string(shape) + " and " + describe_shortage(bytes));
  }
}

std::string describe_shortage(double bytes) {
  return "needs " + format_bytes(bytes) + "; " + format_bytes(free_host_memory()) +
         " of memory are left";
}

}  // namespace voxfuse::io::detail
