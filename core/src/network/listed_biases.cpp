#include <algorithm>
#include <cstring>
#include <string>
#include <unordered_map>
#include <utility>

#include "network/rewrites.hpp"
#include "tensor/layout.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

struct ListedBias {
  Tensor matrices;
  Tensor choices;
};

/// Nothing unless it at least halves the bias, which has this shape.
std::optional<ListedBias> listed(const Device& device, const Tensor& bias, Shape shape) {
  constexpr std::int64_t most_exact = 1 << 24;  // as the choices are floats
  if (shape.size() < 3 || shape.elements() == 0 || !is_row_major(bias.spec())) return std::nullopt;
  const std::int64_t rows = std::exchange(shape[shape.size() - 2], 1);
  const std::int64_t columns = std::exchange(shape[shape.size() - 1], 1);
  const std::int64_t most = std::min(shape.elements() / 2, most_exact);
  std::string matrix(dense_bytes({rows, columns}, bias.type()), 0);
  std::unordered_map<std::string, std::int64_t> numbers;
  std::vector<double> choices;
  for (Borrowed next = borrow(bias); std::ssize(choices) < shape.elements();) {
    device.download(std::as_writable_bytes(std::span(matrix)), next);
    next.data = static_cast<const std::byte*>(next.data) + matrix.size();
    const std::int64_t number = numbers.try_emplace(matrix, std::ssize(numbers)).first->second;
    if (number >= most) return std::nullopt;
    choices.push_back(static_cast<double>(number));
  }
  const auto list = std::make_shared<std::vector<std::byte>>(numbers.size() * matrix.size());
  for (const auto& [bytes, number] : numbers)
    std::memcpy(list->data() + number * bytes.size(), bytes.data(), bytes.size());
  const TensorSpec spec = row_major(bias.type(), {std::ssize(numbers), rows, columns});
  return ListedBias{Tensor(list->data(), spec, MemoryKind::host, list),
                    on_host(std::move(choices), shape)};
}

}  // namespace

Nodes with_biases_listed(const Nodes& nodes, const Device& device,
                         std::set<std::string>& merged_weights) {
  constexpr std::size_t first_bias = 3;
  const std::vector<std::vector<int>> readers = readers_in(nodes);
  Rewritten result(nodes);
  const auto add_constant = [&](const Tensor& values) {
    return add_node(result.nodes, values, {}, values.shape());
  };
  const auto copy_with_list = [&](int index, std::size_t nth) {
    const Node* bias = &nodes[nodes[index].sources[nth]];
    const Shape shape = bias->shape;
    while (is_reshape(*bias)) bias = &nodes[bias->sources[0]];
    const auto list =
        bias->is<Tensor>() ? listed(device, bias->get<Tensor>(), shape) : std::nullopt;
    if (!list) return false;
    merged_weights.insert(TensorAccess::name_of(bias->get<Tensor>()));
    const int matrices = add_constant(list->matrices);
    const int choices = add_constant(list->choices);
    result.copy(index);
    Node& node = result.nodes.back();
    node.sources[nth] = matrices;
    node.sources.push_back(choices);
    Attention work = node.get<Attention>();
    work.listed_bias = static_cast<int>(nth - first_bias);
    node.work = work;
    return true;
  };
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const bool may_list = nodes[index].is<Attention>() && !readers[index].empty();
    bool is_copied = false;
    for (std::size_t nth = first_bias; may_list && !is_copied && nth < nodes[index].sources.size();
         ++nth)
      is_copied = copy_with_list(index, nth);
    if (!is_copied) result.copy(index);
  }
  return std::move(result.nodes);
}

}  // namespace voxfuse::detail
