// HDF5 trusts the sizes and addresses in a file, so a damaged file can crash it or make it loop.
#pragma once

#include <string>

#include "hdf5/handle.hpp"

namespace voxfuse::io::detail {

/// Marks the calls of HDF5 that read `what`, and keeps them quiet.
class Reading {
 public:
  /// A brief one, such as of an attribute, takes milliseconds however large the file is.
  enum class Length { any, brief };

  explicit Reading(const std::string& what, Length length = Length::any);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

 private:
  QuietHdf5 quiet_;
  std::string what_;
  const char* outer_;
  bool is_timed_;
};

/// For a program, not a library: a crash within a `Reading`, or seconds of processor time within a
/// brief one, prints a line that starts with `program` and ends the process with `status`.
void exit_if_reading_breaks(const char* program, int status);

}  // namespace voxfuse::io::detail
