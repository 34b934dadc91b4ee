#include "run/progress.hpp"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <string>

namespace voxfuse::cli {
namespace {

constexpr std::size_t bar_columns = 30;
constexpr double redraw_seconds = 0.1;
// A log's lines come at 10, 20, 40, ... seconds, and then every five minutes.
constexpr double first_line_seconds = 10;
constexpr double longest_silence_seconds = 300;

std::string format_duration(double seconds) {
  const long long whole = std::llround(std::min(seconds, 1e9));
  const auto text = [](long long number) { return std::to_string(number); };
  if (whole < 60) return text(whole) + " s";
  if (whole < 3600) return text(whole / 60) + " min " + text(whole % 60) + " s";
  return text(whole / 3600) + " h " + text(whole / 60 % 60) + " min";
}

}  // namespace

Progress::Progress(std::ostream& stream, bool is_terminal)
    : stream_(stream),
      is_terminal_(is_terminal),
      next_seconds_(is_terminal ? 0 : first_line_seconds) {}

Progress::~Progress() {
  if (drawn_ > 0) stream_ << '\r' + std::string(drawn_, ' ') + '\r' << std::flush;
}

void Progress::update(double share, double seconds) {
  if (seconds < next_seconds_ || !(share > 0) || (share >= 1 && !is_terminal_)) return;
  share = std::min(share, 1.0);
  const std::string percent = std::to_string(static_cast<int>(100 * share)) + '%';
  const std::string left = format_duration(seconds * (1 - share) / share) + " left";
  if (!is_terminal_) {
    next_seconds_ = seconds + std::min(seconds, longest_silence_seconds);
    stream_ << "voxfuse: " + percent + " after " + format_duration(seconds) + ", " + left + '\n'
            << std::flush;
    return;
  }
  next_seconds_ = seconds + redraw_seconds;
  std::string bar(static_cast<std::size_t>(share * bar_columns), '#');
  bar.resize(bar_columns, '.');
  std::string line = '[' + bar + "] " + percent + ", " + left;
  drawn_ = std::max(drawn_, line.size());
  line.resize(drawn_, ' ');
  stream_ << '\r' + line << std::flush;
}

}  // namespace voxfuse::cli
