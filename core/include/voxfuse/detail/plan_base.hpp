// The part of a plan that does not depend on the execution space, compiled into the library.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/convolution.hpp>
#include <voxfuse/detail/element_walk.hpp>
#include <voxfuse/detail/owned.hpp>
#include <voxfuse/named.hpp>
#include <voxfuse/options.hpp>
#include <voxfuse/tail.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse::detail {

class Device;
class Executor;

/// Instantiated in the library for every execution space that Kokkos was built with.
template <class ExecutionSpace>
std::shared_ptr<const Device> make_device(const ExecutionSpace& exec);

std::vector<std::string> engine_names(const Device& device);

class PlanBase {
 public:
  [[nodiscard]] const Shape& output_shape() const;
  /// Memory for what passes hand to each other. The plan's copy of the weights is not part of it.
  [[nodiscard]] std::size_t workspace_bytes() const;
  /// The plan's copy of the weights and the constant operands, in the form that kernels read.
  [[nodiscard]] std::size_t constant_bytes() const;
  /// The engine that runs the convolution; empty if there is no convolution.
  [[nodiscard]] std::string engine() const;
  /// Twice the multiplications of the direct convolution.
  [[nodiscard]] double flops() const;
  /// Passes, engines, tiles and workspace, and why they were chosen. For people, not parsers.
  [[nodiscard]] std::string describe() const;

  /// Replaces the weight and bias by others of the same shapes. Waits for the instance.
  void set_weights(const Tensor& weight, const Tensor& bias = {});
  /// Replaces the constant operands by those of `tail` (and `head`), which must be the planned
  /// steps in all but the values in their Views. Waits for the instance.
  void set_operands(const Tail& tail, const Tail& head = {});
  /// Lends the workspace for the calls that follow. It does not wait, so the one before must last
  /// until the work enqueued so far is done.
  void set_workspace(const Workspace& workspace);

 protected:
  PlanBase(std::shared_ptr<const Device> device, const Tail& head, const Convolution* convolution,
           const Tail& tail, const TensorSpec& input, const PlanOptions& options);

  void end_with(FunctorPass pass);
  void enqueue(const Borrowed& input, const Borrowed& output,
               std::span<const NamedInput> operands) const;

 private:
  Owned<Executor> executor_{"plan"};
};

}  // namespace voxfuse::detail
