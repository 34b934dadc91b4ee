#include "core/reference/fields.hpp"

#include <cmath>
#include <numbers>
#include <random>
#include <stdexcept>
#include <string>

namespace voxfuse::test {
namespace {

/// In (0, 1], and the same on every platform.
double unit_number(std::mt19937_64& bits) {
  return static_cast<double>((bits() >> 11U) + 1) * 0x1p-53;
}

/// From the middle of the last three axes, each of which runs from -1 to 1.
double squared_radius(const Extents& index, const Extents& shape) {
  double sum = 0;
  for (std::size_t axis = shape.size() - 3; axis < shape.size(); ++axis) {
    const auto last = static_cast<double>(shape[axis] - 1);
    if (last > 0) sum += std::pow(2 * static_cast<double>(index[axis]) / last - 1, 2);
  }
  return sum;
}

/// `of_voxel` gives the same numbers in every channel.
double field_value(std::string_view field, double noise, double radius, std::mt19937_64& of_voxel) {
  if (field == "noise") return noise;
  if (field == "masked") return radius < 0.5 ? 500 + 200 * noise : 0;
  if (field == "ct") return radius < 0.5 ? 100 * noise : -1024;
  if (field == "pulse") return (1 + noise / 10) * std::exp(-60 * radius);
  if (field == "front") return (1 + noise / 10) / (1 + std::exp(200 * (radius - 0.3)));
  if (field == "sparse") return unit_number(of_voxel) < 0.02 ? noise : 0;
  if (field == "land") return radius < 0.5 ? NAN : noise;
  if (field != "lognormal") throw std::invalid_argument(std::string(field));
  const double size = std::sqrt(-2 * std::log(unit_number(of_voxel)));
  return noise * std::exp(4 * size * std::cos(2 * std::numbers::pi * unit_number(of_voxel)));
}

double weight_value(std::string_view kind, double dense, double chance, int axes_off_centre) {
  if (kind == "dense") return dense;
  if (kind == "pruned") return chance < 0.2 ? dense : 0;
  if (kind == "positive") return std::abs(dense);
  if (kind == "stencil") return axes_off_centre < 2 ? dense : 0;
  if (kind != "stray") throw std::invalid_argument(std::string(kind));
  return chance < 0.002 ? dense * 1e-11 : dense;
}

}  // namespace

Tensors draw_field(const Problem& problem, std::string_view field, std::string_view weights,
                   std::uint64_t seed) {
  Tensors tensors = draw_tensors(problem, seed);
  Array& input = tensors.at("input");
  const std::size_t voxels = element_count({input.shape.end() - 3, input.shape.end()});
  std::mt19937_64 bits(seed);
  for_each_index(input.shape, [&](const Extents& index, std::size_t position) {
    if (position % voxels == 0) bits.seed(~seed);
    double& x = input.values[position];
    x = rounded(field_value(field, (x + 1) / 2, squared_radius(index, input.shape), bits),
                problem.precision);
  });
  if (problem.op == Operator::none) return tensors;
  Array& weight = tensors.at("weight");
  for_each_index(weight.shape, [&](const Extents& index, std::size_t position) {
    int off_centre = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      off_centre += index[2 + axis] != problem.kernel[axis] / 2 ? 1 : 0;
    }
    double& w = weight.values[position];
    w = rounded(weight_value(weights, w, unit_number(bits), off_centre), problem.precision);
  });
  return tensors;
}

}  // namespace voxfuse::test
