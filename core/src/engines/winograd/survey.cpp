#include "engines/winograd/survey.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <voxfuse/math.hpp>

#include "engines/winograd/factors.hpp"

namespace voxfuse::detail::winograd {
namespace {

using PerPoint = std::array<double, most_points>;

/// The rule counts on weights of this part of their mean size, and takes off what falls short.
constexpr double counted_weight = 0.75;
/// Single weights fall short at random, which many terms even out. Only those below this part of
/// the mean, as after pruning, are taken off.
constexpr double pruned_weight = 1.0 / 64;
constexpr double fewest_terms = 9;
/// The root mean square of one rounding in float, and the multiple of it that the rule allows for.
constexpr double rounding = 2.5e-8;
constexpr double deviations = 4.5;

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// The factor of each input in a point: the coefficients of the product of (x - p) over all other
/// finite points p.
PerPoint input_factors(std::span<const double> finite, std::size_t point) {
  PerPoint factors{1};
  for (std::size_t other = 0; other < finite.size(); ++other) {
    if (other == point) continue;
    for (std::size_t i = most_points; i-- > 0;) {
      factors[i] = (i > 0 ? factors[i - 1] : 0) - finite[other] * factors[i];
    }
  }
  return factors;
}

/// What each input's square adds to the squares of the products in the least accurate output, for
/// weights of size 1. The first and the last output are worst, each beside other inputs.
PerPoint error_shares(FilterPoints filter) {
  const std::span<const double> finite = filter.finite;
  const int taps = static_cast<int>(finite.size()) + 2 - filter.outputs;
  PerPoint shares{};
  double worst = 0;
  for (const int output : {0, filter.outputs - 1}) {
    PerPoint of_output{};
    for (std::size_t point = 0; point <= finite.size(); ++point) {
      const double at_infinity = output == filter.outputs - 1 ? 1 : 0;
      const double gain = point < finite.size() ? std::pow(finite[point], 2 * output) : at_infinity;
      const auto weights = tap_factors<PerPoint>(finite, point, taps);
      const PerPoint inputs = input_factors(finite, point);
      for (int i = 0; i < most_points; ++i) {
        of_output[i] += gain * dot(weights, weights) * inputs[i] * inputs[i];
      }
    }
    worst = std::max(worst, std::reduce(of_output.begin(), of_output.end()));
    for (int i = 0; i < most_points; ++i) shares[i] += of_output[i];
  }
  const double total = std::reduce(shares.begin(), shares.end());
  for (double& share : shares) share *= worst / total;
  return shares;
}

double sum_of_magnitudes(std::span<const double> values) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus{},
                               [](double x) { return std::abs(x); });
}

/// By Cauchy and Schwarz, inputs x meet weights of `level` times (sum |x| - sqrt(n sum x^2)) at
/// least, where this is n.
double shortfall(std::span<const double> values, double level) {
  return std::transform_reduce(values.begin(), values.end(), 0.0, std::plus{}, [&](double x) {
    const double missing = std::max(1 - std::abs(x) / level, 0.0);
    return missing * missing;
  });
}

class Surveyor {
 public:
  Surveyor(const Geometry& geometry, std::span<const double> weights)
      : geometry_(geometry), weights_(weights), taps_(geometry.kernel().volume()) {}

  /// Inputs in different units come with weights that make up for them.
  [[nodiscard]] std::vector<double> channel_scales(int group) const {
    constexpr double widest_ratio = 1e6;  // leaves room for the squares of the inputs
    std::vector<double> scales(geometry_.in_channels);
    std::vector<double> sizes(scales.size());
    for (int out = 0; out < geometry_.out_channels; ++out) {
      for (int in = 0; in < geometry_.in_channels; ++in) {
        sizes[in] = sum_of_magnitudes(kernel(group, out, in));
      }
      const double total = sum_of_magnitudes(sizes);
      if (total == 0 || !std::isfinite(total)) continue;
      for (std::size_t in = 0; in < sizes.size(); ++in) scales[in] += sizes[in] / total;
    }
    const double least =
        std::max(std::ranges::min(scales), std::ranges::max(scales) / widest_ratio);
    for (double& scale : scales) scale = scale > least ? scale / least : 1;
    return scales;
  }

  /// Raises the layer's figures to those of one output channel.
  void include(int group, int out, std::span<const double> scales) {
    row_.clear();
    for (int in = 0; in < geometry_.in_channels; ++in) {
      for (const double weight : kernel(group, out, in)) row_.push_back(weight / scales[in]);
    }
    const double mean = sum_of_magnitudes(row_) / static_cast<double>(row_.size());
    if (mean == 0) return;
    // With the inputs that the rule admits, other sizes could leave float's range at the points.
    constexpr double extreme = 1e15;
    if (!(mean > 1 / extreme && mean < extreme)) {
      least_terms_ = HUGE_VAL;
      return;
    }
    least_terms_ = std::max(least_terms_, weak_terms(mean));
    loudness_ = std::max(loudness_, loudest_weight() / mean);
  }

