// Between steps, a tile's sums wait in shared memory. Loops stop at the edges of the problem, so a
// small one pays for no padding beyond a block.
#include "kernels/src/matmul/panels.hpp"

#include "kernels/src/matmul/kernels.hpp"

namespace kiln::detail::matmul {
namespace {

/// The cube's arrays, and the product of one block of them.
struct PanelProduct {
  /// Adds `words` along k to the block whose corner is at `top` and `first_column` of the tile. Its
  /// sums are from `first_sum`, unless this is their first step.
  void multiply_block(Scope& s, const Int& top, const Int& first_column, const Int& words,
                      const Int& first_sum, const Bool& has_sums) const {
    const int count = tiling.block_rows * vectors;
    // Constant offsets come last, so that one address serves all of a block's accesses.
    const Int own_sum = first_sum + s.unit_pos();
    const auto place_of = [&](int i) {
      return own_sum + ((i / vectors * tiling.n) + (i % vectors * arithmetic.units));
    };
    auto block = vars(count, s.constant(0, arithmetic.sums));
    s.if_(has_sums, [&] {
      for (int i = 0; i < count; ++i) {
        block[i] = sums[place_of(i)];
      }
    });
    add_block_product(block, vectors, left.factor(top, 1),
                      right.factor(first_column + s.unit_pos(), arithmetic.units), words);
    for (int i = 0; i < count; ++i) {
      sums[place_of(i)] = block[i];
    }
  }

  const Tiling& tiling;
  CpuArithmetic arithmetic;
  int vectors;
  Panel left;
  Panel right;
  Shared<Number> sums;
};

} // namespace

int block_vectors(const CpuArithmetic& arithmetic, int n) {
  constexpr int fewest_rows = 6; // With fewer, the right panel could not come from L2 in time.
  int vectors = std::max(arithmetic.accumulators / fewest_rows, 1);
  while (n % (vectors * arithmetic.units) != 0) {
    --vectors;
  }
  return vectors;
}

void expand_panels(Scope& s, const PanelFactor& a, const PanelFactor& b, const Int& depth,
                   const Epilogue& epilogue, const Schedule& schedule, const Tiling& tiling) {
  const CpuArithmetic arithmetic(s.target(), a.tensor.dtype());
  const PanelProduct product{
      .tiling = tiling,
      .arithmetic = arithmetic,
      .vectors = block_vectors(arithmetic, tiling.n),
      .left = Panel(s, a, a.order, tiling.m, tiling.k, "left"),
      .right = Panel(s, b, MatrixOrder::ColumnMajor, tiling.n, tiling.k, "right"),
      .sums = s.shared(arithmetic.sums, std::int64_t{tiling.m} * tiling.n, {.name = "sums"})};
  const int strip = product.vectors * arithmetic.units;

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int rows = min(finisher.rows() - work.top, tiling.m);
    const Int columns = min(finisher.columns() - work.left, tiling.n);
    const Int steps = max(work.steps, 1); // With no k, the sums are zeros.
    s.barrier();
    finisher.fill_stages();
    for (const Int step : s.range(steps)) {
      const Int first_k = work.first_k + (step * tiling.k);
      const Int words = pieces_in(min(depth - first_k, tiling.k), arithmetic.word_lanes);
      product.left.fill(work, work.top, pieces_in(rows, tiling.block_rows) * tiling.block_rows,
                        first_k, words);
      product.right.fill(work, work.left, pieces_in(columns, strip) * strip, first_k, words);
      s.barrier();
      // A band of the left panel stays in L1 while the strips of the right one go by. So do its
      // sums, until they are written.
      for (const Int top : s.range(0, rows, tiling.block_rows)) {
        const Int first_sum = select(steps > 1, top * tiling.n, 0);
        for (const Int column : s.range(0, columns, strip)) {
          product.multiply_block(s, top, column, words, first_sum + column, step > 0);
        }
        s.if_(step == steps - 1, [&] {
          write_sums(s, finisher, product.sums, first_sum, tiling.n, top,
                     min(rows - top, tiling.block_rows), columns);
        });
      }
      s.barrier();
    }
  });
}

void panels_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling) {
  const Int depth = a.tensor.shape(a.order == MatrixOrder::RowMajor ? -1 : -2);
  expand_panels(s, in_runs(a), in_runs(b), depth, epilogue, schedule, tiling);
}

} // namespace kiln::detail::matmul
