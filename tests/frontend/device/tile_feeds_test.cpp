// The kinds of feed, and unit-level code on a tile's runs.
#include "tests/frontend/tile_kernels.hpp"
#include "tests/support/fixtures.hpp"

#include <kiln/runtime/layout.hpp>
#include <kiln/tiles.hpp>

namespace kiln::test {
namespace {

struct OnFeeds : OnDevice {
  /// 0, 1, 2, ... up to what f16 holds exactly, and again.
  [[nodiscard]] Tensor counting(StorageType dtype, const Dims& shape) const {
    return upload(tabulate(element_count(shape), [](auto i) { return i % 2048; }), dtype)
        .reshape(shape);
  }
};

TEST_SUITE("by architecture") {

  TEST_CASE_FIXTURE(OnFeeds, "a gathered corner takes each vector from where its function says") {
    const Kernel kernel{
        "reversed", [](Scope& s, In<Float> x, Out<Float> y) {
          const Pipeline pipeline(s, {}, Feed{x, {12, 16}});
          const auto rows_from = [&](const Int& top) {
            return Corners{Corner::gathered([&x, top](const Int& row, const Int& column) {
              const Int from = 29 - (top + row);
              return GuardedOffset{((from * 16) + column) / x.vector_size(), from >= 0};
            })};
          };
          pipeline.for_each(
              s.range(0, 36, 12), rows_from,
              [&](const Int& top, const SharedTile& rows) { store(y, {top, 0}, load(rows)); });
        }};
    for (const int lanes : {1, 8}) {
      const Tensor y = stream.empty(f16, {36, 16});
      kernel.launch(stream, Grid(1), counting(f16, {30, 16}).vectorized(lanes), y);
      check(y, tabulate(y.size(),
                        [](auto i) { return i < 480 ? ((29 - (i / 16)) * 16) + (i % 16) : 0; }));
    }
  }

  TEST_CASE_FIXTURE(OnFeeds, "each step of each cube adds its product to the elements inside") {
    const Tensor x = upload(tabulate(3200, [](auto i) { return i / 16 % 5; }), f16);
    const Tensor y = upload(Values(std::size_t{50} * 60, 1), f32).reshape({50, 60});
    Kernel{"adding", add_products}.launch(stream, Grid(3), x.reshape({200, 16}), y);
    check(y, tabulate(y.size(), [](std::int64_t i) {
            std::int64_t sum = 1;
            for (std::int64_t row = i / 60; row < 200; row += 64) {
              sum += (row % 5) * (i % 5) * 16 * 3;
            }
            return sum;
          }));
  }

  TEST_CASE_FIXTURE(OnFeeds, "a row of a shared tile meets each row of an accumulator") {
    const Kernel kernel{"rows", [](Scope& s, In<Float> x, Out<Float> y) {
                          const SharedTile all = share(load(x, {{0, 0}, {40, 40}}));
                          const Accumulator like(s, f32, {16, 40});
                          store(y, {0, 0}, like + load_row(like, all, 13));
                          store(y, {16, 0}, like + load_row(like, all.transposed(), 13));
                        }};
    const Tensor y = stream.empty(f32, {32, 40});
    kernel.launch(stream, Grid(1), counting(f32, {40, 40}), y);
    check(y,
          tabulate(y.size(), [](auto i) { return i < 640 ? 520 + (i % 40) : (i % 40 * 40) + 13; }));
  }

  TEST_CASE_FIXTURE(OnFeeds, "a feed with a window gives what a tap sees") {
    const Kernel kernel{"taps", [](Scope& s, In<Float> x, Out<Float> y) {
                          const WindowAxis along{
                              .filter = 3, .stride = 2, .padding_before = 1, .padding_after = 1};
                          const Pipeline pipeline(s, {}, Feed{x, {16, 16}, {.window = {along}}});
                          pipeline.for_each(
                              s.range(3), [](const Int& tap) { return Corners{{0, 1, 0, tap}}; },
                              [&](const Int& tap, const SharedTile& pixels) {
                                store(y, {tap, 0, 0}, load(pixels));
                              });
                        }};
    const Tensor y = stream.empty(f16, {3, 16, 16});
    kernel.launch(stream, Grid(1), counting(f16, {3, 9, 8}), y);
    check(y, tabulate(y.size(), [](std::int64_t i) {
            const std::int64_t pixel = 1 + (i / 16 % 16); // Each image has 5.
            const std::int64_t at = (pixel % 5 * 2) - 1 + (i / 256);
            const bool is_inside = pixel < 15 && at >= 0 && at < 9 && i % 16 < 8;
            return is_inside ? (((pixel / 5 * 9) + at) * 8) + (i % 16) : 0;
          }));
  }

  TEST_CASE_FIXTURE(OnFeeds, "a feed that skips outer rows gives all the others") {
    const Kernel kernel{
        "rows", [](Scope& s, In<Float> x, Out<Float> y) {
          const Pipeline pipeline(
              s, {}, Feed{x, {32, 16}, {.is_shared_in_cluster = true, .skips_outer_rows = true}});
          pipeline.for_each(
              s.range(0, x.shape(0), 32), [](const Int& top) { return Corners{{top, 0}}; },
              [&](const Int& top, const SharedTile& rows) {
                store(y, {s.cube_pos(), top, 0}, load(rows));
              });
        }};
    for (const std::int64_t rows : {1, 16, 32, 45, 120}) {
      const Tensor y = stream.empty(f16, {2, rows, 16});
      const int cluster = device.target().max_cubes_per_cluster > 1 ? 2 : 1;
      kernel.launch(stream, Grid(2, 128, cluster), counting(f16, {rows, 16}), y);
      check(y, tabulate(y.size(), [&](auto i) { return i % (rows * 16); }));
    }
  }

  TEST_CASE_FIXTURE(OnFeeds, "a lone accumulator may be changed between its products") {
    const Kernel kernel{"doubling", [](Scope& s, In<Float> x, Out<Float> y) {
                          const Pipeline pipeline(s, {}, Feed{x, {32, 32}});
                          Accumulator sum(s, f32, {32, 32});
                          pipeline.for_each(
                              s.range(3), [](const Int& /*step*/) { return Corners{{0, 0}}; },
                              [&](const SharedTile& ones) {
                                sum *= 2;
                                sum.add_dot(ones, ones);
                              });
                          store_final(y, {0, 0}, sum);
                        }};
    const Tensor y = stream.empty(f32, {32, 32});
    kernel.launch(stream, Grid(1), upload(Values(1024, 1), f16).reshape({32, 32}), y);
    check(y, Values(1024, 7 * 32));
  }
}

TEST_CASE_FIXTURE(OnFeeds, "a function of runs gets each run once, with its coordinates") {
  const Kernel kernel{"runs", [](Scope& s, In<Float> x, Out<Float> y, Out<Int> visits) {
                        const std::array tiles{load(x, {{0, 0}, {5, 24}})};
                        store(y, {0, 0},
                              map_runs(tiles, [&](auto runs, const Int& row, const Int& column) {
                                s.assert_(row < 5, "the run is no padding");
                                return runs[0] - lane(runs[0], 0) + cast((row * 24) + column, f32);
                              }));
                        for_each_run(tiles, [&](auto runs, const Int& row, const Int& /*column*/) {
                          atomic_add(visits[row], runs[0].vector_size());
                        });
                      }};
  const Tensor y = stream.empty(f32, {5, 24});
  const Tensor visits = stream.zeros(i32, {5});
  kernel.launch(stream, Grid(1, 64), counting(f32, {5, 24}), y, visits);
  check(y, tabulate(120, [](auto i) { return i; }));
  check(visits, Values(5, 24));
}

TEST_CASE("warpgroups that take turns go from one loop to the next in any order") {
  const Kernel kernel{"loops", [](Scope& s, In<Float> x, Out<Float> y) {
                        const Pipeline pipeline(s, {}, Feed{x, {128, 16}});
                        const Accumulator sum(s, f32, {128, 128});
                        for (const Int steps : s.range(4).unroll(1)) {
                          pipeline.for_each(
                              s.range(steps % 3),
                              [](const Int& /*step*/) { return Corners{{0, 0}}; },
                              [&](const SharedTile& rows) {
                                const Accumulator first = dot_async(rows, rows);
                                const Accumulator second = dot_async(rows, rows);
                                sum.set(sum + first + second);
                              });
                        }
                        store(y, {0, 0}, sum);
                      }};
  for (const std::uint64_t seed : {1U, 2U, 3U}) {
    const Stream stream = Device::open("sim", {.simulator = {.seed = seed}}).stream();
    const Tensor y = stream.empty(f32, {128, 128});
    const Tensor x = ops::cast(stream, stream.upload(std::vector<float>(2048, 1)), f16);
    kernel.launch(stream, Grid(1), x.reshape({128, 16}), y);
    CHECK(std::ranges::count(stream.download<float>(y), 3 * 2 * 16) == y.size());
  }
}

} // namespace
} // namespace kiln::test
