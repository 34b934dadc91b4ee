#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>
#include <voxfuse/box.hpp>
#include <voxfuse/shape.hpp>

#include "common/pending_file.hpp"
#include "common/text.hpp"
#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// The root attribute with the version of the file format. It rises only when an older reader
/// would misread a file.
inline constexpr const char* format_attribute = "voxfuse_format";
inline constexpr std::int64_t format_version = 1;
inline constexpr const char* producer_attribute = "producer";

/// Throws unless one file can hold datasets of all these names.
void check_dataset_names(const Path& file, const Names& names);

/// A new HDF5 file. Nothing appears under its name before `commit`.
class OutputFile {
 public:
  explicit OutputFile(const Path& file);

  /// From row-major host memory. Groups on the way are made.
  void write(const std::string& path, const Shape& shape, StoredType type, const void* values);

  /// Likewise, from a source of boxes. If it `compresses`, it does so with gzip.
  void write_in_boxes(const std::string& path, const Shape& shape, StoredType type, bool compresses,
                      const std::function<std::vector<std::byte>(const Box&)>& values_of);

  /// Makes a contiguous dataset without writing it, and returns where its values belong in the
  /// file.
  [[nodiscard]] std::int64_t reserve(const std::string& path, const Shape& shape, StoredType type);
  /// Throws unless there is room for so many more bytes of values.
  void check_room(double bytes) const;

  void set_text(const std::string& attribute, const std::string& text,
                const std::string& object = "/");
  void set_integer(const std::string& attribute, std::int64_t value);
  void set_triple(const std::string& attribute, const Triple& triple);
  void set_attribute(const std::string& object, const std::string& attribute, hid_t type,
                     const Shape& shape, const void* values);

  [[nodiscard]] hid_t id() const noexcept { return file_.id(); }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const PendingFile& pending() const noexcept { return pending_; }
  /// Ends HDF5's part. `commit` does so too.
  void close();
  void commit();

 private:
  /// With a chunk, it is compressed.
  [[nodiscard]] Handle create(const std::string& path, const Shape& shape, StoredType type,
                              const Shape& chunk = {});

  std::string name_;
  PendingFile pending_;
  Handle file_;
};

}  // namespace voxfuse::io::detail
