#include "network/estimator.hpp"

#include <algorithm>
#include <cmath>

#include "plan/schedule.hpp"
#include "tensor/place.hpp"

namespace voxfuse::detail {
namespace {

Shape input_shape_of(const Geometry& geometry) {
  const Index3 voxels = geometry.input();
  return {geometry.samples, std::int64_t{geometry.groups} * geometry.in_channels, voxels.d,
          voxels.h, voxels.w};
}

}  // namespace

double Estimator::least_seconds(const Geometry& geometry, bool has_prologue) const {
  const auto [known, is_new] = known_.emplace(std::pair(geometry, has_prologue), HUGE_VAL);
  double& least = known->second;
  if (!is_new) return least;
  const TensorSpec input = inner_spec(inner_, input_shape_of(geometry), channels_last_);
  const Problem problem{.geometry = geometry,
                        .type = arithmetic_,
                        .may_round = options_.math != Math::fp32,
                        .may_split_k = true,
                        .input = strided({0, {0, 1, 2, 3, 4}}, input.type, input.strides),
                        .has_prologue = has_prologue,
                        .stores_channels_last = channels_last_};
  const double moving =
      (pass_seconds(input_shape_of(geometry)) + pass_seconds(geometry.output_shape())) / 2;
  try {
    for (const EngineEntry& entry : device_.engines()) {
      if (entry.is_among(options_.without_engines)) continue;
      const auto engine = entry.offer(problem).engine;
      if (engine && (!has_prologue || engine->applies_prologue()))
        least = std::min(least, engine->joint_seconds(engine->seconds(), moving) - moving);
    }
  } catch (const TooManyTeams&) {
    return HUGE_VAL;  // planning its partition will say so, and name the node
  }
  return least;
}

double Estimator::seconds(const Geometry& geometry) const { return least_seconds(geometry, false); }

double Estimator::pass_seconds(const Shape& shape) const {
  return 2 * static_cast<double>(shape.elements()) * static_cast<double>(size_of(inner_)) /
         device_.facts().bytes_per_second;
}

bool Estimator::prologue_pays(const Geometry& geometry, bool is_large, bool saves_copy) const {
  const double allowance = is_large && saves_copy ? 1.3 : 1;
  return least_seconds(geometry, true) <
         allowance * (seconds(geometry) + launch_seconds + pass_seconds(input_shape_of(geometry)));
}

bool Estimator::has_layer(const std::string& name, bool is_transposed,
                          const std::function<bool()>& pays) const {
  if (precedents_.empty()) return pays();
  const auto found = precedents_.find(name);
  return found != precedents_.end() && found->second.is_transposed == is_transposed;
}

}  // namespace voxfuse::detail
