#include "run/job.hpp"

#include <algorithm>
#include <utility>

#include "common/pieces.hpp"

namespace voxfuse::cli {
namespace {

Shape with_axis_moved(Shape shape, std::size_t from, std::size_t to) {
  for (; from < to; ++from) std::swap(shape[from], shape[from + 1]);
  for (; from > to; --from) std::swap(shape[from], shape[from - 1]);
  return shape;
}

}  // namespace

std::vector<Shape> shapes_for(const onnx::Port& port, const Shape& dataset) {
  // An input of any rank is likely to be a volume.
  const std::vector extents = port.extents.value_or(std::vector<onnx::Extent>(5));
  const std::size_t rank = extents.size();
  if (dataset.size() > rank || dataset.size() + 2 < rank) return {dataset};
  const Shape full = with_rank(dataset, rank);
  std::vector<Shape> shapes{full};
  const auto add_moves_of = [&](std::size_t channel) {
    if (full[rank - 1] == 1) shapes.push_back(with_axis_moved(full, rank - 1, channel));
    if (full[channel] == 1) shapes.push_back(with_axis_moved(full, channel, rank - 1));
  };
  if (rank > 2) add_moves_of(1);
  if (rank == 4 && extents.front().fixed) add_moves_of(0);  // a volume without n
  std::erase_if(shapes, [&](const Shape& shape) {
    return !std::ranges::equal(shape, extents, [](std::int64_t extent, const auto& wanted) {
      return wanted.fixed.value_or(extent) == extent;
    });
  });
  if (!port.extents) shapes.insert(shapes.begin(), dataset);
  return shapes.empty() ? std::vector{full} : shapes;
}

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
