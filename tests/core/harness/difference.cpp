#include "core/harness/difference.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "core/harness/planned.hpp"

namespace voxfuse::test {
namespace {

constexpr double element_factor = 10;

/// Calls `visit(index, actual, expected)` for the elements of `part`.
template <class Visit>
void for_each_pair(const Array& actual, const Array& expected, const Part& part,
                   const Visit& visit) {
  for_each_index(expected.shape, [&](const Extents& index, std::size_t position) {
    if (!part || part(index)) visit(index, actual.values.at(position), expected.values[position]);
  });
}

double largest_finite(const Array& array, const Part& part) {
  double largest = 0;
  for_each_pair(array, array, part, [&](const Extents& /*index*/, double value, double /*same*/) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  });
  return largest;
}

bool agrees(double actual, double expected, double tolerance) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == expected || std::abs(actual - expected) <= tolerance;
}

/// The wrong elements: their bounding box usually points at a tile edge or a channel block.
class WrongElements {
 public:
  void add(const Extents& index, double actual, double expected) {
    if (count_++ == 0) low_ = high_ = index;
    if (actual == unwritten) ++unwritten_;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      low_[axis] = std::min(low_[axis], index[axis]);
      high_[axis] = std::max(high_[axis], index[axis]);
    }
    if (count_ > examples_shown) return;
    examples_.precision(9);
    examples_ << "\n  " << to_text(index) << " is " << actual << ", not " << expected;
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  [[nodiscard]] std::string text() const {
    return std::to_string(count_) + " wrong elements (" + std::to_string(unwritten_) +
           " never written) within " + to_text(low_) + " to " + to_text(high_) + examples_.str();
  }

 private:
  static constexpr std::size_t examples_shown = 4;
  std::size_t count_ = 0;
  std::size_t unwritten_ = 0;
  Extents low_;
  Extents high_;
  std::ostringstream examples_;
};

}  // namespace

double bound_for(const Model& model, Math math) {
  const auto computes = [](const Model::Node& node) {
    return node.kind == Model::Kind::layer || node.kind == Model::Kind::linear ||
           node.move.mode == "linear";
  };
  const double each =
      std::max(contract_bound(model.precision()), math == Math::fp32 ? 0 : error_bound(math));
  return each * std::sqrt(static_cast<double>(std::ranges::count_if(model.nodes(), computes)));
}

double relative_error(const Array& actual, const Array& expected, const Part& part) {
  const double scale = largest_finite(expected, part);  // keeps the squares in range
  if (scale == 0) return 0;
  double difference = 0;
  double norm = 0;
  for_each_pair(actual, expected, part, [&](const Extents& /*index*/, double got, double wanted) {
    if (!std::isfinite(wanted)) return;
    difference += std::pow((got - wanted) / scale, 2);
    norm += std::pow(wanted / scale, 2);
  });
  return std::sqrt(difference / norm);
}

double element_tolerance(const Array& expected, double bound, const Part& part) {
  const double largest = largest_finite(expected, part);
  return element_factor * bound * (largest == 0 ? 1 : largest);
}

std::string contract_breach(const Array& actual, const Array& expected, double bound,
                            const Part& part) {
  if (actual.shape != expected.shape) {
    return "the shape is " + to_text(actual.shape) + ", not " + to_text(expected.shape);
  }
  const double tolerance = element_tolerance(expected, bound, part);
  WrongElements wrong;
  for_each_pair(actual, expected, part, [&](const Extents& index, double got, double wanted) {
    if (!agrees(got, wanted, tolerance)) wrong.add(index, got, wanted);
  });
  const double error = relative_error(actual, expected, part);
  if (error <= bound && wrong.empty()) return {};

  std::ostringstream text;
  text << "error " << error << " (bound " << bound << ") in shape " << to_text(expected.shape);
  if (!wrong.empty()) text << "; " << wrong.text();
  return text.str();
}

std::string local_breach(const Array& actual, const Array& expected, const Array& magnitudes,
                         double bound, Precision precision) {
  const double underflow = precision == Precision::float16 ? 0x1p-24 : 0x1p-126;
  WrongElements wrong;
  double worst = 0;
  for_each_index(expected.shape, [&](const Extents& index, std::size_t position) {
    const double got = actual.values.at(position);
    const double wanted = expected.values[position];
    const double size = magnitudes.values[position];
    if (!std::isfinite(rounded(wanted, precision)) ||
        agrees(got, wanted, size > 0 ? bound * size + underflow : 0)) {
      return;
    }
    wrong.add(index, got, wanted);
    worst = std::max(worst, std::abs(got - wanted) / size);
  });
  if (wrong.empty()) return {};
  std::ostringstream text;
  text << "local error " << worst << " (bound " << bound << "); " << wrong.text();
  return text.str();
}

}  // namespace voxfuse::test
