// The two-byte element types, on the host and in a kernel.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <vector>
#include <voxfuse/voxfuse.hpp>

#include "core/harness/samples.hpp"
#include "support/catch.hpp"

namespace voxfuse::test {
namespace {

static_assert(sizeof(Float16) == 2 && std::is_trivially_copyable_v<Float16>);
static_assert(sizeof(BFloat16) == 2 && std::is_trivially_copyable_v<BFloat16>);
static_assert(sizeof(Kokkos::Experimental::half_t) != 2 ||
              element_type_of<Kokkos::Experimental::half_t>() == ElementType::float16);

/// Every number of the type, the ties between them, and the floats next to those.
template <class Element>
std::vector<float> critical_values() {
  std::vector<float> values{1e38F, 3.4e38F, 65519.996F, 65520, 1e-45F};
  for (std::uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    Element own{};
    Element next{};
    own.bits = static_cast<std::uint16_t>(bits);
    next.bits = static_cast<std::uint16_t>(bits + 1);
    const float tie = static_cast<float>(own) / 2 + static_cast<float>(next) / 2;
    values.insert(values.end(), {static_cast<float>(own), tie, std::nextafter(tie, 0.0F),
                                 std::nextafter(tie, 2 * tie)});
  }
  return values;
}

template <class Element>
struct RoundTrip {
  Kokkos::View<float*> values;
  KOKKOS_FUNCTION void operator()(int i) const {
    values(i) = static_cast<float>(Element(values(i)));
  }
};

template <class Element>
void check_conversions(Precision precision) {
  const std::vector<float> values = critical_values<Element>();
  const Kokkos::View<float*> view("values", values.size());
  const auto host = Kokkos::create_mirror_view(view);
  std::copy(values.begin(), values.end(), host.data());
  Kokkos::deep_copy(view, host);
  Kokkos::parallel_for("round", values.size(), RoundTrip<Element>{view});
  Kokkos::deep_copy(host, view);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double expected = rounded(values[i], precision);
    for (const float got : {host(i), static_cast<float>(Element(values[i]))}) {
      const bool same = got == expected && std::signbit(got) == std::signbit(expected);
      if (std::isnan(expected) ? !std::isnan(got) : !same) ++wrong;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("Two-byte types round to nearest even, with subnormals, infinity and NaN", "[storage]") {
  check_conversions<Float16>(Precision::float16);
  check_conversions<BFloat16>(Precision::bfloat16);
  CHECK(Float16(-1.5F).bits == 0xbe00);
  CHECK(Float16(0x1p-24F).bits == 1);
  CHECK(BFloat16(-1.5F).bits == 0xbfc0);
}

}  // namespace
}  // namespace voxfuse::test
