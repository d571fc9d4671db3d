// Sizes everything by the target's registers.
#include "kernels/src/matmul/cpu_products.hpp"

namespace kiln::detail::matmul {

CpuArithmetic::CpuArithmetic(const Target& target, StorageType factors)
    : sums(sum_dtype(factors)), word_lanes(factors == bf16 && target.has_bf16_dot ? 2 : 1),
      word_dtype(word_lanes == 2 ? factors : sums),
      units(target.vector_bytes / static_cast<int>(size_of(sums))),
      accumulators(block_registers(target)) {}

void write_sums(Scope& s, const TileEpilogue& finisher, const Shared<Number>& sums,
                const Int& first, int pitch, const Int& top, const Int& rows, const Int& columns) {
  s.barrier();
  // The rows are the inner loop, so that they share what depends on the column.
  for (const Int left : s.range(0, columns, 2 * s.cube_dim().x)) {
    const Int column = left + (2 * s.unit_pos());
    s.if_(column < columns, [&] {
      for (const Int row : s.range(rows)) {
        finisher.write(sums.load_vector(first + (row * pitch) + column, 2), top + row, column);
      }
    });
  }
  s.barrier();
}

} // namespace kiln::detail::matmul
