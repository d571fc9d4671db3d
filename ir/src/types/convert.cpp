// Conversions between all dtypes, each with a single rounding. That is done in integers, and every
// float operation is exact, so the host's rounding and flushing modes change nothing.
#include "ir/src/types/convert.hpp"

#include "ir/src/types/dtype_table.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kiln::detail {
namespace {

constexpr std::uint64_t one = 1;

/// The fields of a float that is narrower than f64.
struct Format {
  int mantissa_bits;
  int bias;
  std::uint64_t sign;
  /// The least magnitude that is not finite. In e4m3 that is its one NaN.
  std::uint64_t beyond;
  bool has_infinity;
  bool saturates;

  explicit constexpr Format(StorageType dtype)
      : mantissa_bits(info(dtype).mantissa_bits),
        bias((1 << ((8 * info(dtype).bytes) - mantissa_bits - 2)) - 1),
        sign(one << ((8 * info(dtype).bytes) - 1)),
        beyond(sign - (dtype == e4m3 ? one : one << mantissa_bits)), has_infinity(dtype != e4m3),
        saturates(is_fp8(dtype)) {}
};

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52);
}

/// `bits` over 2^`dropped`, to nearest even. `dropped` is less than 64.
std::uint64_t round_off(std::uint64_t bits, int dropped) {
  const std::uint64_t kept = bits >> dropped;
  const std::uint64_t rest = bits - (kept << dropped);
  return kept + ((2 * rest) + (kept & 1) > one << dropped ? 1 : 0);
}

double decode_narrow(std::uint64_t bits, Format format) {
  const std::uint64_t magnitude = bits & (format.sign - 1);
  double value = magnitude == format.beyond && format.has_infinity
                     ? std::numeric_limits<double>::infinity()
                     : std::numeric_limits<double>::quiet_NaN();
  if (magnitude < format.beyond) {
    // A subnormal has the scale of exponent field 1, and no implicit bit.
    const auto field = std::max(magnitude >> format.mantissa_bits, one);
    const std::uint64_t steps = magnitude - ((field - 1) << format.mantissa_bits);
    value = static_cast<double>(steps) *
            power_of_two(static_cast<int>(field) - format.bias - format.mantissa_bits);
  }
  return (bits & format.sign) != 0 ? -value : value;
}

std::uint64_t encode_narrow(double value, Format format) {
  constexpr int double_mantissa_bits = 52;
  constexpr std::uint64_t implicit = one << double_mantissa_bits;
  const std::uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) {
    return sign | format.beyond | (one << (format.mantissa_bits - 1));
  }
  const auto magnitude = std::bit_cast<std::uint64_t>(std::abs(value));
  const int exponent = static_cast<int>(magnitude >> double_mantissa_bits) - 1023;
  const std::uint64_t most = format.saturates ? format.beyond - 1 : format.beyond;
  if (exponent > format.bias + 1) {
    return sign | most;
  }
  const int field = std::max(exponent + format.bias, 1);
  const int dropped = double_mantissa_bits - format.mantissa_bits + field - format.bias - exponent;
  const std::uint64_t steps = round_off(implicit | (magnitude % implicit), std::min(dropped, 62));
  // Rounding up carries into the exponent field.
  return sign |
         std::min((static_cast<std::uint64_t>(field - 1) << format.mantissa_bits) + steps, most);
}

std::uint64_t integer_to_float(std::uint64_t bits, StorageType from, StorageType to) {
  const bool negative = info(from).has_sign && static_cast<std::int64_t>(bits) < 0;
  const std::uint64_t magnitude = negative ? 0 - bits : bits;
  const int dropped =
      std::max(static_cast<int>(std::bit_width(magnitude)) - info(to).mantissa_bits - 1, 0);
  const auto steps = static_cast<std::int64_t>(round_off(magnitude, dropped));
  return encode_float(static_cast<double>(negative ? -steps : steps) * power_of_two(dropped), to);
}

std::uint64_t float_to_integer(double value, const DTypeInfo& to) {
  const int digits = (8 * to.bytes) - (to.has_sign ? 1 : 0);
  const std::uint64_t highest = ~std::uint64_t{0} >> (64 - digits);
  if (std::isnan(value)) {
    return 0;
  }
  if (value >= power_of_two(digits)) {
    return highest;
  }
  if (value >= 0) {
    return static_cast<std::uint64_t>(value);
  }
  const double lowest = to.has_sign ? -power_of_two(digits) : 0;
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, lowest)));
}

} // namespace

double decode_float(std::uint64_t bits, StorageType dtype) {
  switch (dtype) {
  case StorageType::F64: return std::bit_cast<double>(bits);
  case StorageType::F32: {
    constexpr Format format(f32);
    const std::uint64_t field = (bits & format.beyond) >> format.mantissa_bits;
    return field != 0 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                      : decode_narrow(bits, format); // The host may read a subnormal as 0.
  }
  default: return decode_narrow(bits, Format(dtype));
  }
}

std::uint64_t encode_float(double value, StorageType dtype) {
  return dtype == f64 ? std::bit_cast<std::uint64_t>(value) : encode_narrow(value, Format(dtype));
}

std::uint64_t convert(std::uint64_t bits, StorageType from, StorageType to) {
  if (from == to) {
    return bits;
  }
  const Kind to_kind = info(to).kind;
  if (info(from).kind == Kind::Float) {
    const double value = decode_float(bits, from);
    if (to_kind == Kind::Bool) {
      return std::bit_cast<std::uint64_t>(value) << 1 != 0 ? 1 : 0;
    }
    return to_kind == Kind::Float ? encode_float(value, to) : float_to_integer(value, info(to));
  }
  if (to_kind == Kind::Bool) {
    return bits != 0 ? 1 : 0;
  }
  return to_kind == Kind::Float ? integer_to_float(bits, from, to) : extend(bits, info(to));
}

} // namespace kiln::detail
