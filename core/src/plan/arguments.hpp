// Checks what a plan and its `execute` are given. Nothing here allocates unless it throws.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <voxfuse/detail/plan_base.hpp>

#include "engines/device.hpp"
#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// The addresses of the tables of `Links`.
struct LinkedTables {
  const std::byte* prologue = nullptr;
  std::byte* statistics = nullptr;
  const std::byte* after_norm = nullptr;  ///< see `WindowArguments`
};

struct Arguments {
  const Borrowed& input;
  const Borrowed& output;
  std::span<const NamedInput> operands;
  LinkedTables tables{};

  /// Null if there is none of that name.
  [[nodiscard]] const Borrowed* operand(std::string_view name) const;
};

void check_output(const Schedule& schedule, const TensorSpec& output);

/// `workspace` is the memory that the caller lent, if any.
void check_arguments(const Device& device, const Schedule& schedule,
                     const std::optional<TensorSpec>& planned_output, const Borrowed& workspace,
                     const Arguments& arguments);

}  // namespace voxfuse::detail