  [[nodiscard]] double least_terms() const { return least_terms_; }
  /// The size of the weights that the errors follow, over the size that the bound follows.
  [[nodiscard]] double loudness() const { return loudness_; }

 private:
  [[nodiscard]] std::span<const double> kernel(int group, int out, int in) const {
    return weights_.subspan(geometry_.weight_index(group, out, in, {}), taps_);
  }

  [[nodiscard]] std::span<const double> scaled_kernel(int in) const {
    return std::span(row_).subspan(in * taps_, taps_);
  }

  /// Real inputs fill some channels, or some taps of all channels, as at the edge of a mask.
  [[nodiscard]] double weak_terms(double mean) const {
    const auto channels = static_cast<double>(geometry_.in_channels);
    const auto taps = static_cast<double>(taps_);
    std::vector<double> by_channel(geometry_.in_channels);
    std::vector<double> by_tap(taps_);
    for (int in = 0; in < geometry_.in_channels; ++in) {
      const std::span<const double> weights = scaled_kernel(in);
      by_channel[in] = sum_of_magnitudes(weights) / taps;
      for (std::size_t tap = 0; tap < taps_; ++tap)
        by_tap[tap] += std::abs(weights[tap]) / channels;
    }
    return std::max({taps * shortfall(by_channel, counted_weight * mean),
                     channels * shortfall(by_tap, counted_weight * mean),
                     shortfall(row_, pruned_weight * mean)});
  }

  /// The worst for noise, for one channel alone, and for one field in all channels, whose products
  /// add up where the kernels are alike: as they are, or with some channels negated.
  [[nodiscard]] double loudest_weight() const {
    int strongest = 0;
    double strongest_squares = 0;
    for (int in = 0; in < geometry_.in_channels; ++in) {
      const double squares = dot(scaled_kernel(in), scaled_kernel(in));
      if (squares > strongest_squares) strongest = in;
      strongest_squares = std::max(strongest_squares, squares);
    }
    std::vector<double> plain(taps_);
    std::vector<double> aligned(taps_);
    for (int in = 0; in < geometry_.in_channels; ++in) {
      const std::span<const double> weights = scaled_kernel(in);
      const double sign = std::copysign(1.0, dot(weights, scaled_kernel(strongest)));
      for (std::size_t tap = 0; tap < taps_; ++tap) {
        plain[tap] += weights[tap];
        aligned[tap] += sign * weights[tap];
      }
    }
    const auto size_of = [&](std::span<const double> sums) {
      return std::sqrt(dot(sums, sums) / static_cast<double>(row_.size()));
    };
    // What one-signed weights add beyond chance gathers at a few points, and so counts twice.
    const double one_signed = 2 * size_of(plain) - size_of(row_);
    return std::max({size_of(row_) / counted_weight,
                     std::sqrt(strongest_squares / static_cast<double>(taps_)), one_signed,
                     size_of(aligned)});
  }

  const Geometry& geometry_;
  std::span<const double> weights_;
  std::size_t taps_;
  std::vector<double> row_;  ///< one output channel's weights, each over its input's scale
  double least_terms_ = fewest_terms;
  double loudness_ = 0;
};

}  // namespace

Survey survey(const Geometry& geometry, std::span<const double> weights, FilterPoints along_d,
              FilterPoints along_h, int chain) {
  Survey survey{};
  Surveyor surveyor(geometry, weights);
  for (int group = 0; group < geometry.groups; ++group) {
    const std::vector<double> scales = surveyor.channel_scales(group);
    for (int out = 0; out < geometry.out_channels; ++out) surveyor.include(group, out, scales);
    survey.channel_scales.insert(survey.channel_scales.end(), scales.begin(), scales.end());
  }

  // A sum's roundings are of values that grow to its size. Transforms and weights add a few more.
  constexpr double other_roundings = 10;
  const Index3 kernel = geometry.kernel();
  const double terms =
      1.0 * geometry.in_channels * (along_d.finite.empty() ? kernel.d : 1) * kernel.w;
  const double roundings = (std::min<double>(terms, chain) + terms / chain) / 2 + other_roundings;
  const double error = deviations * rounding * std::sqrt(roundings) * surveyor.loudness() /
                       local_error_bound(Math::fp32);

  survey.rule.least_terms = static_cast<float>(surveyor.least_terms());
  const PerPoint planes = error_shares(along_d);
  const PerPoint rows = error_shares(along_h);
  for (int i = 0; i < most_points; ++i) {
    survey.rule.plane_shares[i] = static_cast<float>(planes[i]);
    survey.rule.row_shares[i] = static_cast<float>(error * error * rows[i]);
  }
  return survey;
}

}  // namespace voxfuse::detail::winograd
