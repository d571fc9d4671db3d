// Matrices that are spread over the registers of a plane.
#pragma once

#include "runtime/src/backends/sim/machine.hpp"

namespace kiln::detail::sim {

/// A factor of a product, with a row for each m or n. Every dtype's values are exact in it.
struct Matrix {
  Matrix(int row_count, int k) : depth(k), values(static_cast<std::size_t>(row_count) * k) {}

  /// Takes the bits of an element. The tensor cores ignore the lowest 13 of an f32.
  void set(int row, int k, std::uint64_t bits, StorageType dtype);
  [[nodiscard]] std::span<const double> row(int which) const {
    return std::span(values).subspan(static_cast<std::size_t>(which) * depth, depth);
  }

  int depth;
  std::vector<double> values;
};

/// The factor that a plane holds in a value, if it has 8 or 16 rows.
Matrix gather_factor(Registers& registers, ValueId fragment, int rows);

/// Lane `lane` of one unit's part of a sum, after the product of `a` and of the 8 rows of `b` from
/// `first_row` has been added to it.
std::uint64_t add_product(std::uint64_t sum, StorageType dtype, const Matrix& a, const Matrix& b,
                          int first_row, std::size_t unit, int lane);

void run_mma(Registers& registers, ValueId id);

/// A `load_matrices` or a `store_matrices`. False if it read what nothing had written.
bool run_matrices(Registers& registers, ValueId id);

} // namespace kiln::detail::sim
