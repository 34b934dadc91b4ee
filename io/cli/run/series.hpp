// Many scans in one run, whose files are named by patterns.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "commands.hpp"

namespace voxfuse::cli {

/// Whether the output's name has "{scan}" in it. Throws if only an input's has.
[[nodiscard]] bool is_series(const RunArguments& arguments);

/// All ranks make it and run it together.
class Series {
 public:
  /// It comes before the `Runtime`. `file_of` gives the file in an `--input`, and `open` only opens
  /// one scan's files.
  Series(const RunArguments& arguments,
         const std::function<std::string(const std::string&)>& file_of,
         const std::function<void(const RunArguments&)>& open);

  /// With each scan's own arguments. What one throws is printed, and the others go on.
  [[nodiscard]] ExitStatus run(const std::function<ExitStatus(const RunArguments&)>& run_one,
                               const Console& console) const;

 private:
  const RunArguments& arguments_;
  std::set<std::string> scans_;
  std::set<std::string> damaged_;
  Paths inputs_;
};

}  // namespace voxfuse::cli
