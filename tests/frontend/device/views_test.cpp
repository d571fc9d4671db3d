// Local arrays, shaped shared memory, and views of them and of tensors.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDevice, "each unit has its own local array, which any value can subscript") {
  const Kernel kernel{"local", [](Scope& s, Out<Int> y) {
                        const Int unit = s.unit_pos();
                        const Local counts = s.local(i32, 5, {.vector_size = 2});
                        for (int k = 0; k < counts.len(); ++k) {
                          counts[k] = 0;
                        }
                        for (const Int k : s.range(unit)) {
                          counts[k % 5] += s.constant({1, 10}, i32);
                        }
                        const View square = s.local(i32, {2, 2});
                        square[{unit % 2, 1}] = lane_sum(counts[unit % 5]);
                        y[unit] = square.permute({1, 0})[{1, unit % 2}] + lane(counts[0], 0);
                      }};
  const Tensor y = stream.empty(i32, {70});
  kernel.launch(stream, Grid(1, 70), y);
  check(y, tabulate(70, [](auto i) { return (i / 5 * 11) + ((i + 4) / 5); }));
}

/// Copies any view to a contiguous tensor.
void gather_view(Scope& s, const View<Int>& view, const Out<Int>& y) {
  for (const Int i : s.range(s.unit_pos(), view.len(), s.cube_dim().x)) {
    y[i] = view[view.coords_of(i)];
  }
}

