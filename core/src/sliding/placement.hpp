// Where the windows lie along each axis, and which of them a region of the volume needs.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>
#include <voxfuse/detail/boxes.hpp>
#include <voxfuse/window_options.hpp>

namespace voxfuse::detail {

/// Some positions of an axis, and all windows that reach them.
struct Stretch {
  Range kept;
  int first;
  int end;
};

/// A stretch of d, of h and of w.
using WindowRegion = std::array<Stretch, 3>;

class AxisWindows {
 public:
  AxisWindows(std::int64_t extent, std::int64_t size, const WindowOptions& options);

  [[nodiscard]] int count() const { return static_cast<int>(starts_.size()); }
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// It passes both ends of a volume that is smaller.
  [[nodiscard]] Range operator[](int window) const {
    return {starts_[window], starts_[window] + size_};
  }
  /// The most that neighbours share.
  [[nodiscard]] std::int64_t overlap() const;
  /// The positions of a stretch for which this window is the last.
  [[nodiscard]] Range finished_by(int window, const Stretch& stretch) const;
  /// Those of the volume that a stretch's windows read.
  [[nodiscard]] Range read_by(int first, int end) const;
  /// The whole axis in so many, at most `count()`.
  [[nodiscard]] std::vector<Stretch> cut_into(int parts) const;

  /// A window's weights along this axis.
  [[nodiscard]] const std::vector<double>& profile() const { return profile_; }
  /// The most windows that cover one position.
  [[nodiscard]] int cover() const;
  /// As `BlendAxis::all`.
  [[nodiscard]] std::vector<double> weights_by_position() const;

 private:
  std::int64_t extent_;
  std::int64_t size_;
  std::vector<std::int64_t> starts_;
  std::vector<double> profile_;
};

using WindowPlaces = std::array<AxisWindows, 3>;

/// The least product of the three profiles that counts as it is.
double least_weight(const WindowOptions& options);

inline Range common(const Range& one, const Range& other) {
  return {std::max(one.begin, other.begin), std::min(one.end, other.end)};
}

/// The most that any region has along each axis.
struct RegionSize {
  std::array<std::int64_t, 3> kept{};
  std::array<std::int64_t, 3> read{};
};

struct WindowDivision {
  std::vector<WindowRegion> regions;
  RegionSize size;
};

/// The regions that leave the busiest rank the fewest windows, among those that `fit`. If none
/// does, the smallest.
WindowDivision divide(const WindowPlaces& places, int ranks,
                      const std::function<bool(const RegionSize&)>& fit);

}  // namespace voxfuse::detail
