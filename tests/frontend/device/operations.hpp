// Compares elementwise operations with plain C++, many in one kernel.
#pragma once

#include "tests/support/fixtures.hpp"

#include <optional>

namespace kiln::test {

using Operands = const Number&;
/// Nothing, where the language leaves the result undefined.
using Result = std::optional<Real>;

struct Operation {
  std::string name;
  std::function<Number(Operands, Operands)> on_device;
  std::function<Result(Real, Real)> on_host;
};

/// Operations on tensors of `dtype`, whose values are cast to `computed_as` first.
struct Operations {
  StorageType dtype;
  StorageType computed_as = dtype;
  std::vector<Operation> rows{};

  void add_comparisons();
  void add_bitwise();

  /// On every pair of edge values. An operand of one lane is broadcast over the other's lanes.
  void check(const Fixture& on, int left_lanes, int right_lanes) const;
  /// On a few of those pairs, as constants.
  void check_folded(const Fixture& on) const;
};

} // namespace kiln::test
