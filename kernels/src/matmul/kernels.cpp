// Each routine with stages is a pipeline, its loaders and its product.
#include "kernels/src/matmul/kernels.hpp"

#include "kernels/src/matmul/panels.hpp"
#include "kernels/src/matmul/pipelines.hpp"

namespace kiln::detail::matmul {

void wgmma_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                  const Schedule& schedule, const Tiling& tiling) {
  const BoxLoader left = box_loader(s, a, tiling.m, tiling.k, 1);
  const BoxLoader right = box_loader(s, b, tiling.n, tiling.k, tiling.cluster);
  expand_hopper_pipeline(s, tiling, schedule, left, right, epilogue);
}

void mma_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                const Schedule& schedule, const Tiling& tiling) {
  expand_mma(s, gathered(a), gathered(b), epilogue, schedule, tiling);
}

void fma_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                const Schedule& schedule, const Tiling& tiling) {
  expand_fma(s, gathered(a), gathered(b), epilogue, schedule, tiling);
}

void panels_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling) {
  const Int depth = a.tensor.shape(a.order == MatrixOrder::RowMajor ? -1 : -2);
  expand_panels(s, in_runs(a), in_runs(b), depth, epilogue, schedule, tiling);
}

void expand_mma(Scope& s, const GatheredFactor& a, const GatheredFactor& b,
                const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling) {
  expand_unit_pipeline(s, tiling, schedule, unit_loader(s, a, a.tensor.dtype()),
                       unit_loader(s, b, b.tensor.dtype()),
                       plane_product(s, tiling, a.tensor.dtype(), b.tensor.dtype()), epilogue);
}

void expand_fma(Scope& s, const GatheredFactor& a, const GatheredFactor& b,
                const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling) {
  const StorageType sums = sum_dtype(a.tensor.dtype());
  expand_unit_pipeline(s, tiling, schedule, column_loader(s, a, sums), column_loader(s, b, sums),
                       unit_product(s, tiling, sums), epilogue);
}

void finish_kernel(Scope& s, In<Number> partials, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling, Int splits) {
  constexpr int loads_in_flight = 8;
  const Int row = s.unit_pos() / (tiling.n / 2);
  const Int column = s.unit_pos() % (tiling.n / 2) * 2;
  const Int per_split = partials.len() / splits;
  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int first = Matrix(partials, work.batch).nearest(work.top + row, work.left + column);
    Var total = s.constant(0, partials.dtype(), 2);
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

void pack_kernel(Scope& s, In<Number> from, Out<Number> to, MatrixOrder order) {
  const int lanes = to.vector_size();
  const Int rows = to.shape(-2);
  const Int vectors = to.shape(-1) / lanes;
  for (const Int i : s.range(s.absolute_pos(), to.len(), s.cube_count() * s.cube_dim().count())) {
    const Int batch = i / (rows * vectors);
    const Int rest = i - (batch * rows * vectors);
    const Int row = order == MatrixOrder::RowMajor ? rest / vectors : rest % rows;
    const Int vector = order == MatrixOrder::RowMajor ? rest % vectors : rest / rows;
    const Number run = read_run(s, from, Matrix(from, batch), row, vector * lanes, lanes);
    to[(((batch * rows) + row) * vectors) + vector] = run;
  }
}

} // namespace kiln::detail::matmul
