// What each elementwise operation computes. This defines the IR's arithmetic: the simulator runs
// it, and the other back ends are tested against it.
#pragma once

#include <kiln/ir/op.hpp>

#include <array>
#include <cstdint>
#include <span>

namespace kiln::detail {

/// Many elements of one operation, each in the form that `Scalar::bits` describes.
struct Elements {
  std::span<std::uint64_t> result;
  /// Each as long as the result. An operation with fewer operands repeats one.
  std::array<const std::uint64_t*, 3> operands;
};

/// Computes `op` on operands of dtype `from`, giving dtype `to`; neither is `index`. No input
/// traps: signed overflow wraps, and an integer divided by zero gives zero.
void evaluate(ir::Op op, StorageType from, StorageType to, const Elements& elements);

} // namespace kiln::detail
