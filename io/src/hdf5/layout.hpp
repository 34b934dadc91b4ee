// How a dataset's values lie in its file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <voxfuse/shape.hpp>

#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// What HDF5 keeps of a filtered dataset, so that neighbouring boxes decompress a chunk once.
inline constexpr std::size_t chunk_cache_bytes = std::size_t{16} << 20U;

/// Row-major values that can be read without HDF5, for as long as their dataset is open.
struct PlainValues {
  int descriptor;
  std::int64_t offset;
  StoredType type;
};

struct DatasetLayout {
  Shape chunk{};  ///< empty unless it is chunked
  bool is_filtered = false;
  bool is_virtual = false;
  std::optional<PlainValues> plain{};
};

[[nodiscard]] DatasetLayout layout_of(hid_t dataset);

/// Opens the dataset at `path` again, if another chunk cache suits it better than HDF5's default.
[[nodiscard]] Handle with_suitable_cache(Handle dataset, hid_t location, const std::string& path);

}  // namespace voxfuse::io::detail
