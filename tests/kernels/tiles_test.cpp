// Stages, their tiles, and the tile multiply of either team.
#include "docs/examples/hopper_matmul.hpp"
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"

#include <kiln/testing.hpp>

namespace kiln::test {
namespace {

/// Fills a tile from a matrix that is stored in the tile's order.
void fill_tile(Scope& s, const StridedTile& tile, const In<Number>& x) {
  const TileFormat& format = tile.format();
  const bool is_row_major = format.order == MatrixOrder::RowMajor;
  const int length = is_row_major ? format.columns : format.rows;
  for (const Int i : s.range(s.unit_pos(), x.len(), s.cube_dim().x)) {
    const Int line = i * x.vector_size() / length;
    const Int along = i * x.vector_size() % length;
    tile[is_row_major ? Coords2d{line, along} : Coords2d{along, line}] = x[i];
  }
}

TEST_CASE_FIXTURE(OnDevice, "a tile puts each element where TMA would") {
  const Kernel kernel{
      "lay_out", [](Scope& s, In<Number> x, Out<Number> y, MatrixOrder order, Swizzle swizzle) {
        const Shared memory =
            s.shared(f16, 64 * 128 / x.vector_size(), {.vector_size = x.vector_size()});
        fill_tile(s, {memory, 0, {64, 128, order, swizzle}}, x);
        s.barrier();
        for (const Int i : s.range(s.unit_pos(), y.len(), 128)) {
          y[i] = memory[i];
        }
      }};
  const Matrix x = Matrix::random(64, 128, f16);
  const Tensor y = stream.empty(f16, {64, 128});
  for (const Swizzle swizzle : all_swizzles) {
    for (const MatrixOrder order : both_orders) {
      const int lanes = order == MatrixOrder::RowMajor ? 2 : 8;
      kernel.launch(stream, Grid(1, 128), upload(x.stored(order).values, f16).vectorized(lanes),
                    y.vectorized(lanes), order, swizzle);
      check(y, x.stored(order).panels(f16, swizzle));
    }
  }
}

template <class Layout> void number_tiles(Scope& s, Out<Int> y) {
  const Shared memory = s.shared(i32, 2 * 16 * 16 / 4, {.vector_size = 4});
  const StageMemoryConfig config{i32, 16, 16, 8, 8, MatrixOrder::RowMajor, Swizzle::Bytes32, 2};
  const Int i = s.unit_pos();
  const Int tile = i / 16 % 4;
  const StageSlot stage{Shared<Number>(memory.value(), memory.len()), i / 64 * 64};
  Layout::expand_get_tile(s, stage, {tile / 2, tile % 2}, config)[{i % 16 / 2, i % 2 * 4}] =
      cast(i / 16, i32);
  s.barrier();
  y[i] = memory[i];
}

TEST_CASE_FIXTURE(OnDevice, "strided tiles follow their panels, and contiguous tiles their rows") {
  const Tensor y = stream.empty(i32, {512}).vectorized(4);
  Kernel{"strided", number_tiles<StridedTiling>}.launch(stream, Grid(1, 128), y);
  check(y, tabulate(512, [](auto i) { return std::array{0, 2, 1, 3, 4, 6, 5, 7}.at(i / 64); }));
  Kernel{"contiguous", number_tiles<ContiguousTiling>}.launch(stream, Grid(1, 128), y);
  check(y, tabulate(512, [](auto i) { return i / 64; }));
}

/// Where the first factor is when it is multiplied.
enum class Home : std::uint8_t { Stage, Registers };

struct TileCase {
  TileTeam team;
  int m;
  int n;
  Swizzle swizzle = Swizzle::Bytes128;
  MatrixOrder a_order = MatrixOrder::RowMajor;
  MatrixOrder b_order = MatrixOrder::RowMajor;
  int padding = 0;
  Home a_home = Home::Stage;
};

/// What the unit's plane holds of `a`. A small sum is there only to load it, beside a part of `b`.
std::vector<Number> fragments_of(Scope& s, const StridedTile& a, const StridedTile& b,
                                 TileTeam team) {
  const TileSum loader(s, TileTeam::Plane, sum_dtype(a.dtype()), 16, 16);
  const int step = elements_in(32, a.dtype());
  const int planes = team == TileTeam::Plane ? 1 : 4;
  std::vector<Number> fragments;
  for (int k = 0; k < a.format().columns / step; ++k) {
    for (int band = 0; band < a.format().rows / 16; band += planes) {
      const StridedTile rows = a.part({s.plane_pos() + band, k}, 16, step);
      fragments.push_back(loader.expand_load_factors(s, rows, b.part({0, k}, 16, step)).a.front());
    }
  }
  return fragments;
}

/// Each factor has two tiles of 64 bytes along k.
void multiply_stages(Scope& s, In<Number> a, In<Number> b, Out<Number> y, TileCase form) {
  const int k = elements_in(128, a.dtype());
  const auto stage_of = [&](const In<Number>& x, int rows, MatrixOrder order) {
    const StageMemory stages(s,
                             {x.dtype(), rows, k, rows, k, order, form.swizzle, 2, form.padding});
    const StridedTile tile = stages.expand_get_tile(s, 1);
    fill_tile(s, tile, x);
    return tile;
  };
  const StridedTile left = stage_of(a, form.m, form.a_order);
  const StridedTile right = stage_of(b, form.n, form.b_order);
  if (form.team == TileTeam::Warpgroup) {
    proxy_fence(s);
  }
  s.barrier();

  const TileSum sum(s, form.team, sum_dtype(a.dtype()), form.m, form.n);
  for (const Int half : s.range(2)) {
    const StridedTile rows = left.part({0, half}, form.m, k / 2);
    const StridedTile columns = right.part({0, half}, form.n, k / 2);
    if (form.a_home == Home::Stage) {
      sum.expand_multiply(s, rows, columns, half > 0);
    } else {
      sum.expand_multiply(s, fragments_of(s, rows, columns, form.team), columns, half > 0);
      sum.expand_wait(s);
    }
  }
  sum.expand_wait(s);
  if (y.vector_size() == 1) {
    sum.expand_for_each(s, [&](const Number& pair, const Int& row, const Int& column) {
      y[row * form.n + column] = lane(pair, 0);
      y[row * form.n + column + 1] = lane(pair, 1);
    });
    return;
  }
  const Shared memory =
      s.shared(y.dtype(), form.m * form.n / y.vector_size(), {.vector_size = y.vector_size()});
  const StridedTile staged(memory, 0, {form.m, form.n, MatrixOrder::RowMajor, Swizzle::Bytes64});
  for (const int half : {0, 1}) {
    sum.expand_store(s, staged.part({0, half}, form.m, form.n / 2), half * form.n / 2,
                     [](const Number& pair, const Int& row, const Int& column) {
                       return pair + cast(row - column, pair.dtype());
                     });
  }
  s.barrier();
  for (const Int i : s.range(s.unit_pos(), y.len(), s.cube_dim().x)) {
    y[i] = staged[{i * y.vector_size() / form.n, i * y.vector_size() % form.n}];
  }
}

struct WithTiles : OnDevice {
  /// With more than one lane, the result goes through `expand_store`.
  void check_tiles(StorageType dtype, const TileCase& form, StorageType result = f32,
                   int lanes = 1) const {
    INFO(name(dtype), ", ", form.m, "x", form.n, ", lines of ", line_bytes(form.swizzle));
    const Matrix a = Matrix::random(form.m, elements_in(128, dtype), dtype);
    const Matrix b = Matrix::random(form.n, a.columns, dtype);
    const Tensor y = stream.empty(result, {form.m, form.n});
    kernel.launch(stream, Grid(1, form.team == TileTeam::Plane ? 32 : warpgroup_size),
                  upload(a.stored(form.a_order).values, dtype).vectorized(elements_in(16, dtype)),
                  upload(b.stored(form.b_order).values, dtype).vectorized(elements_in(16, dtype)),
                  y.vectorized(lanes), form);
    const Values sums = product(a, b).values;
    check(y,
          tabulate(y.size(),
                   [&](auto i) {
                     return sums[i] + (lanes == 1 ? 0 : (i / form.n) - (i % form.n / 2 * 2));
                   }),
          {.absolute = 0.1});
  }

