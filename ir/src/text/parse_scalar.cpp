// Reads a number of a given dtype, whatever the locale.
#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/ir/scalar.hpp>

#include <charconv>
#include <optional>

namespace kiln {
namespace {

/// Nothing unless all of the text is one number that `T` holds.
template <class T, class... Base> std::optional<T> read_whole(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc{} && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

std::optional<Scalar> read_bits(std::string_view digits, StorageType dtype) {
  const std::size_t width = dtype == boolean ? 1 : 8 * size_of(dtype);
  const std::optional<std::uint64_t> bits = read_whole<std::uint64_t>(digits, 16);
  if (!bits || static_cast<std::size_t>(std::bit_width(*bits)) > width) {
    return std::nullopt;
  }
  return Scalar::from_bits(*bits, dtype);
}

std::optional<Scalar> read_decimal(std::string_view text, StorageType dtype) {
  if (dtype == boolean && (text == "true" || text == "false")) {
    return text == "true";
  }
  if (text.starts_with('+') && !text.starts_with("+-")) {
    text.remove_prefix(1);
  }
  if (kind_of(dtype) == Kind::Float) {
    const detail::DefaultFloatEnvironment environment;
    return read_whole<double>(text);
  }
  if (text.starts_with('-')) {
    return read_whole<std::int64_t>(text);
  }
  return read_whole<std::uint64_t>(text);
}

std::string_view advice_for(StorageType dtype) {
  switch (kind_of(dtype)) {
  case Kind::Bool: return "true or false";
  case Kind::Int: return "a whole number in its range, such as 42, or its bits, such as 0x2a";
  default: return "a number in its range, such as 1.5, 2e-3, inf or nan, or its bits after 0x";
  }
}

} // namespace

Scalar parse_scalar(std::string_view text, StorageType dtype) {
  const std::optional<Scalar> value =
      text.starts_with("0x") ? read_bits(text.substr(2), dtype) : read_decimal(text, dtype);
  if (!value) {
    fail(ErrorKind::InvalidArgument, "{} is not a value of {}; write {}", quote(text),
         name_of(dtype), advice_for(dtype));
  }
  return value->dtype() == dtype ? *value : Scalar(*value, dtype, Location{});
}

} // namespace kiln
