// Which unit holds which element in `mma`, `load_matrices` and `store_matrices`.
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"

#include <kiln/frontend/fragments.hpp>

namespace kiln::test {
namespace {

void multiply_twice(Scope& s, In<Number> a, In<Number> b, Out<Number> sum) {
  const Int unit = s.unit_pos();
  sum[unit] = mma(a[unit], b[unit], mma(a[unit], b[unit], sum[unit]));
}

struct MmaCase {
  StorageType a;
  StorageType b;
  int m;
  int k;
  int architecture;
};

TEST_CASE_FIXTURE(OnDevice, "mma multiplies fragments of every shape and dtype" *
                                doctest::test_suite("by architecture")) {
  const Kernel kernel{"multiply_twice", multiply_twice};
  for (const MmaCase& form : std::vector<MmaCase>{{f16, f16, 16, 8, 75},
                                                  {f16, f16, 16, 16, 80},
                                                  {bf16, bf16, 16, 8, 80},
                                                  {bf16, bf16, 16, 16, 80},
                                                  {f32, f32, 16, 4, 80},
                                                  {f32, f32, 16, 8, 80},
                                                  {i8, i8, 8, 16, 75},
                                                  {u8, i8, 16, 16, 80},
                                                  {i8, u8, 16, 32, 80},
                                                  {e4m3, e4m3, 16, 32, 89},
                                                  {e5m2, e4m3, 16, 32, 89},
                                                  {f64, f64, 8, 4, 80},
                                                  {f64, f64, 16, 4, 90},
                                                  {f64, f64, 16, 8, 90},
                                                  {f64, f64, 16, 16, 90}}) {
    INFO(name(form.a), " by ", name(form.b), ", m", form.m, "n8k", form.k);
    if (device.target().architecture < form.architecture) {
      skip_before(form.architecture);
      continue;
    }
    const int per_word = std::max(elements_in(4, form.a), 1);
    const Matrix a = Matrix::random(form.m, form.k, form.a);
    const Matrix b = Matrix::random(8, form.k, form.b);
    const Tensor sum = upload(product(a, b).fragments(2), sum_dtype(form.a));
    kernel.launch(
        stream, Grid(1, 32), upload(a.fragments(per_word), form.a).vectorized(form.m * form.k / 32),
        upload(b.fragments(per_word), form.b).vectorized(form.k / 4), sum.vectorized(form.m / 4));
    check(sum, product(a, b, 3).fragments(2), {.absolute = 0.1});
  }
}

TEST_CASE_FIXTURE(OnDevice, "mma cuts an f32 factor to 10 bits of fraction" *
                                doctest::test_suite("by architecture")) {
  if (lacks(Feature::AsyncCopies)) {
    return;
  }
  const Tensor sum = stream.zeros(f32, {128});
  Kernel{"multiply_twice", multiply_twice}.launch(
      stream, Grid(1, 32), upload(Values(64, 1 + 0x1p-10 + 0x1.8p-11), f32).vectorized(2),
      upload(Values(32, 1), f32), sum.vectorized(4));
  check(sum, Values(128, 8 * (1 + 0x1p-10)));
}

void spread_blocks(Scope& s, In<Number> rows, Out<Number> held, int count, MatrixOrder order) {
  const Shared staged =
      s.shared(rows.dtype(), std::int64_t{8} * count, {.vector_size = rows.vector_size()});
  const Int unit = s.unit_pos();
  s.if_(unit < staged.len(), [&] { staged[staged.len() - 1 - unit] = rows[unit]; });
  s.plane_barrier();
  held[unit] = load_matrices(staged[staged.len() - 1 - unit % staged.len()], count, order);
}

void collect_blocks(Scope& s, In<Number> held, Out<Number> rows, int count, MatrixOrder order) {
  const Shared staged =
      s.shared(rows.dtype(), std::int64_t{8} * count, {.vector_size = rows.vector_size()});
  const Int unit = s.unit_pos();
  store_matrices(staged[staged.len() - 1 - unit % staged.len()], held[unit], order);
  s.plane_barrier();
  s.if_(unit < staged.len(), [&] { rows[unit] = staged[staged.len() - 1 - unit]; });
}

TEST_CASE_FIXTURE(OnDevice,
                  "load_matrices and store_matrices move blocks between rows and fragments") {
  if (lacks(Feature::TensorCores)) {
    return;
  }
  const Kernel spread{"spread_blocks", spread_blocks};
  const Kernel collect{"collect_blocks", collect_blocks};
  using enum MatrixOrder;
  for (const auto& [dtype, order] : std::vector<std::pair<StorageType, MatrixOrder>>{
           {f16, RowMajor}, {bf16, ColumnMajor}, {u8, RowMajor}, {f32, RowMajor}}) {
    for (const int count : {1, 2, 4}) {
      INFO(count, " blocks of ", name(dtype));
      const int per_word = elements_in(4, dtype);
      const Matrix blocks = Matrix::random(8 * count, 4 * per_word, dtype);
      Values rows;
      for (int top = 0; top < blocks.rows; top += 8) {
        const Values block = blocks.block(top, 0, 8, blocks.columns).stored(order).values;
        rows.insert(rows.end(), block.begin(), block.end());
      }
      const Tensor held = stream.empty(dtype, {std::ssize(rows)}).vectorized(count * per_word);
      spread.launch(stream, Grid(1, 32), upload(rows, dtype).vectorized(blocks.columns), held,
                    count, order);
      check(held, blocks.fragments(per_word));
      if (!lacks(Feature::Tma)) {
        const Tensor stored = stream.empty(dtype, {std::ssize(rows)}).vectorized(blocks.columns);
        collect.launch(stream, Grid(1, 32), held, stored, count, order);
        check(stored, rows);
      }
    }
  }
}

} // namespace
} // namespace kiln::test