  const Kernel<decltype(multiply_stages)> kernel{"multiply_stages", multiply_stages};
};

TEST_CASE_FIXTURE(WithTiles, "a plane multiplies tiles of any order, swizzle and dtype" *
                                 doctest::test_suite("by architecture")) {
  if (lacks(Feature::TensorCores)) {
    return;
  }
  using enum MatrixOrder;
  check_tiles(f16, {TileTeam::Plane, 32, 48});
  check_tiles(f16, {TileTeam::Plane, 64, 32, Swizzle::Bytes64, ColumnMajor, ColumnMajor}, f32, 2);
  check_tiles(f16, {TileTeam::Plane, 16, 32, Swizzle::None, RowMajor, ColumnMajor, 1}, f32, 4);
  check_tiles(f16, {TileTeam::Plane, 16, 64, Swizzle::Bytes32, RowMajor, RowMajor, 8}, i16, 8);
  if (lacks(Feature::AsyncCopies)) {
    return;
  }
  check_tiles(bf16, {TileTeam::Plane, 16, 16, Swizzle::None, RowMajor, ColumnMajor});
  check_tiles(f32, {TileTeam::Plane, 16, 32, Swizzle::Bytes32});
  check_tiles(i8, {TileTeam::Plane, 32, 16}, i32);
  if (!lacks(Feature::Tma)) {
    check_tiles(e4m3, {TileTeam::Plane, 16, 64}, f16, 8);
  }
}

TEST_CASE_FIXTURE(WithTiles, "a warpgroup multiplies tiles of any order, swizzle and dtype") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  using enum MatrixOrder;
  check_tiles(f16, {TileTeam::Warpgroup, 128, 24});
  check_tiles(bf16, {TileTeam::Warpgroup, 128, 128, Swizzle::Bytes128, ColumnMajor, ColumnMajor},
              f16, 8);
  check_tiles(f16, {TileTeam::Warpgroup, 64, 32, Swizzle::None, ColumnMajor, RowMajor}, f32, 2);
  check_tiles(f32, {TileTeam::Warpgroup, 64, 8, Swizzle::Bytes32});
  check_tiles(i8, {TileTeam::Warpgroup, 64, 32, Swizzle::Bytes64}, i32, 2);
  check_tiles(f16, {TileTeam::Warpgroup, 64, 32, Swizzle::Bytes32, RowMajor, RowMajor, 8}, f32, 4);
}

TEST_CASE_FIXTURE(WithTiles, "either team multiplies a first factor that is in registers") {
  if (lacks(Feature::TensorCores)) {
    return;
  }
  using enum MatrixOrder;
  const auto held = [](TileTeam team, int m, int n) {
    return TileCase{team, m, n, Swizzle::Bytes128, RowMajor, RowMajor, 0, Home::Registers};
  };
  check_tiles(f16, held(TileTeam::Plane, 32, 48));
  if (!lacks(Feature::Warpgroups)) {
    check_tiles(bf16, held(TileTeam::Warpgroup, 128, 48));
    check_tiles(f32, held(TileTeam::Warpgroup, 64, 16));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a sum's runs are neighbours in a row, and cover it once") {
  const Kernel kernel{"runs", [](Scope& s, Out<Int> y) {
                        const TileSum sum(s, TileTeam::Plane, i32, 32, 64);
                        sum.expand_clear(s);
                        sum.expand_for_each(
                            s, y.vector_size(),
                            [](const Number& pair, const Int& row, const Int& column) {
                              const Int first = cast(row * 64 + column, i32);
                              return pair + join({first, first + 1});
                            },
                            [&](const Number& run, const Int& row, const Int& column) {
                              y[(row * 64 + column) / y.vector_size()] += cast(run.as<Int>(), i16);
                            });
                      }};
  for (const int lanes : {2, 4, 8}) {
    const Tensor y = upload(Values(32UL * 64, 1), i16);
    kernel.launch(stream, Grid(1, 32), y.vectorized(lanes));
    check(y, tabulate(y.size(), [](auto i) { return i + 1; }));
  }
}

TEST_CASE("a layout's check gives the rule that a configuration breaks") {
  const auto rule = [](const std::optional<InvalidConfigError>& error) -> std::string {
    return error ? error->what() : "none";
  };
  CHECK(rule(StridedTiling::check({f16, 128, 64, 64, 16})) == "none");
  CHECK(contains(rule(ContiguousTiling::check({f16, 128, 64, 64, 16})),
                 "each row of a contiguous tile has 32 bytes"));
  CHECK(contains(rule(StridedTiling::check({f16, 128, 32, 64, 16})),
                 "each row of a stage has 64 bytes"));
  CHECK(contains(rule(StridedTiling::check({f16, 128, 64, 48, 16})),
                 "cannot be cut into whole tiles of 48x16"));
  CHECK(contains(rule(StridedTiling::check({f16, 128, 64, 4, 16})),
                 "needs a multiple of 8 rows, not 4"));
  CHECK(contains(rule(StridedTiling::check({f16, 128, 64, 64, 4})),
                 "each row of a tile has 8 bytes"));
  CHECK(contains(rule(StridedTiling::check({.rows = 8, .columns = 64})),
                 "are from 1 to 65536, not 0"));
  CHECK(contains(rule(StridedTiling::check({index_type, 8, 64, 8, 64})), "cannot hold index"));
  StageMemoryConfig padded{
      .dtype = f16, .rows = 8, .columns = 64, .tile_rows = 8, .tile_columns = 64, .padding = 1};
  CHECK(contains(rule(StridedTiling::check(padded)), "with a swizzle a multiple of 8, not 1"));
  padded.swizzle = Swizzle::None;
  CHECK(rule(StridedTiling::check(padded)) == "none");
  CHECK(padded.bytes() == 9 * 128);
  CHECK(contains(rule(ContiguousTiling::check(padded)), "contiguous tiles have no padding"));
  padded.padding = -1;
  CHECK(contains(rule(StridedTiling::check(padded)), "the padding is from 0 to 65536 lines"));
}

TEST_CASE_FIXTURE(OnDry, "a stage whose check fails is refused before anything is compiled") {
  const Kernel kernel{"narrow", [](Scope& s) { const StageMemory stages(s, {f16, 8, 8, 8, 8}); }};
  CHECK_THROWS_AS(kernel.launch(stream, Grid(1, 32)), InvalidConfigError);
  CHECK(std::ranges::count(device.kernels(), "narrow", &CompiledKernel::name) == 0);
}

TEST_CASE_FIXTURE(OnDry,
                  "the lesson's matmul has no spill, no stack frame and no serialised wgmma") {
  const Tensor x = stream.empty(bf16, {4096, 4096});
  hopper::matmul(stream, x, x, stream.empty_like(x));
  const CompiledKernel kernel = device.kernels().back();
  REQUIRE(kernel.name() == "hopper_matmul");
  const testing::Verdict verdict = testing::fits(kernel, {});
  CHECK_MESSAGE(verdict, verdict.failure);
  CHECK(kernel.stats().registers == 168); // What the budgets of three warpgroups start from.
}

} // namespace
} // namespace kiln::test
