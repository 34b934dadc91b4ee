// Lets a network take tensors of any type and layout, and channels that lie apart: what is not as
// it was planned is copied through a buffer.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/node.hpp"
#include "network/ports.hpp"

namespace voxfuse::detail {

/// The type that a network of these inputs has if it converts, and else nothing.
std::optional<ElementType> converted_type(const std::vector<Graph::Port>& inputs,
                                          std::optional<ElementType> arithmetic, bool converts);

/// The graph with contiguous inputs of that type, whose axes keep their order in memory.
Graph with_input_type(const Graph& graph, ElementType type);

class Conversion {
 public:
  /// The ports have the layouts of the buffers. If it does not convert, it only restores the axes
  /// of one element that a tensor lacks.
  Conversion(const Device& device, std::vector<Graph::Port> inputs,
             std::vector<Graph::Port> outputs, bool converts);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  /// Checks what it converts, and gives the tensors for the network, which checks the rest.
  /// `buffers` lies in the `workspace` if that is lent.
  [[nodiscard]] Ports bind(const Ports& given, std::byte* buffers, const Borrowed& workspace) const;
  /// Both enqueue copies for the last `bind`.
  void copy_inputs() const { copy(input_copies_); }
  void copy_outputs() const { copy(output_copies_); }

 private:
  struct Copy {
    Borrowed source;
    Borrowed target;
  };

  template <class Named>
  Borrowed bound(const Named& given, std::byte* buffers, const Borrowed& workspace) const;
  void check_outputs_apart() const;
  void copy(const std::vector<Copy>& copies) const;

  const Device& device_;
  std::vector<Graph::Port> input_ports_;
  std::vector<Graph::Port> output_ports_;
  bool converts_;
  std::vector<std::size_t> offsets_;  ///< of the inputs' buffers, and then the outputs'
  std::size_t bytes_ = 0;
  // Of the call in progress.
  mutable std::vector<NamedInput> inputs_;
  mutable std::vector<NamedOutput> outputs_;
  mutable std::vector<Copy> input_copies_;
  mutable std::vector<Copy> output_copies_;
};

}  // namespace voxfuse::detail
