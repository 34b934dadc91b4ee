// What a host device runs on vectors: its engines, and the float passes that have no convolution.
#pragma once

#include "engines/correlator.hpp"
#include "engines/engine.hpp"
#include "host/teams.hpp"

namespace voxfuse::detail {

struct AttentionArguments;
struct MapArguments;
struct ResampleArguments;
struct ElementwiseArguments;

namespace host {

Offer offer_simd(const Launcher& launcher, const Problem& problem);
Offer offer_winograd(const Launcher& launcher, const Problem& problem);
/// Null if no box fits scratch.
std::unique_ptr<const Correlator> vector_correlator(const Launcher& launcher,
                                                    const CorrelationProblem& problem);

void launch_map(const Launcher& launcher, const std::string& label, const MapArguments& map);

/// Returns false, and launches nothing, if a row is too long for a slice's coordinates.
bool launch_elementwise(const Launcher& launcher, const std::string& label,
                        const ElementwiseArguments& elementwise);

/// Likewise, for two-byte tensors or a target whose columns are not neighbours.
bool launch_resample(const Launcher& launcher, const std::string& label,
                     const ResampleArguments& work);

/// Likewise, if the features do not fit scratch.
bool launch_attention(const Launcher& launcher, const std::string& label,
                      const AttentionArguments& work);

}  // namespace host

}  // namespace voxfuse::detail
