#pragma once

#include <cstddef>
#include <iosfwd>

namespace voxfuse::cli {

/// On a terminal, a bar that is wiped at the end. In a log, a line now and then.
class Progress {
 public:
  Progress(std::ostream& stream, bool is_terminal);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// `share` of the work is done, `seconds` after its start.
  void update(double share, double seconds);

 private:
  std::ostream& stream_;
  bool is_terminal_;
  double next_seconds_;
  std::size_t drawn_ = 0;  ///< columns
};

}  // namespace voxfuse::cli
