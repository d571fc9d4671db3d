// What the checks of a kernel mean, in the code of every back end.
#pragma once

#include "ir/src/function.hpp"

namespace kiln::detail {

/// A place where generated code tests something.
struct CheckSite {
  enum class Subject : std::uint8_t { Subscript, Cube, Coordinate, Divisor, Assertion };

  ValueId instruction;
  Subject subject;
  /// The lowered dtype of the subscript, the cube's position or the coordinate.
  StorageType dtype;
  /// For a subscript, the position of its array among the instruction's operands.
  std::size_t array = 0;
};

/// Whether a `while` must end once its unit has faulted. A skipped load gives 0, so a search that
/// runs off its array would go on for ever.
bool ends_at_fault(const Function& function, ValueId loop);

} // namespace kiln::detail
