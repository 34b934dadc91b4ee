// Files that appear whole or not at all.
#pragma once

#include <string>

#include "common/owner_mark.hpp"
#include "common/paths.hpp"

namespace voxfuse::io::detail {

/// A temporary file beside `target` that takes its place on `commit` and is removed otherwise.
/// What a killed process leaves is removed by the next one that writes to that folder.
class PendingFile {
 public:
  explicit PendingFile(const Path& target);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  [[nodiscard]] const Path& path() const noexcept { return temporary_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  /// Throws if the disk, or the process's limit on file size, cannot take this much more.
  void check_room(double bytes) const;
  /// Takes the disk's room for all of its length now, where the file system can.
  void allocate() const;
  void commit();

 private:
  std::string name_;
  Path target_;
  OwnerMark mark_;
  Path temporary_;
  int descriptor_ = -1;
  bool committed_ = false;
};

/// Throws if this process may not make a file so large. `what` names it in the message.
void check_file_size_limit(const std::string& what, double bytes);

/// For a program that writes at most two files at a time: SIGINT, SIGTERM and SIGHUP remove the
/// temporary files before they end the process.
void remove_pending_file_on_signals();

void write_text_file(const Path& file, const std::string& text);

}  // namespace voxfuse::io::detail
