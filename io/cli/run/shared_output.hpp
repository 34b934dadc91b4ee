#pragma once

#include <memory>
#include <optional>
#include <string>

#include "run/task.hpp"

namespace voxfuse::cli {

/// A task's output file. The first rank lays it out and owns its name, so that a failure there
/// leaves no rank inside a collective call; all of them write to it. They make it, and call
/// `allocate` and `commit`, together.
class SharedOutput {
 public:
  explicit SharedOutput(const Task& task);

  [[nodiscard]] const std::string& name() const noexcept { return destination_.name; }
  /// Until `commit`.
  [[nodiscard]] const Path& path() const noexcept { return path_; }
  [[nodiscard]] const OutputDatasets& datasets() const noexcept { return datasets_; }
  [[nodiscard]] const BoxOutput& boxes() const noexcept { return *boxes_; }
  /// Each also shows its boxes to `observer`, if there is one.
  [[nodiscard]] std::map<std::string, BoxWriter> writers(const BoxWriter& observer = {}) const;

  /// Takes the room on the disk now, where the file system can.
  void allocate() const;
  /// As for a `ReservedFile`, on the first rank.
  void set_signed(bool is_signed) const;
  void commit();

 private:
  const Destination& destination_;
  OutputDatasets datasets_;
  std::optional<ReservedFile> reserved_;
  Path path_;
  std::unique_ptr<BoxOutput> boxes_;
};

}  // namespace voxfuse::cli
