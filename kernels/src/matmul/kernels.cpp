// The kernel that adds up a product's splits, and the CPU's.
#include "kernels/src/matmul/kernels.hpp"

#include "kernels/src/matmul/panels.hpp"
#include "kernels/src/matmul/sums.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::detail::matmul {

void panels_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling) {
  const Int depth = a.tensor.shape(a.order == MatrixOrder::RowMajor ? -1 : -2);
  expand_panels(s, in_runs(a), in_runs(b), depth, epilogue, schedule, tiling);
}

void finish_kernel(Scope& s, In<Number> partials, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling, Int splits) {
  constexpr int loads_in_flight = 8;
  const int lanes = partials.vector_size();
  const Int row = s.unit_pos() / (tiling.n / lanes);
  const Int column = s.unit_pos() % (tiling.n / lanes) * lanes;
  const Int per_split = partials.len() / splits;
  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int first = Matrix(partials, work.batch).nearest(work.top + row, work.left + column);
    Var total = s.constant(0, partials.dtype(), lanes);
    for (const Int split : s.range(splits).unroll(loads_in_flight)) {
      total = accumulated(total, partials[first + (split * per_split)]);
    }
    if (finisher.has_stages()) {
      s.barrier();
      finisher.fill_stages();
      s.barrier();
    }
    finisher.write(total, row, column);
  });
}

} // namespace kiln::detail::matmul
