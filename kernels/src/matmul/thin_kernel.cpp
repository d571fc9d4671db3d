// With few rows, no element of b is used often enough to be worth a place in shared memory.
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/products.hpp"

namespace kiln::detail::matmul {
namespace {

/// The `lanes` elements from `k` of one column of b.
Number read_column(Scope& s, const StoredFactor& b, const Matrix& matrix, const Int& column,
                   const Int& k, int lanes) {
  return b.order == MatrixOrder::RowMajor ? read_run(s, b.tensor, matrix, column, k, lanes)
                                          : read_run(s, b.tensor, matrix, k, column, 1);
}

} // namespace

void thin_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                 const Schedule& schedule, const Tiling& tiling) {
  constexpr int steps_in_flight = 4;
  const StorageType dtype = sum_dtype(a.tensor.dtype());
  const int pairs = tiling.n / 2;
  const int units_along_k = thin_units / pairs;
  const int lanes = tiling.k / units_along_k;
  const Int unit = s.unit_pos();
  const Int pair = b.order == MatrixOrder::RowMajor ? unit / units_along_k : unit % pairs;
  const Int position_along_k =
      b.order == MatrixOrder::RowMajor ? unit % units_along_k : unit / pairs;
  // One more than the units along k, so that the units which add them up use different banks.
  const Shared<Number> parts = s.shared(dtype, std::int64_t{tiling.m} * pairs * (units_along_k + 1),
                                        {.vector_size = 2, .name = "parts"});

  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const Matrix left(a.tensor, work.batch);
    const Matrix right(b.tensor, work.batch);
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    auto first_sums = vars(tiling.m, s.constant(0, dtype));
    auto second_sums = vars(tiling.m, s.constant(0, dtype));
    for (const Int step : s.range(work.steps).unroll(steps_in_flight)) {
      const Int k = work.first_k + (step * tiling.k) + (position_along_k * lanes);
      const Number first = read_column(s, b, right, work.left + (2 * pair), k, lanes);
      const Number second = read_column(s, b, right, work.left + (2 * pair) + 1, k, lanes);
      for (int row = 0; row < tiling.m; ++row) {
        const Number factors = cast(read_run(s, a.tensor, left, work.top + row, k, lanes), dtype);
        first_sums[row] = dot(factors, cast(first, dtype), first_sums[row]);
        second_sums[row] = dot(factors, cast(second, dtype), second_sums[row]);
      }
    }
    for (int row = 0; row < tiling.m; ++row) {
      const Int first_part = ((row * pairs) + pair) * (units_along_k + 1);
      parts[first_part + position_along_k] = join({first_sums[row].get(), second_sums[row].get()});
    }
    finisher.fill_stages();
    s.barrier();
    s.if_(unit < tiling.m * pairs, [&] {
      Var total = s.constant(0, dtype, 2);
      for (const Int other : s.range(units_along_k)) {
        total = accumulated(total, parts[(unit * (units_along_k + 1)) + other]);
      }
      finisher.write(total, unit / pairs, unit % pairs * 2);
    });
    s.barrier();
  });
}

} // namespace kiln::detail::matmul
