// A voxfuse::StreamedNetwork behind plain data, so that tests compile without Kokkos.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/harness/setup.hpp"
#include "core/reference/model.hpp"

namespace voxfuse::test {

struct StreamRun {
  std::vector<Array> outputs{};
  std::size_t miswritten = 0;  ///< output elements that were not written just once
  std::size_t peak_bytes = 0;  ///< of what Kokkos saw allocated, on the device or on the host
  std::size_t memory_bytes = 0;
  std::size_t scratch_bytes = 0;
  std::vector<double> progress{};
  std::string description{};
};

/// Of the setup, the constants' layout and place, `math` and `without_engines` count.
[[nodiscard]] StreamRun stream_model(const Model& model, const Setup& setup, std::size_t budget);

/// What the refusal of that budget names; 0 if it is not refused.
[[nodiscard]] std::size_t least_budget(const Model& model, const Setup& setup,
                                       std::size_t budget = 0);

}  // namespace voxfuse::test
