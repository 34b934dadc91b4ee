#include "onnx/wrapping.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <voxfuse/error.hpp>

#include "common/pieces.hpp"
#include "onnx/model/problems.hpp"
#include "onnx/translate.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

/// Networks halve their extents, or now and then take a third or a fifth.
constexpr std::array<std::int64_t, 20> usual_multiples{1,  2,  3,  4,  5,  6,  8,   10,  12,  16,
                                                       20, 24, 32, 48, 64, 96, 128, 192, 256, 512};

std::int64_t rounded_up(std::int64_t extent, std::int64_t multiple) {
  return (extent + multiple - 1) / multiple * multiple;
}

class VoxelSearch {
 public:
  VoxelSearch(Model model, const std::map<std::string, TensorSpec>& inputs)
      : model_(std::move(model)),
        inputs_(inputs),
        given_(voxels_of(inputs.at(first().name).shape)) {
    model_.wrapping.padded = {};
  }

  std::optional<NearestVoxels> run() {
    must_keep_voxels_ = outcome_of(multiples_of(usual_extent)) == Outcome::keeps_voxels;
    std::optional<Shape> above = any_that_suit();
    if (!above) return std::nullopt;
    for (std::size_t axis = 0; axis < given_.size(); ++axis)
      (*above)[axis] = nearest(*above, axis, 1).value_or((*above)[axis]);
    std::optional<Shape> below = above;
    for (std::size_t axis = 0; below && axis < given_.size(); ++axis) {
      const std::optional<std::int64_t> extent = nearest(*below, axis, -1);
      if (extent) (*below)[axis] = *extent;
      if (!extent) below.reset();
    }
    const bool covers = std::ranges::equal(*above, given_, std::greater_equal());
    return covers ? std::optional(NearestVoxels{*above, below}) : std::nullopt;
  }

 private:
  enum class Outcome { refused, changes_voxels, keeps_voxels };

  static constexpr std::int64_t usual_extent = 64;
  /// Without padding, a network takes extents such as 16 k + 12, and only from some size on.
  static constexpr std::int64_t longest_period = 32;
  static constexpr std::int64_t roomy_extent = 128;

  [[nodiscard]] const Port& first() const { return model_.inputs.front(); }
  [[nodiscard]] bool is_open(std::size_t axis) const {
    const auto& extents = first().extents;
    return !extents || axis + 2 >= extents->size() || !(*extents)[axis + 2].fixed;
  }

  Outcome outcome_of(const Shape& voxels) {
    const auto [known, is_new] = tried_.emplace(to_string(voxels), Outcome::refused);
    if (!is_new) return known->second;
    std::map<std::string, TensorSpec> specs = inputs_;
    try {
      for (auto& [name, spec] : specs) {
        if (voxels_of(spec.shape) == given_)
          spec = row_major(spec.type, with_voxels(spec.shape, voxels));
      }
      const bool keeps =
          std::ranges::any_of(graph_of(model_, specs).outputs(), [&](const Graph::Port& port) {
            const Shape& shape = port.spec.shape;
            return shape.size() >= voxels.size() &&
                   std::equal(voxels.begin(), voxels.end(), shape.end() - voxels.size());
          });
      known->second = keeps ? Outcome::keeps_voxels : Outcome::changes_voxels;
    } catch (const Error&) {
      return Outcome::refused;
    }
    return known->second;
  }

  /// A U-Net may take an odd extent, and give the next even one.
  bool takes(const Shape& voxels) {
    return outcome_of(voxels) >=
           (must_keep_voxels_ ? Outcome::keeps_voxels : Outcome::changes_voxels);
  }

  template <class ExtentFor>
  [[nodiscard]] Shape with_open(const ExtentFor& extent_for) const {
    Shape voxels = given_;
    for (std::size_t axis = 0; axis < voxels.size(); ++axis)
      voxels[axis] = is_open(axis) ? extent_for(voxels[axis]) : voxels[axis];
    return voxels;
  }

  [[nodiscard]] Shape multiples_of(std::int64_t multiple) const {
    return with_open([&](std::int64_t extent) { return rounded_up(extent, multiple); });
  }

  std::optional<Shape> any_that_suit() {
    for (const std::int64_t multiple : usual_multiples) {
      if (takes(multiples_of(multiple))) return multiples_of(multiple);
    }
    takes_multiples_ = false;
    for (std::int64_t rest = 1; rest < longest_period; ++rest) {
      const Shape voxels = with_open([&](std::int64_t extent) {
        return rounded_up(std::max(extent, roomy_extent), longest_period) + rest;
      });
      if (takes(voxels)) return voxels;
    }
    return std::nullopt;
  }

