// Runs each model on each mirror image of one window.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>
#include <voxfuse/window_options.hpp>

#include "network/runner.hpp"
#include "sliding/part.hpp"

namespace voxfuse::detail {

class Predictor {
 public:
  /// Checks the models, and packs their weights.
  Predictor(const std::shared_ptr<const Device>& device, const std::vector<Graph>& models,
            const WindowOptions& options);

  /// Of one window, with five axes.
  [[nodiscard]] const std::vector<Graph::Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Graph::Port>& outputs() const { return outputs_; }
  [[nodiscard]] const Shape& window() const { return inputs_.front().spec.shape; }
  [[nodiscard]] const Runner& first_model() const { return *runners_.front(); }
  [[nodiscard]] int runs() const { return static_cast<int>(runners_.size() * flips_.size()); }
  [[nodiscard]] std::size_t constant_bytes() const;
  /// For one window's inputs, scores and inner tensors.
  [[nodiscard]] std::size_t working_bytes() const { return offsets_.back() + workspace_bytes_; }

  /// Lends `working_bytes()` to the calls that follow.
  void lend(std::byte* memory);
  /// Enqueues one of the `runs()`, with zeros outside the sources. Returns each output's scores,
  /// flipped back.
  [[nodiscard]] std::vector<VolumePart> predict(int run, std::span<const VolumePart> sources,
                                                const Ranges& window) const;

 private:
  [[nodiscard]] VolumePart buffer(std::size_t port, const Ranges& window) const;

  const Device& device_;
  std::vector<Graph::Port> inputs_;
  std::vector<Graph::Port> outputs_;
  std::vector<unsigned> flips_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::shared_ptr<std::byte> zero_;
  std::vector<std::size_t> offsets_{0};  ///< of the inputs, the outputs and the workspace
  std::size_t workspace_bytes_ = 0;
  std::byte* memory_ = nullptr;
};

}  // namespace voxfuse::detail
