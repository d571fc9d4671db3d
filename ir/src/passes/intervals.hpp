// The least and the greatest value that an integer can have.
#pragma once

#include "ir/src/function.hpp"

#include <optional>
#include <span>

namespace kiln::detail {

struct Interval {
  /// Holds every value of every dtype, and the sum of any two.
  __extension__ using Bound = __int128;

  Bound lowest = 0;
  Bound highest = 0;

  [[nodiscard]] bool is_within(Interval outer) const {
    return outer.lowest <= lowest && highest <= outer.highest;
  }
};

constexpr bool is_integer_value(Type type) {
  return type.space == Space::Value && kind_of(type.dtype) == Kind::Int;
}

/// The dtype is not `index`.
Interval all_values(StorageType dtype);

/// The shortest interval that holds both.
Interval hull(Interval a, Interval b);

/// What a loop's body sees of its counter. Nothing if a step may take it out of `all`.
std::optional<Interval> counter_interval(Interval start, Interval stop, Interval step,
                                         Interval all);

/// Holds each lane of an integer result that is computed in `dtype`, even if it overflows. `known`
/// has the intervals of the operands, by `index_of`.
Interval interval_of(const Function& function, const Instruction& instruction,
                     std::span<const Interval> known, StorageType dtype);

/// By `index_of` each integer: what holds of it as it is lowered, whatever the conditions.
std::vector<Interval> intervals_of(const Function& function);

} // namespace kiln::detail
