// A problem as plain data, with the fields and the step vocabulary of a case file.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/reference/array.hpp"

namespace voxfuse::test {

enum class Operator { conv3d, conv_transpose3d, none };
enum class Precision { float32, float64, float16, bfloat16 };

/// Values for d, h and w. One number stands for all three.
struct PerAxis : std::array<std::int64_t, 3> {
  PerAxis(std::int64_t all) : PerAxis(all, all, all) {}
  PerAxis(std::int64_t d, std::int64_t h, std::int64_t w) : array{d, h, w} {}
};

struct Step {
  std::string op{};
  std::variant<double, std::string> by = 0.0;  ///< a number, an operand, a saved name or "conv"
  std::string over{};                          ///< one letter for each axis, as "dhw"
  bool keepdim = false;
  double negative_slope = 0.01;
  double alpha = 1;  ///< of `elu`
  std::optional<double> min{};
  std::optional<double> max{};
  PerAxis kernel_size = 1;
  std::optional<PerAxis> stride{};
  PerAxis padding = 0;
  std::optional<PerAxis> padding_end{};
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::int64_t num_groups = 1;
  std::string running_mean{};  ///< without it, `batch_norm` uses the statistics of the batch
  std::string running_var{};
  std::string weight{};
  std::string bias{};
  double eps = 1e-5;
  std::string save{};
};

using Steps = std::vector<Step>;

[[nodiscard]] bool is_arithmetic(const Step& step);
[[nodiscard]] bool is_pool(const Step& step);
[[nodiscard]] bool is_reduction(const Step& step);
[[nodiscard]] bool is_norm(const Step& step);

struct Problem {
  Operator op = Operator::conv3d;
  Extents input{};  ///< (n, c, d, h, w) or (c, d, h, w)
  std::int64_t out_channels = 1;
  PerAxis kernel = 3;
  PerAxis stride = 1;
  PerAxis padding = 0;
  std::optional<PerAxis> padding_end{};
  PerAxis output_padding = 0;
  PerAxis dilation = 1;
  std::int64_t groups = 1;
  std::string padding_mode = "zeros";
  bool bias = true;
  Precision precision = Precision::float32;
  Steps head{};
  Steps tail{};
  std::map<std::string, Extents> operands{};
  std::set<std::string> inputs{};  ///< the operands that are passed to each `execute`
};

[[nodiscard]] std::string to_text(Precision precision);
/// The nearest number of that type; of two, the even one.
[[nodiscard]] double rounded(double value, Precision precision);

[[nodiscard]] std::int64_t in_channels(const Problem& problem);
/// The products in one output of a stride-1 convolution.
[[nodiscard]] std::int64_t terms_per_output(const Problem& problem);
/// One line of a case list.
[[nodiscard]] std::string to_json(const Problem& problem);

/// "input", "weight", "bias" and the operands.
using Tensors = std::map<std::string, Array>;

/// The same values on every platform. The input is uniform in [-1, 1), and the weight keeps the
/// output near that size. Divisors and variances are uniform in [0.5, 1.5).
[[nodiscard]] Tensors draw_tensors(const Problem& problem, std::uint64_t seed = 0);

}  // namespace voxfuse::test
