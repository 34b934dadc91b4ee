#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>

namespace voxfuse {

/// Extents or strides, one per axis. Holds them in place, so that `execute` never allocates.
class Shape {
 public:
  static constexpr std::size_t max_rank = 8;
  using value_type = std::int64_t;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }

  /// Throws past `max_rank` axes.
  void push_back(std::int64_t value);

  [[nodiscard]] std::size_t size() const noexcept { return rank_; }
  [[nodiscard]] bool empty() const noexcept { return rank_ == 0; }
  [[nodiscard]] std::int64_t operator[](std::size_t axis) const { return values_[axis]; }
  [[nodiscard]] std::int64_t& operator[](std::size_t axis) { return values_[axis]; }
  [[nodiscard]] const std::int64_t* begin() const noexcept { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const noexcept { return values_.data() + rank_; }

  /// The product of the extents. Throws if one is negative or the product overflows.
  [[nodiscard]] std::int64_t elements() const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<std::int64_t, max_rank> values_{};
  std::size_t rank_ = 0;
};

/// One value for each spatial axis. A single number stands for all three.
struct Triple {
  std::int64_t d;
  std::int64_t h;
  std::int64_t w;

  constexpr Triple(std::int64_t all) : d(all), h(all), w(all) {}
  constexpr Triple(std::int64_t depth, std::int64_t height, std::int64_t width)
      : d(depth), h(height), w(width) {}

  [[nodiscard]] constexpr std::int64_t operator[](std::size_t axis) const {
    return std::array{d, h, w}[axis];
  }
  bool operator==(const Triple&) const = default;
};

/// As "(2, 3, 5)".
[[nodiscard]] std::string to_string(const Shape& shape);
[[nodiscard]] std::string to_string(const Triple& triple);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Triple& triple);

}  // namespace voxfuse
