// An HDF5 filter plugin that inverts every bit, for /filtered in fixtures/datasets.h5.
#include <H5PLextern.h>

#include <algorithm>

namespace {

size_t invert(unsigned, size_t, const unsigned*, size_t bytes, size_t*, void** buffer) {
  std::for_each_n(static_cast<unsigned char*>(*buffer), bytes, [](auto& byte) { byte ^= 0xFFU; });
  return bytes;
}

const H5Z_class2_t filter{H5Z_CLASS_T_VERS, 511, 1, 1, "invert", nullptr, nullptr, invert};

}  // namespace

H5PL_type_t H5PLget_plugin_type() { return H5PL_TYPE_FILTER; }

const void* H5PLget_plugin_info() { return &filter; }
