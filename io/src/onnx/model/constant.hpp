// A tensor whose values are known on loading: a weight, a shape, or arithmetic on those.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <voxfuse/tensor.hpp>

#include "onnx/model/kind.hpp"
#include "onnx/model/shapes.hpp"

namespace voxfuse::io::detail::onnx {

/// Throws if so many elements do not fit in the memory that is left.
void check_room_for_constant(const Shape& shape, std::size_t element_bytes);

/// Row-major. Copies share the values, which are set only before the first copy is made.
class Constant {
 public:
  /// Of zeros.
  Constant(Kind kind, const Shape& shape);
  [[nodiscard]] static Constant number(double value);
  [[nodiscard]] static Constant list(const Integers& values, Kind kind = Kind::int64);
  /// A copy of one on the host.
  [[nodiscard]] static Constant of(const Tensor& tensor);

  [[nodiscard]] Kind kind() const noexcept { return kind_; }
  [[nodiscard]] const Shape& shape() const noexcept { return shape_; }
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }

  [[nodiscard]] double real(std::int64_t position) const;
  /// Rounds towards zero, and saturates.
  [[nodiscard]] std::int64_t whole(std::int64_t position) const;
  [[nodiscard]] Integers wholes() const;
  /// The value of all its elements, if they have the same.
  [[nodiscard]] std::optional<double> uniform() const;
  /// Whether its one element is `value`, as nearly as the file's type can hold that.
  [[nodiscard]] bool stands_for(double value) const;
  /// Null unless all values are stored, as T.
  template <class T>
  [[nodiscard]] const T* data() const {
    const auto* values = std::get_if<std::vector<T>>(values_.get());
    return values == nullptr || is_filled_ ? nullptr : values->data();
  }

  /// Integers wrap around, as in other runtimes.
  void set_real(std::int64_t position, double value);
  void set_whole(std::int64_t position, std::int64_t value);
  void set_from(std::int64_t position, const Constant& source, std::int64_t source_position);
  /// Notes that the file had the values in a float type of so few significant bits.
  void set_digits(int digits) noexcept { digits_ = digits; }

  /// Of an initializer that one node alone reads, and takes as it is. Otherwise empty.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  void set_name(const std::string& name) { name_ = name; }

  /// `shape` has as many elements.
  [[nodiscard]] Constant reshaped(const Shape& shape) const;
  /// Whether one stored value stands for all, as in `zeros_like(x)`.
  [[nodiscard]] bool is_filled() const noexcept { return is_filled_ || size_ == 1; }
  /// Of one that `is_filled`: its value in any shape, which takes no memory.
  [[nodiscard]] Constant filling(const Shape& shape) const;

 private:
  using Values = std::variant<Integers, std::vector<float>, std::vector<double>>;

  Kind kind_;
  Shape shape_;
  std::int64_t size_;
  bool is_filled_ = false;
  int digits_ = std::numeric_limits<float>::digits;
  std::string name_;
  std::shared_ptr<Values> values_ = std::make_shared<Values>();
};

}  // namespace voxfuse::io::detail::onnx
