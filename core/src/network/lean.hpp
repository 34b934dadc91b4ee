// Rewrites of a graph with large inner tensors that give the same result in less memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "graph/node.hpp"

namespace voxfuse::detail {

// Both return one graph for each place where the rewrite applies. A large value has more than
// `large` elements.

/// A convolution of a large concatenation becomes the sum of one over each part. The whole is then
/// never stored, and a skip connection is done with before the other part is computed.
std::vector<Nodes> with_a_concat_summed(const Nodes& nodes, std::int64_t large);

/// A run of layers with no norm among them is computed in slabs along d, so that its inner values
/// are no longer large. The slabs' halos are computed twice.
std::vector<Nodes> with_a_run_in_slabs(const Nodes& nodes, std::int64_t large);

/// Applies those that clearly lower `peak_of`.
Nodes with_less_memory(Nodes nodes, std::int64_t large,
                       const std::function<std::size_t(const Nodes&)>& peak_of);

}  // namespace voxfuse::detail
