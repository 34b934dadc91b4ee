// Tells the partial file of a killed process from that of one that still runs.
#pragma once

#include "common/paths.hpp"

namespace voxfuse::io::detail {

/// A small file beside a partial one, locked for as long as its process lives. The partial file
/// cannot carry that lock, as HDF5 and MPI-IO take locks of their own on it.
class OwnerMark {
 public:
  /// Chooses a new name in the target's folder.
  explicit OwnerMark(const Path& target, const std::string& what);
  OwnerMark(const OwnerMark&) = delete;
  OwnerMark& operator=(const OwnerMark&) = delete;
  ~OwnerMark();

  [[nodiscard]] const Path& path() const noexcept { return path_; }
  [[nodiscard]] Path partial_file() const;

 private:
  Path path_;
  int descriptor_ = -1;
};

/// Removes the partial files and marks that this user's dead processes left in the target's folder.
void clear_abandoned_files(const Path& target);

}  // namespace voxfuse::io::detail
