// Small matrices that are spread over the registers of a plane, and their product on the tensor
// cores. Every unit of the plane must reach each of these functions.
//
// A fragment is made of blocks of 8 rows. Unit u holds word u % 4 of row u / 4 of each block, and
// its vector has the blocks in order, down first. In a sum, and in f64, it holds 2 and 1 numbers
// instead.
#pragma once

#include <kiln/frontend/buffers.hpp>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_load_matrices(const Element& row, int count, MatrixOrder order);

} // namespace detail

/// `sum` plus the product of `a`, which is [m, k], and of `b`, which is [8, k]. The lanes give the
/// shape: 8, 4 and 4 of f16 are m = 16 and k = 16. An f32 factor is cut to tf32.
template <Expression T>
auto mma(const Number& a, const Number& b, T&& sum, Location at = Location::current()) {
  return detail::HandleFor<T>(a.value().builder().append(
      ir::Op::Mma, {a.value(), b.value(), std::forward<T>(sum).expand_read(at)}, at));
}

/// Reads 1, 2 or 4 blocks from shared memory with vectors of 16 bytes. Unit u names row u % 8 of
/// block u / 8, or with `ColumnMajor` and 16-bit numbers, that column.
template <class H>
H load_matrices(Place<H>&& row, int count, MatrixOrder order = MatrixOrder::RowMajor) {
  return H(detail::expand_load_matrices(std::move(row).element(), count, order));
}

/// The reverse, for as many blocks as `blocks` has words. It needs `Feature::Tma`.
KILN_API void store_matrices(const detail::AnyPlace& row, const Number& blocks,
                             MatrixOrder order = MatrixOrder::RowMajor);

} // namespace kiln
