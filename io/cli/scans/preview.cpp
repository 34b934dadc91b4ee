#include "scans/preview.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace voxfuse::cli {
namespace {

constexpr double longest_side = 512;  // pixels
constexpr std::int64_t gap = 8;
constexpr double opacity = 0.45;

using Colour = std::array<double, 3>;

/// Hues a golden angle apart, so that neighbouring labels differ.
Colour colour_of(double label) {
  Colour colour{};
  for (std::size_t i = 0; i < colour.size(); ++i) {
    const double hue = std::fmod((label - 1) * 0.381966 + 1 - static_cast<double>(i) / 3, 1);
    colour[i] = std::clamp(std::abs(6 * hue - 3) - 1, 0.0, 1.0);
  }
  return colour;
}

/// The first sample's middle, across one voxel axis.
struct Section {
  std::size_t down;  ///< the voxel axes that are left
  std::size_t across;
  std::vector<double> values{};
  std::vector<double> labels{};
};

std::vector<double> slice_of(const BoxInput& volume, std::int64_t channel, std::size_t axis) {
  Box box = all_of(volume.shape());
  box.start[1] = channel;
  box.start[2 + axis] = volume.shape()[2 + axis] / 2;
  box.extents[0] = box.extents[1] = box.extents[2 + axis] = 1;
  std::vector<double> values(box.extents.elements());
  volume.visit(box, [&](std::int64_t first, std::int64_t count, const double* run) {
    std::copy_n(run, count, &values[first]);
  });
  return values;
}

std::vector<double> labels_of(const BoxInput& result, std::size_t axis) {
  std::vector<double> largest = slice_of(result, 0, axis);
  if (result.shape()[1] == 1) return largest;
  std::vector<double> labels(largest.size());
  for (std::int64_t channel = 1; channel < result.shape()[1]; ++channel) {
    const std::vector<double> scores = slice_of(result, channel, axis);
    for (std::size_t i = 0; i < scores.size(); ++i) {
      if (scores[i] > largest[i]) labels[i] = static_cast<double>(channel);
      largest[i] = std::max(largest[i], scores[i]);
    }
  }
  return labels;
}

/// All but the darkest and the brightest hundredth.
std::pair<double, double> grey_range(const std::vector<Section>& sections) {
  std::vector<double> all;
  for (const Section& section : sections)
    std::ranges::copy_if(section.values, std::back_inserter(all),
                         [](double x) { return std::isfinite(x); });
  if (all.empty()) return {0, 1};
  std::ranges::sort(all);
  const std::size_t tail = all.size() / 100;
  const bool is_flat = all[tail] == all[all.size() - 1 - tail];
  return is_flat ? std::pair(all.front(), all.back())
                 : std::pair(all[tail], all[all.size() - 1 - tail]);
}

/// Along d, h and w, with square pixels.
std::array<std::int64_t, 3> pixels_of(const Shape& shape, const Frame& frame) {
  std::array<double, 3> lengths{};
  std::transform(shape.begin() + 2, shape.end(), lengths.begin(),
                 [](std::int64_t extent) { return static_cast<double>(extent); });
  const std::vector<double>& sizes = frame.element_size_um;
  if (sizes.size() == 3 && frame.order.size() == 3 && std::ranges::min(sizes) > 0) {
    for (std::size_t axis = 0; axis < 3; ++axis)
      lengths[frame.order[axis]] *= sizes[axis] / std::ranges::max(sizes);
  }
  std::array<std::int64_t, 3> pixels{};
  for (std::size_t axis = 0; axis < 3; ++axis)
    pixels[axis] =
        std::max(std::llround(longest_side * lengths[axis] / std::ranges::max(lengths)), 1LL);
  return pixels;
}

}  // namespace

Picture draw_preview(const BoxInput& input, const BoxInput& result, const Frame& frame) {
  const Shape& shape = input.shape();
  const std::array<std::int64_t, 3> pixels = pixels_of(shape, frame);
  const std::vector<std::size_t> order =
      frame.order.size() == 3 ? frame.order : std::vector<std::size_t>{0, 1, 2};
  std::vector<Section> sections;
  Picture picture{-gap};
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Section& section = sections.emplace_back(
        Section{order[axis == 0 ? 1 : 0], order[axis == 2 ? 1 : 2], slice_of(input, 0, order[axis]),
                labels_of(result, order[axis])});
    picture.width += gap + pixels[section.across];
    picture.height = std::max(picture.height, pixels[section.down]);
  }
  picture.rgb.resize(3 * picture.width * picture.height);
  const auto [dark, bright] = grey_range(sections);
  std::int64_t left = 0;
  for (const auto& [down, across, values, labels] : sections) {
    const std::int64_t top = (picture.height - pixels[down]) / 2;
    for (std::int64_t at = 0; at < pixels[down] * pixels[across]; ++at) {
      const std::int64_t y = at / pixels[across];
      const std::int64_t x = at % pixels[across];
      // Scanners count their rows and planes upwards.
      const std::int64_t row =
          (frame.nifti ? pixels[down] - 1 - y : y) * shape[2 + down] / pixels[down];
      const std::int64_t column = x * shape[2 + across] / pixels[across];
      const std::int64_t voxel =
          down < across ? row * shape[2 + across] + column : column * shape[2 + down] + row;
      const double grey = std::fmin(std::fmax((values[voxel] - dark) / (bright - dark), 0), 1);
      const double label = std::round(labels[voxel]);
      const bool is_labelled = label >= 1 && std::isfinite(label);
      const Colour colour = is_labelled ? colour_of(label) : Colour{grey, grey, grey};
      for (std::size_t i = 0; i < colour.size(); ++i) {
        picture.rgb[3 * ((top + y) * picture.width + left + x) + i] =
            static_cast<std::uint8_t>(std::lround(255 * std::lerp(grey, colour[i], opacity)));
      }
    }
    left += pixels[across] + gap;
  }
  return picture;
}

}  // namespace voxfuse::cli
