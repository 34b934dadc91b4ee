// What `execute` takes by name, and what `profile` gives.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <voxfuse/channels.hpp>
#include <voxfuse/tensor.hpp>

namespace voxfuse {

/// The value of an `Input` operand for one `execute`: `{"skip", view}`. It borrows both.
class NamedInput {
 public:
  template <detail::AnyView View>
  NamedInput(std::string_view name, const View& view)
      : name_(name), value_(detail::ViewTraits<View>::borrow(view)) {}
  NamedInput(std::string_view name, const Tensor& tensor) : name_(name), value_(borrow(tensor)) {}
  NamedInput(std::string_view name, const Channels& channels)
      : name_(name), value_{like(channels)}, parts_(channels.parts()) {}
  NamedInput(std::string_view name, const detail::Borrowed& value) : name_(name), value_(value) {}

  [[nodiscard]] std::string_view name() const noexcept { return name_; }

  friend const detail::Borrowed& borrow(const NamedInput& input) noexcept { return input.value_; }
  friend std::span<const Tensor> parts_of(const NamedInput& input) noexcept { return input.parts_; }

 private:
  std::string_view name_;
  detail::Borrowed value_;
  std::span<const Tensor> parts_{};
};

/// Where one `execute` writes an output: `{"labels", view}`. It borrows both.
/// An output that `holds_indices` also takes a View of 32-bit or 64-bit integers.
class NamedOutput {
 public:
  template <detail::AnyView View>
  NamedOutput(std::string_view name, const View& view)
      : name_(name), holds_integers_(std::is_integral_v<typename View::value_type>) {
    using Traits = detail::ViewTraits<View>;
    static_assert(Traits::writable, "voxfuse: an output cannot be a View of const.");
    if constexpr (std::is_integral_v<typename View::value_type>) {
      constexpr std::size_t bytes = sizeof(typename View::value_type);
      static_assert(bytes == 4 || bytes == 8, "voxfuse: indices take 32-bit or 64-bit integers.");
      // The type only says how wide they are.
      value_ = Traits::borrow(view, bytes == 4 ? ElementType::float32 : ElementType::float64);
    } else {
      value_ = Traits::borrow(view);
    }
  }
  /// With `holds_integers`, the memory is for integers as wide as the tensor's elements.
  NamedOutput(std::string_view name, const Tensor& tensor, bool holds_integers = false)
      : NamedOutput(name, borrow(tensor), holds_integers) {}
  NamedOutput(std::string_view name, const Channels& channels)
      : name_(name), value_{like(channels)}, parts_(channels.parts()) {}
  NamedOutput(std::string_view name, const detail::Borrowed& value, bool holds_integers)
      : name_(name), holds_integers_(holds_integers), value_(value) {}

  [[nodiscard]] std::string_view name() const noexcept { return name_; }

  friend const detail::Borrowed& borrow(const NamedOutput& output) noexcept {
    return output.value_;
  }
  friend std::span<const Tensor> parts_of(const NamedOutput& output) noexcept {
    return output.parts_;
  }
  friend bool holds_integers(const NamedOutput& output) noexcept { return output.holds_integers_; }

 private:
  std::string_view name_;
  bool holds_integers_ = false;
  detail::Borrowed value_;
  std::span<const Tensor> parts_{};
};

/// A container or a span of them, or a list in braces: `execute({{"image", x}}, {{"labels", y}})`.
template <class Named>
struct NamedList : std::span<const Named> {
  using std::span<const Named>::span;
  NamedList(std::span<const Named> all) : std::span<const Named>(all) {}
  NamedList(std::initializer_list<Named> all) : std::span<const Named>(all.begin(), all.size()) {}
};

struct PassTime {
  std::string node;  ///< the first of those that were fused
  std::string pass;  ///< as `describe()` words it
  double seconds = 0;
};

}  // namespace voxfuse
