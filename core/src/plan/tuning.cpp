#include "plan/tuning.hpp"

#include <algorithm>
#include <utility>
#include <voxfuse/detail/element_types.hpp>
#include <voxfuse/detail/stopwatch.hpp>

#include "plan/executor.hpp"
#include "tensor/layout.hpp"

namespace voxfuse::detail {
namespace {

/// Ordinary values of both signs, as engines are slower on NaN and GPUs are faster on zeros.
template <class Element>
std::vector<std::byte> ordinary_values(std::size_t count) {
  std::vector<Element> values;
  values.reserve(count);
  constexpr std::uint32_t golden = 0x9e37'79b9U;
  for (std::uint32_t index = 0; index < count; ++index) {
    values.emplace_back(static_cast<float>(index * golden >> 16U | 1U) * 0x1p-15F - 1);
  }
  std::vector<std::byte> bytes;
  append_table(bytes, values);
  return bytes;
}

}  // namespace

Trials::Trials(std::shared_ptr<const Device> device, const Recipe& recipe, const Schedule& like)
    : device_(std::move(device)),
      recipe_(recipe),
      input_(filled_scratch(like.input)),
      output_(scratch(like.likely_output)) {
  for (const Buffer& buffer : like.buffers) {
    if (buffer.home == Buffer::Home::operand && !operands_.contains(buffer.name)) {
      operands_[buffer.name] = filled_scratch(buffer.spec);
    }
  }
  if (const std::optional<Links>& links = recipe.links) {
    const auto table = [&](const std::optional<Links::Table>& linked) -> std::byte* {
      if (!linked) return nullptr;
      const std::int64_t entries = like.input.shape[0] * linked->pitch + affine_padding;
      filled_scratch(row_major(like.arithmetic(), {entries, 4}));
      return memory_.back().get();
    };
    tables_ = {table(links->prologue), table(links->statistics)};
  }
}

Borrowed Trials::scratch(const TensorSpec& spec) {
  memory_.push_back(allocate(*device_, "tuning", span_bytes(spec)));
  return {
      .spec = spec, .data = memory_.back().get(), .memory = MemoryKind::shared, .writable = true};
}

Borrowed Trials::filled_scratch(const TensorSpec& spec) {
  constexpr std::int64_t most_elements = 1 << 20;  // of the pattern that repeats
  const Borrowed tensor = scratch(spec);
  const std::size_t bytes = span_bytes(spec);
  const auto count = static_cast<std::size_t>(std::min(span_of(spec), most_elements));
  const std::vector<std::byte> pattern = with_element_type(
      spec.type, [&](auto element) { return ordinary_values<decltype(element)>(count); });
  for (std::size_t done = 0; done < bytes; done += pattern.size()) {
    device_->upload(memory_.back().get() + done,
                    std::span(pattern).first(std::min(pattern.size(), bytes - done)));
  }
  return tensor;
}

double Trials::seconds(const Schedule& schedule) const {
  // It has a workspace of its own, as one that the caller lends may be in use.
  const Executor executor(device_, schedule, recipe_, PlanOptions{});
  std::vector<NamedInput> operands;
  operands.reserve(operands_.size());
  for (const auto& [name, tensor] : operands_) operands.emplace_back(name, tensor);
  const auto time = [&](int runs) {
    const Stopwatch watch;
    for (int run = 0; run < runs; ++run) executor.enqueue({input_, output_, operands, tables_});
    device_->wait();
    return watch.seconds() / runs;
  };
  constexpr int rounds = 3;
  constexpr double round_seconds = 1e-3;  // outweighs the wait at its end
  constexpr double most_runs = 32;
  double least = time(1);  // which also loads the kernels
  for (int round = 0; round < rounds; ++round) {
    least = std::min(least, time(static_cast<int>(std::min(1 + round_seconds / least, most_runs))));
  }
  return least;
}

}  // namespace voxfuse::detail
