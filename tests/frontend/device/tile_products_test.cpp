// Accumulators and pipelines. The factors are small integers, so every product is exact.
#include "tests/support/fixtures.hpp"

#include <kiln/tiles.hpp>

namespace kiln::test {
namespace {

Real left_factor(std::int64_t row, std::int64_t k) { return ((row * 7 + k * 3) % 5) - 2; }
Real right_factor(std::int64_t row, std::int64_t k) { return ((row * 2 + k * 5) % 7) - 3; }

struct OnTileProducts : OnDevice {
  [[nodiscard]] Tensor factor(Real (*element)(std::int64_t, std::int64_t), StorageType dtype,
                              std::int64_t rows, std::int64_t depth) const {
    const auto at = [&](std::int64_t i) { return element(i / depth, i % depth); };
    return upload(tabulate(rows * depth, at), dtype).reshape({rows, depth});
  }

  static Values product(std::int64_t m, std::int64_t n, std::int64_t depth, Real times = 1) {
    return tabulate(m * n, [&](std::int64_t i) {
      Real sum = 0;
      for (std::int64_t k = 0; k < depth; ++k) {
        sum += left_factor(i / n, k) * right_factor(i % n, k);
      }
      return sum == 0 ? 0 : sum * times;
    });
  }
};

struct TileSizes {
  int rows;
  int columns;
  int stages;
};

/// It takes only the first `depth` columns of its factors.
void tiled_product(Scope& s, In<Float> a, In<Float> b, Out<Float> c, Int depth, TileSizes sizes) {
  const Pipeline pipeline(s, {.stages = sizes.stages}, Feed{a, {sizes.rows, 32}},
                          Feed{b, {sizes.columns, 32}});
  pipeline.for_each_tile(c, {sizes.rows, sizes.columns}, [&](const Int& row, const Int& column) {
    const Accumulator sum(s, f32, {sizes.rows, sizes.columns});
    pipeline.for_each(
        s.range(0, depth, 32), [&](const Int& k) { return Corners{{row, k}, {column, k}}; },
        [&](const SharedTile& left, const SharedTile& right) { sum.add_dot(left, right); });
    store(c, {row, column}, sum);
  });
}

TEST_SUITE("by architecture") {

  TEST_CASE_FIXTURE(OnTileProducts, "a pipeline of any number of steps serves several tiles") {
    const Kernel kernel{"product", tiled_product};
    // With two rows of tiles the cubes make pairs, and with three they do not.
    for (const std::int64_t m : {128, 150}) {
      for (const int steps : {0, 1, 2, 3, 4, 7}) {
        CAPTURE(steps);
        const Tensor c = stream.empty(f32, {m, 72});
        kernel.launch(stream, Grid(2), factor(left_factor, f16, m, 256),
                      factor(right_factor, f16, 72, 256), c, 32 * steps, TileSizes{64, 32, 3});
        check(c, product(m, 72, 32L * steps));
      }
    }
  }

  TEST_CASE_FIXTURE(OnTileProducts, "tiles may be 80, 176 and 192 wide") {
    const Kernel kernel{"product", tiled_product};
    for (const TileSizes sizes :
         {TileSizes{64, 80, 2}, {128, 176, 2}, {192, 192, 2}, {80, 24, 1}}) {
      CAPTURE(sizes.columns);
      const Tensor c = stream.empty(f32, {130, 200});
      kernel.launch(stream, Grid(3), factor(left_factor, f16, 130, 64),
                    factor(right_factor, f16, 200, 64), c, 64, sizes);
      check(c, product(130, 200, 64));
    }
  }

  TEST_CASE_FIXTURE(OnTileProducts, "a transposed sum is stored tile after tile") {
    const Kernel kernel{
        "swapped", [](Scope& s, In<Float> a, In<Float> b, Out<Float> c, int rows) {
          const Pipeline pipeline(s, {}, Feed{a, {rows, 32}}, Feed{b, {128, 32}});
          pipeline.for_each_tile(c, {rows, 128}, [&](const Int& row, const Int& column) {
            pipeline.fetch(
                {{row, 0}, {column, 0}}, [&](const SharedTile& left, const SharedTile& right) {
                  store(c, {row, column}, cast(dot(right, left), c.dtype()).transposed());
                });
          });
        }};
    for (const int rows : {16, 48, 80}) {
      for (const StorageType dtype : {f16, f32}) {
        INFO(rows, " rows of ", name(dtype));
        const Tensor c = stream.empty(dtype, {100, 200});
        kernel.launch(stream, Grid(1), factor(left_factor, f16, 100, 32),
                      factor(right_factor, f16, 200, 32), c, rows);
        check(c, product(100, 200, 32));
      }
    }
  }

  TEST_CASE_FIXTURE(OnTileProducts, "two products go into one accumulator, in every dtype") {
    const Kernel kernel{"twice", [](Scope& s, In<Number> a, In<Number> b, Out<Number> c) {
                          const Accumulator sum(s, c.dtype(), {64, 16}, {.tf32 = true});
                          const SharedTile right = share(load(b, {{0, 0}, {16, 32}}));
                          const Tile left = load(a, {{0, 0}, {64, 32}});
                          sum.add_dot_async(left, right);
                          sum.add_dot_async(left, right);
                          store(c, {0, 0}, sum);
                        }};
    for (const auto [a, b, sum] : std::vector<std::array<StorageType, 3>>{{f16, f16, f32},
                                                                          {bf16, bf16, f32},
                                                                          {f32, f32, f32},
                                                                          {f64, f64, f64},
                                                                          {e4m3, e5m2, f32},
                                                                          {i8, i8, i32}}) {
      CAPTURE(name(a));
      const Tensor c = stream.empty(sum, {64, 16});
      kernel.launch(stream, Grid(1), factor(left_factor, a, 64, 32),
                    factor(right_factor, b, 16, 32), c);
      check(c, product(64, 16, 32, 2));
    }
  }

  TEST_CASE_FIXTURE(OnTileProducts,
                    "an outer step's tile lasts until an inner loop's products end") {
    const Kernel kernel{"nested", [](Scope& s, In<Float> a, In<Float> b, Out<Float> c) {
                          const Feed outer(a, {64, 64}, {.stages = 1});
                          const Feed inner(b, {16, 64});
                          const Pipeline pipeline(s, {}, outer, inner);
                          for (const Int row : s.range(0, a.shape(0), 64)) {
                            const Accumulator sum(s, f32, {64, 16});
                            pipeline.fetch({outer.at({row, 0})}, [&](const SharedTile& left) {
                              pipeline.for_each(
                                  s.range(2),
                                  [&](const Int& /*lap*/) { return Corners{inner.at({0, 0})}; },
                                  [&](const SharedTile& right) { sum.add_dot(left, right); });
                            });
                            store(c, {row, 0}, sum);
                          }
                        }};
    const Tensor c = stream.empty(f32, {256, 16});
    kernel.launch(stream, Grid(1), factor(left_factor, f16, 256, 64),
                  factor(right_factor, f16, 16, 64), c);
    check(c, product(256, 16, 64, 2));
  }

} // TEST_SUITE

TEST_CASE_FIXTURE(OnTileProducts, "a matrix of rows and columns takes the layout of a product") {
  const Kernel kernel{
      "masked", [](Scope& s, In<Float> a, In<Float> b, In<Int> lengths, Out<Float> c) {
        const Tile length = load(lengths, {{0}, {64}});
        const Tile is_kept = cast(column_indices(s, 64), i32) < length.transposed();
        const Tile scales = cast(length.transposed() * length, f32);
        const Tile sum = dot(load(a, {{0, 0}, {64, 16}}), load(b, {{0, 0}, {64, 16}}));
        store(c, {0, 0}, select(is_kept, sum + scales, -1));
      }};
  const Tensor c = stream.empty(f32, {64, 64});
  kernel.launch(stream, Grid(1), factor(left_factor, f16, 64, 16),
                factor(right_factor, f16, 64, 16),
                upload(tabulate(64, [](auto i) { return i; }), i32), c);
  const Values sums = product(64, 64, 16);
  check(c, tabulate(c.size(), [&](auto i) {
          const auto [row, column] = std::div(i, std::int64_t{64});
          return column < row ? sums[i] + (row * column) : -1;
        }));
}

TEST_CASE_FIXTURE(OnTileProducts,
                  "tuning tries each configuration, and skips one that is too large") {
  const Kernel kernel{"product", tiled_product};
  const ConfigTuner<TileSizes> tuner("tiled product", {{64, 32, 2}, {64, 64, 3}, {4096, 4096, 2}});
  const Tensor a = factor(left_factor, f16, 100, 64);
  const Tensor b = factor(right_factor, f16, 72, 64);
  const Tensor c = stream.empty(f32, {100, 72});
  const auto launch = [&](const Stream& on, TileSizes sizes, std::span<const Tensor> outputs) {
    kernel.launch(on, Grid(2), a, b, outputs[0], 64, sizes);
  };
  tuner.run(stream, {}, {&c, 1}, launch, Tuning::Always);
  check(c, product(100, 72, 64));
  CHECK(tuner.choice(device, {}).rows == 64);
  const std::vector<TuningReport> reports = tuning_reports(device);
  const auto own = std::ranges::find(reports, "tiled product", &TuningReport::operation);
  REQUIRE((own != reports.end()) == is_native()); // The simulator never tunes.
  if (own != reports.end()) {
    CHECK(own->trials.at(1).candidate == "{64, 64, 3}");
    CHECK(own->trials.at(1).microseconds.has_value());
    CHECK(own->trials.at(2).outcome == Trial::Outcome::Skipped);
  }
}

TEST_CASE_FIXTURE(OnTileProducts, "f32 is multiplied in full unless tf32 is asked for") {
  const Kernel kernel{"square", [](Scope&, In<Float> a, Out<Float> c) {
                        const Tile x = load(a, {{0, 0}, {64, 8}});
                        store(c, {0, 0}, dot(x, x));
                      }};
  const Tensor c = stream.empty(f32, {1, 1});
  kernel.launch(stream, Grid(1), upload({2049}, f32).reshape({1, 1}), c);
  check(c, {2049.0L * 2049});
}

TEST_CASE_FIXTURE(OnTileProducts, "a feed's end keeps what lies past it out of a product") {
  const Kernel kernel{
      "weighted", [](Scope& s, In<Float> v, Out<Float> c, Int length) {
        const Feed values(v, {16, 16});
        const Tile ones = full(s, {16, 16}, 1, f16);
        Pipeline(s, {}, values).fetch({values.at({0, 0}, {length})}, [&](const SharedTile& value) {
          store(c, {0, 0}, dot(ones, value.transposed()));
        });
      }};
  const Tensor v = upload(tabulate(256, [](auto i) { return i < 48 ? 1 : not_a_number; }), f16);
  const Tensor c = stream.empty(f32, {16, 16});
  kernel.launch(stream, Grid(1), v.reshape({16, 16}), c, 3);
  check(c, Values(256, 3));
}

TEST_CASE_FIXTURE(OnTileProducts, "a kernel's own code never sees a pipeline's loader") {
  const Kernel kernel{"count", [](Scope& s, In<Float> x, In<Int> pages, Out<Float> y) {
                        const Pipeline pipeline(s, {}, Feed{x, {16, 16}});
                        s.if_(s.cube_pos() == 1, [&] { s.return_(); });
                        TileVar total = full(s, {16, 16}, 0, f32);
                        pipeline.for_each(
                            s.range(2, -1, -1),
                            [&](const Int& i) { return Corners{{pages[i] * 16, 0}}; },
                            [&](const Int& i, const SharedTile& page) {
                              total += load(page) * cast(i + 1, f32);
                              atomic_add(y[1], cube_sum(s.constant(1, f32)));
                            });
                        store(y, {0}, total.get().sum(0).sum(1));
                      }};
  const Tensor y = stream.zeros(f32, {2});
  const Tensor x = upload(tabulate(1024, [](auto i) { return i / 256; }), f32);
  kernel.launch(stream, Grid(2, 128), x.reshape({64, 16}), upload({3, 0, 2}, i32), y);
  check(y, {256 * (3 + 0 + 6), 3 * 128 * 128});
}

TEST_CASE_FIXTURE(OnTileProducts, "a corner may come from an atomic or from an earlier loop") {
  const Kernel kernel{"chase", [](Scope& s, In<Int> x, Out<Int> y) {
                        const Pipeline pipeline(s, {}, Feed{x, {16, 16}});
                        Var page = s.constant(0, i32);
                        for (const Int hop : s.range(3)) {
                          pipeline.fetch({{page * 16, 0}}, [&](const SharedTile& tile) {
                            page = load(tile).max(0).max(1).item().as<Int>();
                          });
                          y[hop] = page;
                        }
                      }};
  const Tensor y = stream.empty(i32, {3});
  const Tensor x = upload(tabulate(1024, [](auto i) { return (i / 256 + 3) % 4; }), i32);
  kernel.launch(stream, Grid(1), x.reshape({64, 16}), y);
  check(y, {3, 2, 1});
}

TEST_CASE_FIXTURE(OnTileProducts,
                  "a walk gives each batch's tiles once, and reads what it stored") {
  const Kernel kernel{"batches", [](Scope& s, In<Float> a, Out<Float> c) {
                        const Pipeline pipeline(s, {}, Feed{a, {64, 16}});
                        const auto add = [&](const std::vector<Int>& batch, const Int& row,
                                             const Int& column) {
                          pipeline.fetch({{0, 0}}, [&](const SharedTile& ones) {
                            const Coords at{batch[0], batch[1], row, column};
                            const Accumulator sum = dot(ones, ones);
                            store(c, at, sum);
                            const Tile stored = load(c, {at, {64, 64}});
                            store(c, at, stored + cast((batch[0] * 3) + batch[1], f32));
                          });
                        };
                        pipeline.for_each_tile(c, {64, 64}, add);
                      }};
  const Tensor c = stream.empty(f32, {2, 3, 70, 68});
  kernel.launch(stream, Grid(4), upload(Values(1024, 1), f16).reshape({64, 16}), c);
  check(c, tabulate(c.size(), [](auto i) { return 16 + (i / (70 * 68)); }));
}

} // namespace
} // namespace kiln::test
