#include "network/estimator.hpp"

#include <algorithm>
#include <cmath>

#include "network/place.hpp"
#include "plan/schedule.hpp"

namespace voxfuse::detail {
namespace {

Shape input_shape_of(const Geometry& geometry) {
  const Index3 voxels = geometry.input();
  return {geometry.samples, std::int64_t{geometry.groups} * geometry.in_channels, voxels.d,
          voxels.h, voxels.w};
}

}  // namespace

Estimator::Best Estimator::best_for(const Geometry& geometry, bool has_prologue) const {
  const TensorSpec input = inner_spec(inner_, input_shape_of(geometry), channels_last_);
  const Problem problem{.geometry = geometry,
                        .type = arithmetic_,
                        .may_round = options_.math != Math::fp32,
                        .may_split = true,
                        .input = strided({0, {0, 1, 2, 3, 4}}, input.type, input.strides),
                        .has_prologue = has_prologue};
  Best best{HUGE_VAL, HUGE_VAL};
  try {
    for (const EngineEntry& entry : device_.engines()) {
      if (entry.is_among(options_.without_engines)) continue;
      if (const Offer offer = entry.offer(problem); offer.engine) {
        double& least = offer.engine->applies_prologue() ? best.applying : best.other;
        least = std::min(least, offer.engine->seconds());
      }
    }
  } catch (const TooManyTeams&) {
    return {HUGE_VAL, HUGE_VAL};  // planning its stage will say so, and name the node
  }
  return best;
}

double Estimator::seconds(const Geometry& geometry) const {
  const Best best = best_for(geometry, false);
  return std::min(best.applying, best.other);
}

double Estimator::pass_seconds(const Shape& shape) const {
  return 2 * static_cast<double>(shape.elements()) * static_cast<double>(size_of(inner_)) /
         device_.bytes_per_second();
}

bool Estimator::prologue_pays(const Geometry& geometry) const {
  const Best best = best_for(geometry, true);
  return best.applying < best.other + pass_seconds(input_shape_of(geometry));
}

}  // namespace voxfuse::detail
