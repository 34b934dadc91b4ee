#include "hdf5/packing.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <sstream>
#include <utility>

#include "hdf5/attributes.hpp"

namespace voxfuse::io::detail {
namespace {

constexpr int double_digits = std::numeric_limits<double>::digits;

double as_unsigned(double stored, double shift) { return stored < 0 ? stored + shift : stored; }

/// That of a dataset or an attribute. Text counts as double.
struct NumberType {
  H5T_class_t kind = H5T_STRING;
  bool is_signed = true;
  int bits = 64;
  int digits = double_digits;  ///< significant bits, once it is read as double
};

NumberType number_type_of(hid_t type) {
  NumberType result{H5Tget_class(type)};
  if (result.kind == H5T_STRING) return result;
  result.bits = static_cast<int>(H5Tget_precision(type));
  if (result.kind == H5T_INTEGER) result.is_signed = H5Tget_sign(type) != H5T_SGN_NONE;
  if (result.kind == H5T_FLOAT) {
    std::size_t mantissa_bits = 0;
    H5Tget_fields(type, nullptr, nullptr, nullptr, nullptr, &mantissa_bits);
    result.digits = std::min(static_cast<int>(mantissa_bits) + 1, double_digits);
  }
  return result;
}

/// As in "-999", "1.e+20f" or "0, 100". Nothing if a word is no number, such as "N/A".
std::vector<double> numbers_in(const Names& texts) {
  std::vector<double> numbers;
  for (std::string text : texts) {
    std::ranges::replace(text, ',', ' ');
    std::istringstream words(text);
    for (std::string word; words >> word;) {
      const char* const first = word.data() + (word.starts_with('+') ? 1 : 0);
      const auto [rest, error] =
          std::from_chars(first, word.data() + word.size(), numbers.emplace_back());
      if (error != std::errc() || !contains({"", "f", "F"}, rest)) return {};
    }
  }
  return numbers;
}

/// The numbers that one of so many significant bits may have been rounded from.
Interval rounded_from(double value, int digits) {
  const bool is_exact = value == std::floor(value) && std::abs(value) < std::exp2(digits);
  if (is_exact || !std::isfinite(value)) return {value, value};
  const double half_step = digits < double_digits ? std::ldexp(1.0, std::ilogb(value) - digits) : 0;
  return {value - half_step, value + half_step};
}

double rounded_to(double value, int digits) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::ldexp(std::nearbyint(std::ldexp(fraction, digits)), exponent - digits);
}

/// What netCDF stores for a masked or unwritten value of a variable with no _FillValue. Its
/// conventions leave every value of a one-byte type valid.
std::vector<double> default_fill_values(const std::string& type) {
  static const std::map<std::string, double> defaults{
      {"int16", -32767},  {"uint16", 65535},  {"int32", -2147483647}, {"uint32", 4294967295},
      {"int64", -0x1p63}, {"uint64", 0x1p64}, {"float32", 0x1.ep122}, {"float64", 0x1.ep122}};
  const auto found = defaults.find(type);
  return found == defaults.end() ? std::vector<double>{} : std::vector{found->second};
}

class PackingReader {
 public:
  PackingReader(hid_t dataset, const std::string& name)
      : dataset_(dataset),
        attributes_(dataset, name),
        type_(checked(H5Dget_type(dataset), name, unreadable)),
        stored_(number_type_of(type_.id())) {}

  Packing read() && {
    packing_.scale = one_number("scale_factor", 1);
    packing_.offset = one_number("add_offset", 0);
    const auto [low, high] = valid_bounds();
    if (holds_unsigned(low, high)) packing_.unsigned_shift = std::exp2(stored_.bits);
    set_valid_range(low, high);

    Numbers fill = numbers("_FillValue");
    if (fill.values.empty() && is_netcdf_variable()) {
      fill.values = default_fill_values(type_name(type_.id()));
    }
    for (const Numbers& marks : {fill, numbers("missing_value")}) {
      for (const double mark : marks.values) packing_.marks.push_back(as_stored(mark, marks.type));
    }
    return std::move(packing_);
  }

 private:
  struct Numbers {
    std::vector<double> values{};
    NumberType type{};
  };
  /// It is NaN if there is none.
  struct Bound {
    std::string key;
    double value;
    NumberType type;
  };

  [[nodiscard]] double one_number(const std::string& key, double otherwise) const {
    const std::vector<double> values = attributes_.numbers(key);
    if (values.empty()) return otherwise;
    if (values.size() > 1 || !std::isfinite(values.front())) {
      throw Error(attributes_.describe(key), "must be one finite number");
    }
    return values.front();
  }

