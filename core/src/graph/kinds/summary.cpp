// The two halves of a statistic over a volume that comes in blocks. No caller adds them.

#include "graph/node.hpp"

namespace voxfuse::detail {

const NodeKind Summary::node_kind{.name = "summary",
                                  .moved_axis = [](const Node&, const Shape&, int) { return -1; }};

const NodeKind merge_kind{.name = "merge", .lower = [](const Node& node, const Shape&) {
                            return Lowered(node.get<Merge>());
                          }};

}  // namespace voxfuse::detail
