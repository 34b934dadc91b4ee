// Checks on files and memory that come before the work, and files that appear whole.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>
#include <voxfuse/shape.hpp>

namespace voxfuse::io::detail {

using Path = std::filesystem::path;

/// Throws unless the file exists and can be read.
void check_readable(const Path& file);

/// Throws if the file cannot be made or replaced, or is one of `inputs` under any name.
void check_writable(const Path& file, const std::vector<Path>& inputs = {});

/// Whether writing to these two names would replace the same file, which need not exist yet.
[[nodiscard]] bool is_same_target(const Path& first, const Path& second);

/// Throws if a tensor is larger than the machine's memory. `what` names it in the message.
void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes);

/// A temporary file beside `target` that takes its place on `commit` and is removed otherwise.
class PendingFile {
 public:
  explicit PendingFile(const Path& target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  [[nodiscard]] const Path& path() const noexcept { return temporary_; }
  /// Throws if the disk, or the process's limit on file size, cannot take this much more.
  void check_room(double bytes) const;
  void commit();

 private:
  std::string name_;
  Path target_;
  Path temporary_;
  int descriptor_ = -1;
};

void write_text_file(const Path& file, const std::string& text);

}  // namespace voxfuse::io::detail
