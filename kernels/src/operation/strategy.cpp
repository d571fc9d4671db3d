// Splits a strategy into its routine and its knobs.
#include "kernels/src/common/throw_error.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/kernels/operation.hpp>
#include <kiln/kernels/strategy.hpp>

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

namespace kiln::ops {
namespace {

/// Whether `setting` is "KNOB=N", for a knob that has no value yet.
bool set_knob(llvm::StringRef setting, const std::vector<Knob>& knobs) {
  const auto [name, digits] = setting.split('=');
  const auto knob = std::ranges::find(knobs, std::string_view(name.trim()), &Knob::name);
  std::int64_t number = 0;
  if (knob == knobs.end() || knob->value->has_value() || digits.trim().getAsInteger(10, number) ||
      number < 1 || number > largest_knob) {
    return false;
  }
  *knob->value = number;
  return true;
}

} // namespace

std::optional<std::size_t> parse_strategy(std::string_view operation, std::string_view text,
                                          std::span<const std::string_view> routines,
                                          const std::vector<Knob>& knobs) {
  llvm::SmallVector<llvm::StringRef, 8> parts;
  llvm::StringRef(text).split(parts, ',');
  const std::string_view name = parts.front().trim();
  const auto routine = std::ranges::find(routines, name);
  if (text == general) {
    return std::nullopt;
  }
  if (name == autotune || name == general) {
    throw_error(ErrorKind::InvalidArgument,
                "{} cannot take {}; write {} alone, or the knobs after {}", operation, quote(text),
                name, heuristic);
  }
  if (routine == routines.end() && name != heuristic) {
    throw_error(ErrorKind::InvalidArgument, "{} has no strategy {}; write {}, {}, {} or one of {}",
                operation, quote(text), autotune, heuristic, general, fmt::join(routines, ", "));
  }
  for (const llvm::StringRef setting : llvm::drop_begin(parts)) {
    if (!set_knob(setting, knobs)) {
      throw_error(
          ErrorKind::InvalidArgument,
          "{} cannot take {} in its strategy; write KNOB=N at most once for each of {}, with N "
          "from 1 to {}",
          operation, quote(std::string_view(setting)),
          fmt::join(llvm::map_range(knobs, [](const Knob& knob) { return knob.name; }), ", "),
          largest_knob);
    }
  }
  return routine == routines.end() ? std::nullopt
                                   : std::optional<std::size_t>(routine - routines.begin());
}

void refuse_strategy(std::string_view strategy, std::string_view problem, std::string_view reason) {
  throw_error(ErrorKind::InvalidArgument, "the strategy {} does not fit {}: {}", quote(strategy),
              problem, reason);
}

} // namespace kiln::ops