  /// From the given extent on, in this direction.
  std::optional<std::int64_t> nearest(Shape voxels, std::size_t axis, int direction) {
    const std::int64_t given = given_[axis];
    std::set<std::int64_t> distances;
    for (const std::int64_t multiple : usual_multiples)
      distances.insert(direction > 0 ? rounded_up(given, multiple) - given : given % multiple);
    for (std::int64_t distance = 0; !takes_multiples_ && distance < roomy_extent + longest_period;
         ++distance)
      distances.insert(distance);
    for (const std::int64_t distance : distances) {
      voxels[axis] = given + direction * distance;
      if (voxels[axis] > 0 && takes(voxels)) return voxels[axis];
    }
    return std::nullopt;
  }

  Model model_;
  const std::map<std::string, TensorSpec>& inputs_;
  Shape given_;
  bool takes_multiples_ = true;
  bool must_keep_voxels_ = false;
  std::map<std::string, Outcome> tried_;
};

}  // namespace

bool has_channels_last(const Model& model) {
  if (model.inputs.empty()) return false;
  const Port& port = model.inputs.front();
  if (!port.extents || port.extents->size() != 5) return false;
  const std::optional<std::int64_t> second = (*port.extents)[1].fixed;
  const std::optional<std::int64_t> last = (*port.extents)[4].fixed;
  if (!last || (second && *second <= *last)) return false;
  // ONNX's convolutions have their channels first, so such a model begins by moving them.
  const auto layer = std::ranges::find(model.body.nodes, "Conv", &Node::op);
  return std::any_of(model.body.nodes.begin(), layer, [](const Node& node) {
    return node.op == "Transpose" || node.op == "Reshape";
  });
}

void put_channels_first(Model& model) {
  model.wrapping.channels_last = true;
  for (Port& port : model.inputs) {
    if (port.extents && port.extents->size() == 5)
      std::rotate(port.extents->begin() + 1, port.extents->end() - 1, port.extents->end());
  }
}

Shape voxels_of(const Shape& shape) {
  Shape voxels;
  for (std::size_t axis = 2; axis < shape.size(); ++axis) voxels.push_back(shape[axis]);
  return voxels;
}

Shape with_voxels(const Shape& shape, const Shape& voxels) {
  Shape result{shape[0], shape[1]};
  for (const std::int64_t extent : voxels) result.push_back(extent);
  return result;
}

Graph::Value wrapped_input(Graph& graph, Graph::Value input, const Wrapping& wrapping,
                           const Shape& voxels) {
  const std::size_t rank = input.shape().size();
  if (!wrapping.padded.empty() && wrapping.padded != voxels && voxels_of(input.shape()) == voxels) {
    Pad pad{filled_shape(rank, 0), filled_shape(rank, 0)};
    for (std::size_t axis = 0; axis < voxels.size(); ++axis) {
      pad.before[axis + 2] = (wrapping.padded[axis] - voxels[axis]) / 2;
      pad.after[axis + 2] = wrapping.padded[axis] - voxels[axis] - pad.before[axis + 2];
    }
    input = graph.pad(input, pad);
  }
  return wrapping.channels_last && rank == 5 ? graph.transpose(input, {0, 2, 3, 4, 1}) : input;
}

Graph::Value wrapped_output(Graph& graph, Graph::Value output, bool holds_scores,
                            const Wrapping& wrapping, const Shape& voxels) {
  const std::size_t rank = output.shape().size();
  if (wrapping.channels_last && rank == 5) output = graph.transpose(output, {0, 4, 1, 2, 3});
  for (std::size_t axis = 0; axis < wrapping.padded.size() && rank > voxels.size(); ++axis) {
    const std::size_t own = rank - voxels.size() + axis;
    const std::int64_t extent = output.shape()[own];
    const std::int64_t padded = wrapping.padded[axis];
    std::int64_t start = (padded - voxels[axis]) / 2;
    std::int64_t count = extent - (padded - voxels[axis]);  // as after layers without padding
    if (extent > 0 && (extent % padded == 0 || padded % extent == 0)) {
      start = start * extent / padded;
      count = std::min(rounded_up(voxels[axis] * extent, padded) / padded, extent - start);
    }
    if (count < 1) refuse("nothing of it is left without the padding");
    output = graph.slice(output, static_cast<int>(own), start, count);
  }
  if (!wrapping.labels || !holds_scores) return output;
  if (rank < 2 || output.shape()[1] < 2)
    refuse("labels need two channels or more, and it has shape " + to_string(output.shape()));
  return graph.argmax(output, 1);
}

std::optional<NearestVoxels> nearest_voxels(const Model& model,
                                            const std::map<std::string, TensorSpec>& inputs) {
  const auto first = model.inputs.empty() ? inputs.end() : inputs.find(model.inputs.front().name);
  if (first == inputs.end() || first->second.shape.size() < 3 || first->second.shape.size() > 5)
    return std::nullopt;
  return VoxelSearch(model, inputs).run();
}

}  // namespace voxfuse::io::detail::onnx
