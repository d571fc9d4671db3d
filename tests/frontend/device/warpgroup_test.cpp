// `wgmma` on tiles that the host has laid out, and the roles of warpgroups.
#include "tests/support/fixtures.hpp"
#include "tests/support/log.hpp"
#include "tests/support/matrices.hpp"

#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/warpgroup.hpp>
#include <kiln/testing.hpp>

namespace kiln::test {
namespace {

/// Each factor has this many steps of 32 bytes along k, so that they cross a panel of any swizzle.
constexpr int wgmma_steps = 8;

struct WgmmaCase {
  int columns = 64;
  Swizzle swizzle = Swizzle::Bytes128;
  MatrixOrder a_order = MatrixOrder::RowMajor;
  MatrixOrder b_order = MatrixOrder::RowMajor;
  bool holds_a = false;
};

Shared<Number> stage_whole(Scope& s, const In<Number>& x, int vectors) {
  const Shared staged = s.shared(x.dtype(), vectors, {.vector_size = x.vector_size()});
  for (const Int i : s.range(s.unit_pos(), vectors, warpgroup_size)) {
    staged[i] = x[i];
  }
  return staged;
}

WgmmaFactor step_of(const Shared<Number>& memory, int rows, MatrixOrder order, Swizzle swizzle,
                    int step) {
  const int line = line_bytes(swizzle);
  const bool is_row_major = order == MatrixOrder::RowMajor;
  const int stride = (is_row_major ? rows : 16 * wgmma_steps) * line;
  const int start =
      is_row_major ? (32 * step / line * stride) + (32 * step % line) : 16 * step * line;
  return {memory[start / 16], {rows, order, swizzle, stride}};
}

void multiply_tiles(Scope& s, In<Number> a, In<Number> b, Out<Number> y, WgmmaCase form,
                    int b_vectors) {
  const Shared left = stage_whole(s, a, 128 * wgmma_steps);
  const Shared right = stage_whole(s, b, b_vectors);
  std::vector<WgmmaFactor> lefts;
  lefts.reserve(wgmma_steps);
  for (int step = 0; step < wgmma_steps; ++step) {
    lefts.push_back(form.holds_a ? WgmmaFactor(Number(a[s.unit_pos() * wgmma_steps + step]))
                                 : step_of(left, 64, form.a_order, form.swizzle, step));
  }
  proxy_fence(s);
  s.barrier();

  const Local sum = s.local(y.dtype(), form.columns / 8, {.vector_size = 4});
  wgmma_fence(s, {sum});
  for (int step = 0; step < wgmma_steps; ++step) {
    wgmma(sum, lefts[step], step_of(right, form.columns, form.b_order, form.swizzle, step),
          step > 0);
  }
  wgmma_commit(s);
  wgmma_wait(s, {sum});
  for (int block = 0; block < sum.len(); ++block) {
    y[s.unit_pos() * sum.len() + block] = sum[block];
  }
}

struct WithWgmma : OnDevice {
  void check_product(StorageType a_dtype, StorageType b_dtype, const WgmmaCase& form) const {
    if (lacks(Feature::Warpgroups)) {
      return;
    }
    INFO(name(a_dtype), " by ", name(b_dtype), ", ", form.columns, " columns, lines of ",
         line_bytes(form.swizzle), ", orders ", form.a_order, " and ", form.b_order);
    const int lanes = elements_in(16, a_dtype);
    const Matrix a = Matrix::random(64, 2 * lanes * wgmma_steps, a_dtype);
    const Matrix b = Matrix::random(form.columns, a.columns, b_dtype);
    const Values left = form.holds_a ? a.warpgroup_fragments(lanes / 4)
                                     : a.stored(form.a_order).panels(a_dtype, form.swizzle);
    const Values right = b.stored(form.b_order).panels(b_dtype, form.swizzle);
    const Tensor y = stream.empty(sum_dtype(a_dtype), {64, form.columns});
    kernel.launch(stream, Grid(1, warpgroup_size), upload(left, a_dtype).vectorized(lanes),
                  upload(right, b_dtype).vectorized(lanes), y.vectorized(4), form,
                  static_cast<int>(right.size()) / lanes);
    check(y, product(a, b).warpgroup_fragments(2), {.absolute = 0.1});
  }

