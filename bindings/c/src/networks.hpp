// What a `voxfuse_network` is: a network on one rank, or on all of a communicator.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <voxfuse/graph.hpp>

#include "arrays.hpp"
#include "common/place.hpp"

/// Its members are called within `place.run`.
struct voxfuse_network {
  explicit voxfuse_network(voxfuse::bindings::Place where) : place(std::move(where)) {}
  voxfuse_network(const voxfuse_network&) = delete;
  voxfuse_network& operator=(const voxfuse_network&) = delete;
  virtual ~voxfuse_network() = default;

  /// The work does not communicate. If it throws on one rank, it throws on all.
  virtual void together(const std::function<void()>& work) { work(); }
  virtual void run(const voxfuse::bindings::Arguments& inputs,
                   const voxfuse::bindings::Arguments& outputs) = 0;
  virtual void set_weights(const voxfuse::bindings::Arguments& weights) = 0;
  [[nodiscard]] virtual voxfuse::Shape output_shape(const std::string& name) const = 0;
  [[nodiscard]] virtual std::string describe() const = 0;

  voxfuse::bindings::Place place;
  voxfuse::io::detail::Names input_names;
  voxfuse::io::detail::Names output_names;
  std::string description;
};

namespace voxfuse::bindings {

using GraphFor = std::function<Graph(const std::map<std::string, TensorSpec>& inputs)>;

struct Request {
  GraphFor graph_for{};
  Arguments inputs{};
};

/// What `request` throws on one rank is thrown on all.
[[nodiscard]] std::unique_ptr<voxfuse_network> make_network(const std::function<Request()>& request,
                                                            const voxfuse_options& options);

/// For `voxfuse_plan_create`. It shares the tensors.
[[nodiscard]] GraphFor graph_of_layer(const std::string& json, const Arguments& tensors);

}  // namespace voxfuse::bindings
