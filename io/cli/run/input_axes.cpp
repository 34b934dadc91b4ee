#include "run/job.hpp"

#include <algorithm>

#include "common/pieces.hpp"

namespace voxfuse::cli {

Shape with_channel_first(const CaseSpec& spec, const Shape& weight, const Shape& dataset) {
  const std::size_t rank = dataset.size();
  if (weight.size() != 5 || rank < 4 || rank > 5) return dataset;
  // A head may reduce any number of channels to one.
  const bool takes_one =
      weight[spec.transposed ? 0 : 1] == 1 && spec.groups == 1 &&
      std::ranges::none_of(spec.head, [](const auto& step) { return step.has("keepdim"); });
  if (!takes_one || dataset[rank - 4] == 1 || dataset[rank - 1] != 1) return dataset;
  return with_axis_moved(with_rank(dataset, 5), 4, 1);
}

}  // namespace voxfuse::cli
