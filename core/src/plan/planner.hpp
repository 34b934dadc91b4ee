#pragma once

#include <memory>
#include <string>
#include <voxfuse/convolution.hpp>
#include <voxfuse/options.hpp>
#include <voxfuse/tail.hpp>

#include "engines/device.hpp"
#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// What the caller asks for. It borrows all of it.
struct Recipe {
  const Tail& head;
  const Convolution* convolution;  ///< none for steps alone
  const Tail& tail;
  std::optional<Links> links{};          ///< with them, the options give the output
  std::optional<WeightFormat> format{};  ///< for the engine that the options name
};

/// Checks the request, drafts a schedule for each engine and tile, and returns the cheapest.
/// Unless the options ask to measure, it reads shapes only and touches no device memory.
Schedule make_schedule(const std::shared_ptr<const Device>& device, const Recipe& recipe,
                       const TensorSpec& input, const PlanOptions& options);

struct Folded;
std::string describe(const Schedule& schedule, const Folded& folded, const Device& device,
                     bool ends_with_functor);
/// Parts of that text.
std::string size_text(std::size_t bytes);
std::string layer_text(const Geometry& geometry);
std::vector<std::string> launch_texts(const Schedule& schedule, const Folded& folded);

}  // namespace voxfuse::detail