TEST_CASE_FIXTURE(OnDevice, "a view follows a tensor's strides, in vectors along the last axis") {
  const Kernel kernel{"gather", [](Scope& s, In<Int> x, Out<Int> y) { gather_view(s, x, y); }};
  const auto gathered = [&](const Tensor& x) {
    const Tensor y = stream.empty(i32, {x.size()});
    kernel.launch(stream, Grid(1, 4), x, y.vectorized(x.vector_size()));
    return y;
  };
  const Tensor x = upload(iota(12), i32).reshape({3, 4});
  check(gathered(x.transpose()), {0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
  check(gathered(x.view({2, 3}, {-1, -2}, 11)), {11, 9, 7, 10, 8, 6});
  check(gathered(x.view({2, 2, 2}, {4, 0, 1})), {0, 1, 0, 1, 4, 5, 4, 5});
  check(gathered(x.view({2, 4}, {-8, 1}, 8).vectorized(2)), {8, 9, 10, 11, 0, 1, 2, 3});
  check(gathered(upload(iota(18), i32).reshape({3, 6}).vectorized(2)), iota(18));
  check(gathered(x.view({}, {}, 7)), {7});
  check(gathered(x.slice(1, 0, 0)), {});
}

TEST_CASE_FIXTURE(OnDevice, "slices, tiles, permutations and layouts compose") {
  using V = const View<Int>&;
  const auto check_view = [&](const Values& expected, const std::function<View<Int>(V)>& derive,
                              Location at = Location::current()) {
    const Kernel kernel{"derived",
                        [&](Scope& s, In<Int> x, Out<Int> y) { gather_view(s, derive(x), y); }};
    const Tensor y = stream.empty(i32, {std::ssize(expected)});
    kernel.launch(stream, Grid(1, 4), upload(iota(12), i32).reshape({3, 4}), y);
    check(y, expected, {}, at);
  };
  check_view({4, 5, 6, 7}, [](V x) { return x.slice(1, x.shape(0)).slice(0, 1); });
  check_view({5, 9, 6, 10, 7, 11}, [](V x) { return x.tile({1, 1}, {2, 3}).permute({1, 0}); });
  check_view({8, 1, 5, 9}, [](V x) { return x.permute({1, 0}).reshape(12).slice(2, 6); });
  check_view({0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11},
             [](V x) { return x.reshape({2, 2, 3}).permute({1, 2, 0}); });
  check_view({0, 2, 4, 5, 7, 9},
             [](V x) { return x.reshape(12).through(Layout::strided({2, 3}, {5, 2})); });
  check_view({3, 6, 9}, [](V x) {
    return x.through(
        {.shape = 3, .map = [](const std::vector<Int>& at) { return Coords{at[0], 3 - at[0]}; }});
  });
}

void blur(Scope& s, In<Float> x, Out<Float> y) {
  const View from = x;
  const View to = y;
  const Int row = s.absolute_pos(Axis::Y);
  const Int column = s.absolute_pos(Axis::X);
  const View window = from.tile({row - 1, column - 1}, {3, 3});
  Var total = s.constant(0, f32);
  for (const Int k : s.range(window.len())) {
    total += window.read_or(window.coords_of(k), 1000);
  }
  to.write_if_inside({row, column}, total + window.read_or({3, 0}, 0.5));
}

TEST_CASE_FIXTURE(OnDevice,
                  "a guarded access stops at the edge of a view and of each one under it") {
  // The image lies inside a larger tensor, where a stray access would find memory.
  const auto inner = [](const Tensor& whole) {
    return whole.reshape({5, 7}).slice(0, 1, 4).slice(1, 1, 6);
  };
  const auto is_inner = [](std::int64_t i) { return i >= 7 && i < 28 && i % 7 >= 1 && i % 7 < 6; };
  const Tensor y = stream.zeros(f32, {35});
  Kernel{"blur", blur}.launch(stream, Grid({2, 1}, {4, 4}), inner(upload(iota(35), f32)), inner(y));
  check(y, tabulate(35, [&](std::int64_t i) {
          Real total = 0.5;
          for (const int step : {-8, -7, -6, -1, 0, 1, 6, 7, 8}) {
            total += is_inner(i + step) ? i + step : 1000;
          }
          return is_inner(i) ? total : 0;
        }));
}

TEST_CASE_FIXTURE(OnDevice, "a coordinate that an index cannot hold is outside every view") {
  const Kernel kernel{"far", [](Scope& s, In<Int> x, In<Int> coords, Out<Int> y) {
                        y[s.unit_pos()] = View(x).read_or(coords[s.unit_pos()], -1);
                      }};
  const Tensor y = stream.empty(i32, {4});
  kernel.launch(stream, Grid(1, 4), upload({5, 6}, i32), upload({1, 0x1p32 + 1, -0x1p32, 2}, i64),
                y);
  check(y, {6, -1, -1, -1});
}

TEST_CASE_FIXTURE(OnDevice, "no coordinate or origin is so far that a guarded access overflows") {
  using V = const View<Int>&;
  using Route = std::function<std::pair<View<Int>, Coords>(V, const Int& far)>;
  // The first number leads to element 1, and the others lead outside.
  const auto check_route = [&](const Values& numbers, StorageType dtype, const Route& route,
                               Location at = Location::current()) {
    const Kernel kernel{"far", [&](Scope& s, In<Int> far, Out<Int> x, Out<Int> y) {
                          const auto [view, coords] = route(x, far[s.unit_pos()]);
                          y[s.unit_pos()] = view.read_or(coords, 99) +
                                            select(view.contains(coords), s.constant(100, i32), 0);
                          view.write_if_inside(coords, -1);
                        }};
    const Tensor x = upload(iota(8), i32);
    const Tensor y = stream.empty(i32, {std::ssize(numbers)});
    kernel.launch(stream, Grid(1, y.size()), upload(numbers, dtype), x, y);
    check(y, tabulate(y.size(), [](auto i) { return i == 0 ? 101 : 99; }), {}, at);
    check(x, {0, -1, 2, 3, 4, 5, 6, 7}, {}, at);
  };
  const Route in_tile = [](V x, const Int& far) { return std::pair{x.tile(1, 4), Coords(far)}; };
  const Route in_rows = [](V x, const Int& far) {
    return std::pair{x.reshape({2, 4}), Coords{far, 1}};
  };
  const Route at_origin = [](V x, const Int& far) { return std::pair{x.tile(far, 4), Coords(1)}; };
  for (const Route& route : {in_tile, in_rows, at_origin}) {
    check_route({0, 0x1p31 - 1, 0x1p30, -0x1p31}, i32, route);
    check_route({0, 0x1p32 - 1}, u32, route);
    check_route({0, 0x1p32, 0x1p63 - 1, -0x1p63}, i64, route);
    check_route({0, 0x1p32, UINT64_MAX}, u64, route);
  }
  const Kernel kernel{"long", [](Scope&, In<Int> x, Int far, Out<Int> y) {
                        y[0] = View(x).tile(4, INT32_MAX).read_or(far, 99);
                      }};
  const Tensor y = stream.empty(i32, {1});
  kernel.launch(stream, Grid(1, 1), upload(iota(8), i32), INT32_MAX - 1, y);
  check(y, {99});
}

TEST_CASE_FIXTURE(OnDevice, "a far subscript is reported by its coordinate, and is skipped") {
  const Kernel kernel{"stray", [](Scope&, Out<Int> y, Int row) {
                        View(y).reshape({2, 4}).tile({1, 0}, {1, 4})[{row, 0}] = 1;
                      }};
  const Tensor y = stream.zeros(i32, {8});
  for (const int row : {1 << 30, INT32_MAX, INT32_MIN}) {
    check_error(ErrorKind::KernelFault, "index " + std::to_string(row) + " is not in [0, 1)", [&] {
      kernel.launch(stream, Grid(1, 1), y, row);
      stream.synchronize();
    });
  }
  check(y, Values(8, 0));
}

void transpose_tiles(Scope& s, In<Number> x, Out<Number> y) {
  const View tile = s.shared(x.dtype(), {16, 17});
  const Int row = s.unit_pos(Axis::Y);
  const Int column = s.unit_pos(Axis::X);
  const Int top = s.cube_pos(Axis::Y) * 16;
  const Int left = s.cube_pos(Axis::X) * 16;
  tile[{row, column}] = View(x).read_or({top + row, left + column}, 0);
  s.barrier();
  View(y).tile({left, top}, {16, 16}).write_if_inside({row, column}, tile[{column, row}]);
}

TEST_CASE_FIXTURE(OnDevice, "shared memory with two axes transposes a ragged matrix") {
  constexpr std::int64_t rows = 21;
  constexpr std::int64_t columns = 35;
  const Tensor y = stream.empty(f16, {columns, rows});
  Kernel{"transpose", transpose_tiles}.launch(
      stream, Grid({3, 2}, {16, 16}), upload(iota(rows * columns), f16).reshape({rows, columns}),
      y);
  check(y, tabulate(y.size(), [](auto i) { return (i % rows * columns) + (i / rows); }));
}

TEST_CASE_FIXTURE(OnDevice,
                  "a cache hint changes no value" * doctest::test_suite("by architecture")) {
  constexpr std::array hints{CacheHint::Default, CacheHint::Streaming, CacheHint::L2Only,
                             CacheHint::NoAllocate, CacheHint::Keep};
  const Kernel kernel{"hints", [&](Scope& s, In<Number> x, Out<Number> y) {
                        Var i = s.unit_pos() * 15;
                        for (const CacheHint hint : hints) {
                          y.store(i, x.load(i, hint), hint);
                          y[i + 1] = x[i + 1] - x[i] + y.load(i, hint);
                          View(y).write_if_inside(i + 2, View(x).read_or(i + 2, 0, hint), hint);
                          i += 3;
                        }
                      }};
  for (const ir::Type type : std::initializer_list<ir::Type>{
           {i8}, {e4m3, 2}, {f16, 3}, {bf16, 8}, {f32}, {f32, 4}, {i64, 4}}) {
    const Values x = tabulate(std::int64_t{30} * type.lanes, [](auto i) { return (i % 13) - 6; });
    const Tensor y = stream.empty(type.dtype, {std::ssize(x)});
    kernel.launch(stream, Grid(1, 2), upload(x, type.dtype).vectorized(type.lanes),
                  y.vectorized(type.lanes));
    check(y, x);
  }
}

} // namespace
} // namespace kiln::test
