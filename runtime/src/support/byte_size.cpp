// A number, and a unit in either case.
#include "runtime/src/support/byte_size.hpp"

#include <llvm/ADT/StringRef.h>

#include <charconv>
#include <cmath>

namespace kiln::detail {
namespace {

std::optional<double> bytes_in(llvm::StringRef unit) {
  if (unit.empty() || unit.equals_insensitive("b")) {
    return 1;
  }
  const std::size_t position = llvm::StringRef("kmgt").find_insensitive(unit.front());
  const std::string rest = unit.drop_front().lower();
  if (position == llvm::StringRef::npos ||
      !(rest.empty() || rest == "i" || rest == "ib" || rest == "b")) {
    return std::nullopt;
  }
  return std::pow(rest == "b" ? 1000 : 1024, position + 1);
}

} // namespace

std::optional<std::uint64_t> parse_byte_size(std::string_view text) {
  const llvm::StringRef trimmed = llvm::StringRef(text).trim();
  double number = 0;
  const auto [end, error] = std::from_chars(trimmed.begin(), trimmed.end(), number);
  const std::optional<double> unit = bytes_in(trimmed.drop_front(end - trimmed.begin()).ltrim());
  if (error != std::errc{} || !unit || std::isnan(number) || number < 0 ||
      number * *unit >= 0x1p63) {
    return std::nullopt;
  }
  return static_cast<std::uint64_t>(std::round(number * *unit));
}

} // namespace kiln::detail
