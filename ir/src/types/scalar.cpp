// Host scalars: their bytes, the range check on literals, and their text.
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/types/convert.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/ir/scalar.hpp>

#include <charconv>
#include <cmath>
#include <cstring>

namespace kiln {
namespace {

static_assert(std::endian::native == std::endian::little, "elements are copied by their low bytes");

bool is_negative(Scalar integer) {
  return has_sign(integer.dtype()) && static_cast<std::int64_t>(integer.bits()) < 0;
}

/// A cast to fp8 saturates, which a literal must not do unseen.
bool fits_fp8(double value, StorageType dtype) {
  const double magnitude = std::abs(value);
  if (dtype == e4m3) {
    return std::isnan(value) || magnitude <= 464; // Halfway from 448 to the next step.
  }
  return !std::isfinite(value) || magnitude < 61440; // The same from 57344, where the tie goes up.
}

bool keeps_its_value(Scalar before, Scalar after) {
  if (detail::is_fp8(after.dtype())) {
    return fits_fp8(before.as<double>(), after.dtype());
  }
  if (kind_of(after.dtype()) == Kind::Float) {
    return std::isfinite(after.as<double>()) || !std::isfinite(before.as<double>());
  }
  return before.bits() == after.bits() && is_negative(before) == is_negative(after);
}

/// The standard library has no shortest form for these, so try each length in turn.
std::string shortest_narrow_text(Scalar value) {
  constexpr int most_digits = 5;
  double rounded = 0;
  for (int digits = 1; digits <= most_digits; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value.as<double>(), digits);
    std::from_chars(text.data(), text.data() + text.size(), rounded);
    if (detail::encode_float(rounded, value.dtype()) == value.bits() &&
        (!detail::is_fp8(value.dtype()) || fits_fp8(rounded, value.dtype()))) {
      break;
    }
  }
  return fmt::format("{}", rounded);
}

} // namespace

Scalar::Scalar(Scalar value, StorageType dtype, Location at) : Scalar(value.cast(dtype)) {
  if (kind_of(value.dtype()) == Kind::Float && kind_of(dtype) != Kind::Float) {
    fail(ErrorKind::InvalidArgument, at,
         "the floating-point number {} cannot be {}; write an integer, or cast the other "
         "side to a float",
         to_string(value), name_of(dtype));
  }
  if (!keeps_its_value(value, *this)) {
    fail(ErrorKind::InvalidArgument, at, "{} is out of range for {}; use a wider dtype",
         to_string(value), name_of(dtype));
  }
  if (value.as<bool>() && !as<bool>()) {
    fail(ErrorKind::InvalidArgument, at,
         "{} is too small for {}, and would become 0; use a wider dtype", to_string(value),
         name_of(dtype));
  }
  if (dtype == e5m2 && std::isinf(value.as<double>())) {
    bits_ = value.as<double>() > 0 ? 0x7c : 0xfc;
  }
}

Scalar Scalar::from_bits(std::uint64_t bits, StorageType dtype) {
  Scalar result;
  result.bits_ = detail::extend(bits, detail::info(dtype));
  result.dtype_ = dtype;
  return result;
}

Scalar Scalar::read(const void* address, StorageType dtype) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  return from_bits(bits, dtype);
}

void Scalar::write(void* address) const { std::memcpy(address, &bits_, size_of(dtype_)); }

Scalar Scalar::cast(StorageType dtype) const {
  return from_bits(detail::convert(bits_, dtype_, dtype), dtype);
}

std::string to_string(Scalar value) {
  const StorageType dtype = value.dtype();
  if (dtype == boolean) {
    return value.as<bool>() ? "true" : "false";
  }
  if (kind_of(dtype) == Kind::Int) {
    return has_sign(dtype) ? std::to_string(value.as<std::int64_t>())
                           : std::to_string(value.bits());
  }
  const detail::DefaultFloatEnvironment environment;
  if (std::isnan(value.as<double>())) {
    return "nan";
  }
  if (detail::is_narrow_float(dtype)) {
    return shortest_narrow_text(value);
  }
  return dtype == f32 ? fmt::format("{}", value.as<float>())
                      : fmt::format("{}", value.as<double>());
}

} // namespace kiln
