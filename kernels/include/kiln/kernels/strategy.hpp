// Reads strategies with knobs, as in "cube,units=512". A planner chooses each knob that is left
// out.
#pragma once

#include <kiln/ir/export.hpp>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace kiln::ops {

/// Far beyond any knob's use, and small enough for a planner to multiply.
inline constexpr std::int64_t largest_knob = std::int64_t{1} << 30;

/// A number that a strategy may force, and where to put it.
struct Knob {
  std::string_view name;
  std::optional<std::int64_t>* value;
};

/// Reads "ROUTINE[,KNOB=N]...", and gives the routine's position among `routines`, or nothing for
/// `general`, or for `heuristic`, which takes knobs too. Throws, with what `operation` takes, for
/// any other text.
KILN_API std::optional<std::size_t> parse_strategy(std::string_view operation,
                                                   std::string_view text,
                                                   std::span<const std::string_view> routines,
                                                   const std::vector<Knob>& knobs);
inline std::optional<std::size_t> parse_strategy(std::string_view operation, std::string_view text,
                                                 std::initializer_list<std::string_view> routines,
                                                 const std::vector<Knob>& knobs) {
  return parse_strategy(operation, text, std::span(routines), knobs);
}

/// Throws that a forced strategy cannot serve a problem.
[[noreturn]] KILN_API void refuse_strategy(std::string_view strategy, std::string_view problem,
                                           std::string_view reason);

} // namespace kiln::ops
