// Floats are taken apart with ldexp and rounded with nearbyint, unlike anything in the library.
#include "tests/support/numbers.hpp"

#include <algorithm>
#include <cmath>

namespace kiln::test {
namespace {

bool is_float(StorageType dtype) { return kind_of(dtype) == Kind::Float; }

int width(StorageType dtype) { return static_cast<int>(8 * size_of(dtype)); }

int fraction_bits(StorageType dtype) {
  switch (dtype) {
  case StorageType::E4M3: return 3;
  case StorageType::E5M2: return 2;
  case StorageType::F16: return 10;
  case StorageType::BF16: return 7;
  case StorageType::F32: return 23;
  default: return 52;
  }
}

int bias(StorageType dtype) { return (1 << (width(dtype) - fraction_bits(dtype) - 2)) - 1; }

/// The first bits that are no finite number: an infinity, or the NaN of e4m3, which has none.
std::uint64_t beyond_finite(StorageType dtype) {
  return dtype == e4m3 ? 0x7f
                       : static_cast<std::uint64_t>((2 * bias(dtype)) + 1) << fraction_bits(dtype);
}

bool is_fp8(StorageType dtype) { return dtype == e4m3 || dtype == e5m2; }

Real two_to(int power) { return std::ldexp(Real{1}, power); }

std::uint64_t encode_magnitude(Real magnitude, StorageType dtype) {
  const int fraction = fraction_bits(dtype);
  if (std::isnan(magnitude)) {
    return beyond_finite(dtype) | (std::uint64_t{1} << (fraction - 1));
  }
  if (is_fp8(dtype) && (dtype == e4m3 || std::isfinite(magnitude))) {
    magnitude = std::min(magnitude, highest(dtype));
  } else if (magnitude >= two_to(bias(dtype) + 1)) {
    return beyond_finite(dtype);
  }
  // A significand that rounds up to the next power of two carries into the exponent.
  const int exponent = std::max(std::ilogb(magnitude), 1 - bias(dtype));
  return (static_cast<std::uint64_t>(exponent + bias(dtype) - 1) << fraction) +
         static_cast<std::uint64_t>(std::nearbyint(std::ldexp(magnitude, fraction - exponent)));
}

Real decode_magnitude(std::uint64_t bits, StorageType dtype) {
  if (bits >= beyond_finite(dtype)) {
    return bits == beyond_finite(dtype) && dtype != e4m3 ? infinity : not_a_number;
  }
  const int fraction = fraction_bits(dtype);
  const int field = std::max(static_cast<int>(bits >> fraction), 1);
  const std::uint64_t significand = bits - (static_cast<std::uint64_t>(field - 1) << fraction);
  return std::ldexp(static_cast<Real>(significand), field - bias(dtype) - fraction);
}

} // namespace

Real highest(StorageType dtype) {
  if (is_float(dtype)) {
    return decode(beyond_finite(dtype) - 1, dtype);
  }
  return dtype == boolean ? 1 : two_to(width(dtype) - (has_sign(dtype) ? 1 : 0)) - 1;
}

Real lowest(StorageType dtype) {
  return has_sign(dtype) ? -highest(dtype) - (is_float(dtype) ? 0 : 1) : 0;
}

Real epsilon(StorageType dtype) { return two_to(-fraction_bits(dtype)); }

Real tiniest(StorageType dtype) { return decode(1, dtype); }

std::uint64_t encode(Real value, StorageType dtype) {
  if (dtype == boolean) {
    return value != 0 ? 1 : 0;
  }
  if (is_float(dtype)) {
    const std::uint64_t sign = std::signbit(value) ? 1 : 0;
    return (sign << (width(dtype) - 1)) | encode_magnitude(std::abs(value), dtype);
  }
  const auto magnitude = static_cast<std::uint64_t>(std::abs(value));
  return (value < 0 ? 0 - magnitude : magnitude) & (~std::uint64_t{0} >> (64 - width(dtype)));
}

Real decode(std::uint64_t bits, StorageType dtype) {
  const std::uint64_t top = std::uint64_t{1} << (width(dtype) - 1);
  const std::uint64_t rest = bits & (top - 1);
  if (is_float(dtype)) {
    return std::copysign(decode_magnitude(rest, dtype), (bits & top) != 0 ? -1.0L : 1.0L);
  }
  return static_cast<Real>(rest) + (static_cast<Real>(bits & top) * (has_sign(dtype) ? -1 : 1));
}

Real converted(Real value, StorageType from, StorageType to) {
  if (is_float(from) && kind_of(to) == Kind::Int) {
    value = std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest(to), highest(to));
  }
  if (is_fp8(to) && from != to && std::isinf(value)) {
    value = std::copysign(highest(to), value);
  }
  return decode(encode(value, to), to);
}

Values edge_values(StorageType dtype) {
  if (dtype == boolean) {
    return {0, 1};
  }
  const Real most = highest(dtype);
  const auto bits = static_cast<Real>(width(dtype));
  Values values{0, 1, -1, 2, -2, 3, 7, -7, 100, most, lowest(dtype)};
  if (is_float(dtype)) {
    values.insert(values.end(),
                  {-0.0L, 0.1L, 0.5L, -2.5L, 1 + epsilon(dtype), tiniest(dtype),
                   tiniest(dtype) / epsilon(dtype), infinity, -infinity, not_a_number});
  } else {
    values.insert(values.end(),
                  {most - 1, std::ceil(most / 2), lowest(dtype) + 1, bits - 1, bits, bits + 1});
  }
  for (Real& value : values) {
    value = decode(encode(value, dtype), dtype);
  }
  return values;
}

Values iota(std::int64_t count) {
  return tabulate(count, [](std::int64_t i) { return i; });
}

} // namespace kiln::test
