// Trained networks from ONNX files:
//
//   const io::OnnxModel model("unet.onnx");
//   const Network network(exec, model.graph({{"image", like(x)}}));
//   network.execute({{"image", x}}, {{"logits", y}});
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/graph.hpp>
#include <voxfuse/tensor.hpp>
#ifndef VOXFUSE_WITHOUT_KOKKOS
#include <voxfuse/view.hpp>
#endif

namespace voxfuse::io {

namespace detail::onnx {
struct Model;
}

/// The least and the greatest value that an input of an integer type will hold.
struct IntegerRange {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// A file's nodes and weights, in host memory. Copies share them.
class OnnxModel {
 public:
  /// Reads the file and its external weights. Throws voxfuse::Error if one is damaged, or with
  /// every node and attribute that is not supported. Kokkos need not be running.
  explicit OnnxModel(const std::filesystem::path& file);
  /// The same from a file's bytes, which must hold all its weights.
  explicit OnnxModel(std::span<const std::byte> bytes);

  /// In the file's order.
  [[nodiscard]] std::vector<std::string> input_names() const;
  [[nodiscard]] std::vector<std::string> output_names() const;

  /// The network for inputs of these shapes, strides and element type. It outlives the model.
  /// An input may lack the axes n and c. The `weights` of the graph are the file's initializers.
  /// An input that is left out is row-major, and its shape must follow from the file and the
  /// others. Integers are given as floats. Arithmetic on them that could wrap around or be rounded
  /// is refused, so it may need `ranges`.
  [[nodiscard]] Graph graph(const std::map<std::string, TensorSpec>& inputs = {},
                            const std::map<std::string, IntegerRange>& ranges = {}) const;

 private:
  std::shared_ptr<const detail::onnx::Model> model_;
};

}  // namespace voxfuse::io
