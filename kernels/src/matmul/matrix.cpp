// Coordinates are clamped before they meet a stride, so that no offset overflows.
#include "kernels/src/matmul/matrix.hpp"

namespace kiln::detail::matmul {

Int Matrix::rows() const {
  std::vector<Int> products{tensor_.shape(-2 - static_cast<int>(inner_rows_.size()))};
  for (const Divisor& extent : inner_rows_) {
    products.push_back(products.back() * extent.get());
  }
  return products.back();
}

Bool Matrix::contains(const Int& row, const Int& column) const {
  switch (unchecked_) {
  case UncheckedAxis::Rows: return column < tensor_.shape(-1);
  case UncheckedAxis::Columns: return row < rows();
  default: return (row < rows()) & (column < tensor_.shape(-1));
  }
}

Int Matrix::start_of(const Int& row) const {
  std::vector<Int> sums{start_};
  int axis = -2 - static_cast<int>(inner_rows_.size());
  for (const Int& coordinate : unravel(min(row, rows() - 1), inner_rows_)) {
    sums.push_back(sums.back() + (coordinate * tensor_.stride(axis++)));
  }
  return sums.back();
}

Int Matrix::nearest(const Int& row, const Int& column) const {
  return subscript_in(tensor_, start_of(row),
                      min(column, tensor_.shape(-1) - tensor_.vector_size()));
}

Int subscript_in(const Buffer<Number>& tensor, const Int& row_start, const Int& column) {
  const int lanes = tensor.vector_size();
  // The shift comes last, or the assembler would hold a 64-bit address for each row, and spill.
  return lanes == 1 ? row_start + (column * tensor.stride(-1))
                    : quotient(row_start + column, lanes);
}

Number read_run(Scope& s, const In<Number>& tensor, const Locator& locate, const Int& row,
                const Int& column, int lanes) {
  const Number zero = s.constant(0, tensor.dtype(), tensor.vector_size());
  std::vector<Number> parts;
  for (int lane = 0; lane < lanes; lane += tensor.vector_size()) {
    const GuardedOffset guarded = locate(row, column + lane);
    parts.push_back(s.guard(guarded.is_inside, zero, [&] { return tensor[guarded.subscript]; }));
  }
  return join(parts);
}

} // namespace kiln::detail::matmul
