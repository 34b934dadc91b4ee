#include "onnx/model/kind.hpp"

#include <array>
#include <cmath>

#include "onnx/model/shapes.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

struct KindFacts {
  const char* name;
  std::int64_t code;
  int bits;  ///< of a float, its significant ones
  bool is_signed;
};

/// In the order of Kind.
constexpr std::array<KindFacts, 11> kinds{{{"bool", 9, 1, false},
                                           {"int8", 3, 8, true},
                                           {"uint8", 2, 8, false},
                                           {"int16", 5, 16, true},
                                           {"uint16", 4, 16, false},
                                           {"int32", 6, 32, true},
                                           {"uint32", 12, 32, false},
                                           {"int64", 7, 64, true},
                                           {"uint64", 13, 64, false},
                                           {"float32", 1, 24, true},
                                           {"float64", 11, 53, true}}};

const KindFacts& facts_of(Kind kind) { return kinds[static_cast<std::size_t>(kind)]; }

}  // namespace

std::optional<Kind> kind_of(std::int64_t data_type) {
  constexpr std::int64_t float16 = 10;
  constexpr std::int64_t bfloat16 = 16;
  if (data_type == float16 || data_type == bfloat16) return Kind::float32;
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    if (kinds[index].code == data_type) return static_cast<Kind>(index);
  }
  return std::nullopt;
}

std::string name_of(Kind kind) { return facts_of(kind).name; }

Range range_of(Kind kind) {
  const double count = std::ldexp(1, facts_of(kind).bits);
  if (is_real(kind)) return {-count, count};
  return facts_of(kind).is_signed ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

std::int64_t wrapped(Kind kind, std::int64_t value) {
  if (kind == Kind::boolean) return value != 0 ? 1 : 0;
  if (kind == Kind::uint64 && value < 0) refuse("uint64 values from 2^63 on are not supported");
  const int spare = 64 - facts_of(kind).bits;
  const std::uint64_t top = static_cast<std::uint64_t>(value) << spare;
  return facts_of(kind).is_signed ? static_cast<std::int64_t>(top) >> spare
                                  : static_cast<std::int64_t>(top >> spare);
}

}  // namespace voxfuse::io::detail::onnx
