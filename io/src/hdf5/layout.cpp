#include "hdf5/layout.hpp"

#include <array>

namespace voxfuse::io::detail {
namespace {

std::optional<StoredType> native_float_type(hid_t dataset) {
  const Handle type(H5Dget_type(dataset));
  for (const StoredType native : {StoredType::float32, StoredType::float64, StoredType::float16}) {
    if (H5Tequal(type.id(), make_type(native).id()) > 0) return native;
  }
  return {};
}

std::optional<PlainValues> find_plain_values(hid_t dataset) {
  const std::optional<StoredType> type = native_float_type(dataset);
  if (!type || H5Dget_storage_size(dataset) == 0) return {};  // unwritten: all is the fill value
  const haddr_t offset = H5Dget_offset(dataset);
  const Handle file(H5Iget_file_id(dataset));
  const Handle access(H5Fget_access_plist(file.id()));
  void* descriptor = nullptr;
  if (offset == HADDR_UNDEF || H5Pget_driver(access.id()) != H5FD_SEC2 ||
      H5Fget_vfd_handle(file.id(), access.id(), &descriptor) < 0) {
    return {};
  }
  return PlainValues{*static_cast<int*>(descriptor), static_cast<std::int64_t>(offset), *type};
}

}  // namespace

DatasetLayout layout_of(hid_t dataset) {
  const QuietHdf5 quiet;
  const Handle creation(H5Dget_create_plist(dataset));
  const H5D_layout_t kind = H5Pget_layout(creation.id());
  DatasetLayout layout{.is_virtual = kind == H5D_VIRTUAL};
  if (kind == H5D_CHUNKED) {
    std::array<hsize_t, Shape::max_rank> extents{};
    const int rank = H5Pget_chunk(creation.id(), Shape::max_rank, extents.data());
    for (int axis = 0; axis < rank && std::cmp_less(axis, extents.size()); ++axis) {
      layout.chunk.push_back(static_cast<std::int64_t>(extents[axis]));
    }
    layout.is_filtered = H5Pget_nfilters(creation.id()) > 0;
  } else if (kind == H5D_CONTIGUOUS && H5Pget_external_count(creation.id()) == 0) {
    layout.plain = find_plain_values(dataset);
  }
  return layout;
}

Handle with_suitable_cache(Handle dataset, hid_t location, const std::string& path) {
  const DatasetLayout layout = layout_of(dataset.id());
  if (!layout.is_filtered && !layout.is_virtual) return dataset;
  constexpr std::size_t slots = 4099;  // a prime, as HDF5 advises; it also bounds their number
  const Handle access(H5Pcreate(H5P_DATASET_ACCESS));
  // Each source of a virtual dataset would keep a cache of its own.
  H5Pset_chunk_cache(access.id(), slots, layout.is_virtual ? 0 : chunk_cache_bytes,
                     H5D_CHUNK_CACHE_W0_DEFAULT);
  dataset = Handle();  // or the new handle would share its cache
  return Handle(H5Dopen2(location, path.c_str(), access.id()));
}

}  // namespace voxfuse::io::detail