  const Kernel<decltype(multiply_tiles)> kernel{"multiply_tiles", multiply_tiles};
};

TEST_CASE_FIXTURE(WithWgmma, "wgmma reads tiles in either order with any swizzle") {
  using enum MatrixOrder;
  for (const Swizzle swizzle : all_swizzles) {
    check_product(f16, f16, {24, swizzle, RowMajor, RowMajor});
    check_product(bf16, bf16, {8, swizzle, ColumnMajor, ColumnMajor});
    check_product(f16, f16, {136, swizzle, RowMajor, ColumnMajor});
  }
  check_product(bf16, bf16, {256, Swizzle::Bytes128, ColumnMajor, RowMajor});
}

TEST_CASE_FIXTURE(WithWgmma, "wgmma multiplies tf32, fp8 and 8-bit integers") {
  check_product(f32, f32, {40, Swizzle::Bytes128});
  check_product(e4m3, e4m3, {16, Swizzle::Bytes64});
  check_product(e4m3, e5m2, {8, Swizzle::None});
  check_product(i8, i8, {48, Swizzle::Bytes32});
  check_product(u8, i8, {24, Swizzle::Bytes128});
}

TEST_CASE_FIXTURE(WithWgmma, "wgmma takes its first factor from registers") {
  for (const StorageType dtype : std::array<StorageType, 4>{f16, f32, e4m3, i8}) {
    check_product(dtype, dtype, {.columns = 16, .holds_a = true});
  }
  check_product(bf16, bf16, {.b_order = MatrixOrder::ColumnMajor, .holds_a = true});
}

TEST_CASE_FIXTURE(OnDevice, "each warpgroup plays its role, and knows its place in it") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  const Kernel kernel{"roles", [](Scope& s, Out<Int> y) {
                        const auto part = [&](int role) {
                          return [&, role](const Int& group) {
                            y[s.unit_pos()] = cast(role + group, i32);
                          };
                        };
                        split_roles(s, {{1, 24, part(10)}, {2, 168, part(20)}, {1, 0, part(30)}});
                      }};
  const Tensor y = stream.empty(i32, {512});
  kernel.launch(stream, Grid(1, 512), y);
  check(y, tabulate(512, [](auto i) { return std::array{10, 20, 21, 30}.at(i / 128); }));
}

TEST_CASE_FIXTURE(OnDry, "the assembler's note on a serialised wgmma fails the default budget") {
  const Kernel kernel{"printing",
                      [](Scope& s, In<Number> a, In<Number> b, Out<Number> y, bool prints) {
                        if (prints) {
                          s.print("{}", s.unit_pos());
                        }
                        multiply_tiles(s, a, b, y, {}, 128 * wgmma_steps);
                      }};
  const Tensor x = stream.empty(f16, {8192}).vectorized(8);
  const auto compile = [&](bool prints) {
    return kernel.compile(device, Grid(1, warpgroup_size), x, x,
                          stream.empty(f32, {4096}).vectorized(4), prints);
  };
  CHECK(testing::fits(compile(false), {}));
  std::string notes;
  CHECK(contains(logged([&] { notes = compile(true).stats().notes; }),
                 "warning: the assembler slowed kernel"));
  CHECK(contains(notes, "(C7510)"));
  CHECK(contains(testing::fits(compile(true), {.local_bytes = 64}).failure, "serialized"));
  CHECK(testing::fits(compile(true), {.local_bytes = 64, .allows_notes = true}));
}

} // namespace
} // namespace kiln::test
