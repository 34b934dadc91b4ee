// Files that appear whole or not at all.
#pragma once

#include <string>

#include "paths.hpp"

namespace voxfuse::io::detail {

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
  bool committed_ = false;
};

/// For a program that writes one file at a time: SIGINT, SIGTERM and SIGHUP remove the temporary
/// file before they end the process.
void remove_pending_file_on_signals();

void write_text_file(const Path& file, const std::string& text);

}  // namespace voxfuse::io::detail
