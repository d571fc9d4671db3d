// Coordinates are clamped before they meet a stride, so that no offset overflows.
#include "kernels/src/matmul/matrix.hpp"

#include <bit>

namespace kiln::detail::matmul {

Bool Matrix::contains(const Int& row, const Int& column) const {
  switch (endless_) {
  case Endless::Down: return column < tensor_.shape(-1);
  case Endless::Across: return row < tensor_.shape(-2);
  default: return (row < tensor_.shape(-2)) & (column < tensor_.shape(-1));
  }
}

Int Matrix::at(const Int& row, const Int& column) const {
  const int shift = std::countr_zero(static_cast<unsigned>(tensor_.vector_size()));
  const Int line = start_ + (row * tensor_.stride(-2));
  // The shift comes last, or the assembler would hold a 64-bit address for each row, and spill.
  return shift == 0 ? line + (column * tensor_.stride(-1)) : (line + column) >> shift;
}

Int Matrix::nearest(const Int& row, const Int& column) const {
  return at(min(row, tensor_.shape(-2) - 1),
            min(column, tensor_.shape(-1) - tensor_.vector_size()));
}

Number read_run(Scope& s, const In<Number>& tensor, const Matrix& matrix, const Int& row,
                const Int& column, int lanes) {
  const Number zero = s.constant(0, tensor.dtype(), tensor.vector_size());
  std::vector<Number> parts;
  for (int lane = 0; lane < lanes; lane += tensor.vector_size()) {
    const Int at = matrix.nearest(row, column + lane);
    parts.push_back(s.guard(matrix.contains(row, column + lane), zero, [&] { return tensor[at]; }));
  }
  return join(parts);
}

} // namespace kiln::detail::matmul