  [[nodiscard]] Numbers numbers(const std::string& key) const {
    if (!attributes_.has(key)) return {};
    const AttributeValues values = attributes_.read(key);
    if (const auto* texts = std::get_if<Names>(&values)) return {numbers_in(*texts)};
    return {std::get<std::vector<double>>(values), number_type_of(attributes_.type(key).id())};
  }

  [[nodiscard]] bool is_netcdf_variable() const {
    return attributes_.has("_Netcdf4Coordinates") || attributes_.has("_Netcdf4Dimid") ||
           H5Aexists_by_name(dataset_, "/", "_NCProperties", H5P_DEFAULT) > 0;
  }

  [[nodiscard]] std::pair<Bound, Bound> valid_bounds() const {
    if (const Numbers range = numbers("valid_range"); !range.values.empty()) {
      if (range.values.size() != 2) {
        throw Error(attributes_.describe("valid_range"), "must be two numbers");
      }
      return {{"valid_range", range.values[0], range.type},
              {"valid_range", range.values[1], range.type}};
    }
    const auto bound = [&](const std::string& key) {
      const auto [values, type] = numbers(key);
      if (values.size() > 1) throw Error(attributes_.describe(key), "must be one number");
      return Bound{key, values.empty() ? std::nan("") : values[0], type};
    };
    return {bound("valid_min"), bound("valid_max")};
  }

  /// Before `_Unsigned`, a range such as 0 to 255 was the way to say so of bytes and shorts.
  [[nodiscard]] bool holds_unsigned(const Bound& low, const Bound& high) const {
    if (stored_.kind != H5T_INTEGER || !stored_.is_signed) return false;
    if (const std::string said = attributes_.text("_Unsigned"); !said.empty()) {
      return contains({"true", "True", "TRUE"}, said);
    }
    const double count = std::exp2(stored_.bits);
    return stored_.bits <= 16 && high.type.kind == H5T_INTEGER && low.value >= 0 &&
           high.value >= count / 2 && high.value < count;
  }

  /// The stored numbers that an attribute's stands for. The coarser of the two types decides, as
  /// 1e20 is one number in float32 and another in float64.
  [[nodiscard]] Interval as_stored(double value, const NumberType& type) const {
    // Formats without unsigned types write 255 as the byte -1.
    const bool wraps = !stored_.is_signed && type.kind == H5T_INTEGER && type.bits == stored_.bits;
    value = as_unsigned(value, wraps ? std::exp2(stored_.bits) : packing_.unsigned_shift);
    if (type.digits < stored_.digits) return rounded_from(value, type.digits);
    value = rounded_to(value, stored_.digits);
    return {value, value};
  }

  /// A range belongs in the packed type. One in floats beside packed integers is of the unpacked
  /// values, as in NCEP's reanalyses.
  [[nodiscard]] bool is_unpacked(const Bound& bound) const {
    return stored_.kind == H5T_INTEGER && bound.type.kind == H5T_FLOAT &&
           (packing_.scale != 1 || packing_.offset != 0);
  }

  void set_valid_range(const Bound& low, const Bound& high) {
    Interval& valid = packing_.valid;
    for (const auto& [bound, is_low] : {std::pair(low, true), std::pair(high, false)}) {
      if (std::isnan(bound.value)) continue;
      Interval stored = as_stored(bound.value, bound.type);
      if (is_unpacked(bound)) {
        stored.low = stored.high = std::round((bound.value - packing_.offset) / packing_.scale);
      }
      if (is_low != (is_unpacked(bound) && packing_.scale < 0)) {
        valid.low = stored.low;
      } else {
        valid.high = stored.high;
      }
    }
    if (valid.low <= valid.high) return;
    std::ostringstream problem;
    problem << "leaves no valid value, as the range is from " << low.value << " to " << high.value;
    throw Error(attributes_.describe(high.key), problem.str());
  }

  hid_t dataset_;
  Attributes attributes_;
  Handle type_;
  NumberType stored_;
  Packing packing_;
};

}  // namespace

bool Packing::is_missing(double stored) const {
  const double value = as_unsigned(stored, unsigned_shift);
  return value < valid.low || value > valid.high ||
         std::ranges::any_of(marks, [&](const Interval& mark) {
           return std::isnan(mark.low) ? std::isnan(value)
                                       : value >= mark.low && value <= mark.high;
         });
}

double Packing::decode(double stored) const {
  if (is_missing(stored)) return std::numeric_limits<double>::quiet_NaN();
  if (unsigned_shift != 0) stored = as_unsigned(stored, unsigned_shift);
  return offset == 0 ? stored * scale : stored * scale + offset;  // adding 0 would lose -0
}

Packing read_packing(hid_t dataset, const std::string& name) {
  const QuietHdf5 quiet;
  return PackingReader(dataset, name).read();
}

}  // namespace voxfuse::io::detail
