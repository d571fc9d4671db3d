// The least and the greatest value that an integer can have.
#pragma once

#include "ir/src/function.hpp"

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

/// Holds each lane of an integer result, even if the instruction overflows. `known` has the
/// intervals of its operands, by `index_of`.
Interval interval_of(const Function& function, const Instruction& instruction,
                     std::span<const Interval> known);

} // namespace kiln::detail
