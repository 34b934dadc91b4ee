// Checks what a plan and its `execute` are given. Nothing here allocates unless it throws.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <voxfuse/detail/plan_base.hpp>

#include "engines/device.hpp"
#include "plan/schedule.hpp"

namespace voxfuse::detail {

/// Null if there is none of that name. Callers mostly keep the ports' order, which may have
/// hundreds.
template <class Named>
const Named* find_named(std::span<const Named> given, std::string_view name,
                        std::size_t likely = 0) {
  if (likely < given.size() && given[likely].name() == name) return &given[likely];
  const auto found = std::ranges::find(given, name, &Named::name);
  return found == given.end() ? nullptr : &*found;
}

/// A tensor as messages name it, with the checks that plans and networks share.
struct Subject {
  const char* argument;
  std::string_view name{};
  const char* owner = "plan";

  [[noreturn]] void refuse(const std::string& reason) const;
  void check_kind(const TensorSpec& given, ElementType type, const Shape& shape) const;
  void check_matches(const TensorSpec& given, const TensorSpec& planned) const;
  void check_memory(const Device& device, const Borrowed& tensor, const Borrowed& workspace) const;
  void check_apart_from_itself(const TensorSpec& spec) const;
};

/// The addresses of the tables of `Links`.
struct LinkedTables {
  const std::byte* prologue = nullptr;
  std::byte* statistics = nullptr;
  const std::byte* after_norm = nullptr;  ///< see `WindowArguments`
  const void* summary = nullptr;
};

struct Arguments {
  const Borrowed& input;
  const Borrowed& output;
  std::span<const NamedInput> operands;
  LinkedTables tables{};
  std::byte* workspace = nullptr;

  /// Null if there is none of that name.
  [[nodiscard]] const Borrowed* operand(std::string_view name) const {
    const NamedInput* given = find_named(operands, name);
    return given ? &borrow(*given) : nullptr;
  }
};

void check_output(const Schedule& schedule, const TensorSpec& output);

/// `workspace` is the memory that the caller lent, if any.
void check_arguments(const Device& device, const Schedule& schedule,
                     const std::optional<TensorSpec>& planned_output, const Borrowed& workspace,
                     const Arguments& arguments);

}  // namespace voxfuse::detail
