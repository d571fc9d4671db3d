// What the CPU's routines share. A cube is one gang, whose units fill a vector register with sums.
// Its barriers therefore cost nothing.
#pragma once

#include "kernels/src/matmul/epilogue.hpp"

#include <kiln/frontend/register_block.hpp>

namespace kiln::detail::matmul {

/// How a CPU multiplies factors of one dtype, in the words of a register block.
struct CpuArithmetic {
  CpuArithmetic(const Target& target, StorageType factors);

  /// The elements in a word of each unit.
  [[nodiscard]] int vector_elements() const { return units * word_lanes; }

  StorageType sums;
  int word_lanes;
  StorageType word_dtype;
  int units;
  /// The registers for sums, which leave room for the factors.
  int accumulators;
};

/// Finishes and stores some rows of a tile, from its row `top`. Their sums are in an array from
/// `first`, with `pitch` to a row.
void write_sums(Scope& s, const TileEpilogue& finisher, const Shared<Number>& sums,
                const Int& first, int pitch, const Int& top, const Int& rows, const Int& columns);

/// How many pieces of `each` cover an extent.
inline Int pieces_in(const Int& extent, int each) { return (extent + (each - 1)) / each; }

} // namespace kiln::detail::matmul
