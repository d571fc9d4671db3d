// Moves fragments between shared memory and registers.
#include "ir/src/fail.hpp"

#include <kiln/frontend/fragments.hpp>

namespace kiln {

ir::Value detail::expand_load_matrices(const Element& row, int count, MatrixOrder order) {
  if (count != 1 && count != 2 && count != 4) {
    fail(ErrorKind::InvalidKernel, row.location(), "load_matrices reads 1, 2 or 4 blocks, not {}",
         count);
  }
  return row.array().builder().append(ir::Op::LoadMatrices, {row.array(), row.index()},
                                      {.type = {.lanes = row.array().type().lanes * count / 4},
                                       .attributes = {static_cast<std::int64_t>(order)}},
                                      row.location());
}

void store_matrices(const detail::AnyPlace& row, const Number& blocks, MatrixOrder order) {
  row.array().builder().append(ir::Op::StoreMatrices, {row.array(), row.index(), blocks.value()},
                               {.attributes = {static_cast<std::int64_t>(order)}}, row.location());
}

} // namespace kiln
