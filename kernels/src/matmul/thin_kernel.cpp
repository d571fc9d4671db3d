// With few rows, no element of b is used often enough to be worth a place in shared memory.
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/barriers.hpp>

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
  const int steps_in_flight = tiling.m == 1 ? 6 : 4;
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

  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const Matrix left(a.tensor, work.batch);
    const Matrix right(b.tensor, work.batch);
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    auto first_sums = vars(tiling.m, s.constant(0, dtype));
    auto second_sums = vars(tiling.m, s.constant(0, dtype));
    for (const Int first_step : s.range(0, work.steps, steps_in_flight).unroll(1)) {
      std::vector<std::tuple<Int, Number, Number>> loaded;
      for (int i = 0; i < steps_in_flight; ++i) { // Past the last step, k is outside both factors.
        const Int step = first_step + i;
        const Int k =
            select(step < work.steps, work.first_k + (step * tiling.k), a.tensor.shape(-1)) +
            (position_along_k * lanes);
        loaded.emplace_back(k, read_column(s, b, right, work.left + (2 * pair), k, lanes),
                            read_column(s, b, right, work.left + (2 * pair) + 1, k, lanes));
      }
      for (const auto& [k, first, second] : loaded) {
        for (int row = 0; row < tiling.m; ++row) {
          const Number factors = cast(read_run(s, a.tensor, left, work.top + row, k, lanes), dtype);
          first_sums[row] = dot(factors, cast(first, dtype), first_sums[row]);
          second_sums[row] = dot(factors, cast(second, dtype), second_sums[row]);
        }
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
