// Tiles in registers: functions, broadcasting, boxes, reductions, teams and unit-level code.
#include "tests/support/fixtures.hpp"

#include <kiln/tensor_cores.hpp>
#include <kiln/tiles.hpp>

#include <cmath>

namespace kiln::test {
namespace {

using TileBody = std::function<void(Scope&, const In<Number>&, const Out<Number>&)>;

void run_tiles(const Stream& stream, const Grid& grid, const Tensor& x, const Tensor& y,
               const TileBody& body) {
  const Kernel kernel{"tiles",
                      [&](Scope& s, In<Number> from, Out<Number> to) { body(s, from, to); }};
  kernel.launch(stream, grid, x, y);
}

TEST_CASE_FIXTURE(OnDevice, "a function gives each element of a tile what it gives a handle") {
  const auto formula = [](const auto& x, const auto& count) {
    const auto positive = abs(x) + 1;
    const auto curve = fma(sqrt(positive), approx::exp2(floor(x)), -log(positive) / 3);
    const auto bits = popcount(cast(count, u32) << 2) + (reinterpret(positive, u32) >> 30);
    return select(!(x > 1) || is_nan(x), ops::gelu(curve), clamp(x, 2, 3)) + cast(bits, f32);
  };
  const Tensor x =
      upload(tabulate(35, [](auto i) { return Real(i - 17) / 4; }), f32).reshape({5, 7});
  const Tensor by_tiles = stream.empty_like(x);
  const Tensor by_units = stream.empty_like(x);
  run_tiles(stream, Grid(1), x, by_tiles, [&](Scope& s, const auto& from, const auto& to) {
    store(to, {0, 0}, formula(load(from, {{0, 0}, {5, 7}}), column_indices(s, 7)));
  });
  run_tiles(stream, Grid(1, 35), x, by_units, [&](Scope& s, const auto& from, const auto& to) {
    to[s.unit_pos()] = formula(Float(from[s.unit_pos()].value()), s.unit_pos() % 7);
  });
  check(by_tiles, download(by_units), {.relative = 1e-6});
}

TEST_CASE_FIXTURE(OnDevice, "a row and a column of any layout broadcast to a matrix") {
  const Tensor y = stream.empty(i32, {24, 80});
  run_tiles(stream, Grid(1), upload(iota(80), i32), y,
            [](Scope&, const auto& from, const auto& to) {
              const Tile column = load(from, {{0}, {24}}).transposed();
              store(to, {0, 0}, (column * 100) + load(from, {{0}, {80}}));
            });
  check(y, tabulate(y.size(), [](auto i) { return (i / 80 * 100) + (i % 80); }));
}

TEST_CASE_FIXTURE(OnDevice, "the maximum of a ragged tile of negative numbers is not its padding") {
  for (const std::int64_t width : {1, 3, 80, 176, 192, 1000}) {
    const Tensor x = upload(tabulate(3 * width, [](auto i) { return -2 - i; }), f32);
    const Tensor y = stream.empty(f32, {3, 1});
    run_tiles(stream, Grid(1, 96), x.reshape({3, width}), y,
              [&](Scope&, const auto& from, const auto& to) {
                store(to, {0, 0}, load(from, {{0, 0}, {3, width}}).max(-1));
              });
    check(y, {-2, -2.0L - width, -2.0L - (2 * width)});
  }
}

TEST_CASE_FIXTURE(OnDevice, "padding never reaches a division or a user's function") {
  const Tensor y = stream.empty(i32, {5});
  run_tiles(stream, Grid(1), upload({1, 2, 3, 4, 6}, i32), y,
            [](Scope& s, const auto& from, const auto& to) {
              const Tile before =
                  map({column_indices(s, 5)}, [&](const Int& i) { return from[i]; });
              store(to, {0}, (12 / load(from, {{0}, {5}})) + (24 / before));
            });
  check(y, {36, 18, 12, 9, 6});
}

TEST_CASE_FIXTURE(OnDevice,
                  "a box that is larger than its tensor gives the fill, and skips stores") {
  const Tensor y = stream.zeros(f16, {4, 4});
  run_tiles(stream, Grid(1), upload({1, 2, 3, 4}, f16).reshape({2, 2}).transpose(),
            y.slice(1, 0, 3), [](Scope&, const auto& from, const auto& to) {
              store(to, {-1, -1}, load(from, {{-2, -2}, {64, 64}}, 9));
            });
  check(y, {9, 9, 9, 0, 9, 1, 3, 0, 9, 2, 4, 0, 9, 9, 9, 0});
}

TEST_CASE_FIXTURE(OnDevice, "a box that is any distance away touches nothing") {
  const Tensor x = upload(iota(64), f32).reshape({8, 8});
  const Tensor y = stream.zeros(f32, {8, 8});
  const Kernel kernel{"far", [](Scope&, In<Float> from, Out<Float> to, Int row) {
                        store(to, {row, 0}, load(from, {{0, 0}, {8, 8}}));
                        store(to, {0, 0}, load(from, {{row, 0}, {1, 8}}, 5));
                      }};
  for (const std::int64_t row : {std::int64_t{1} << 32, -(std::int64_t{1} << 61)}) {
    kernel.launch(stream, Grid(1), x, y, row);
    check(y, tabulate(64, [](auto i) { return i < 8 ? 5 : 0; }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "one kernel serves aligned and unaligned tensors in any order") {
  const Kernel kernel{"twice", [](Scope&, In<Float> from, Out<Float> to) {
                        store(to, {0}, load(from, {{0}, {64}}) * 2);
                      }};
  const Tensor x = upload(iota(200), f32);
  for (const auto& [start, step] : {std::pair{0, 1}, {1, 1}, {0, 2}, {2, 1}, {0, 1}}) {
    const Tensor y = stream.empty(f32, {64});
    kernel.launch(stream, Grid(1), x.slice(0, start, start + (64 * step), step), y);
    check(y, tabulate(64, [&](auto i) { return 2 * (start + (i * step)); }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a tile that many units hold is added once, and visited once") {
  const Tensor y = stream.zeros(i32, {4});
  run_tiles(stream, Grid(2, 256), upload({1, 2, 3}, i32), y,
            [](Scope&, const auto& from, const auto& to) {
              const Tile x = load(from, {{0}, {3}});
              atomic_add(to, {0}, x);
              for_each({x}, [&](const Int& element) { atomic_add(to[3], element); });
            });
  check(y, {2, 4, 6, 12});
}

TEST_CASE_FIXTURE(OnDevice, "loads and stores of one tensor take effect in the order of the code") {
  const Kernel kernel{"in_place", [](Scope& s, Out<Float> y, Out<Float> z) {
                        const Box row{{0, 0}, {1, 64}};
                        for ([[maybe_unused]] const Int lap : s.range(3)) {
                          const Tile more = load(y, row) + 1; // Each element is in many units.
                          store(y, row, more);
                          store(z, {0, 0}, load(z, {{0, 0}, {64, 64}}).transposed() + more);
                        }
                        atomic_add(y, {0, 1}, load(y, row));
                      }};
  const Tensor y = stream.zeros(f32, {1, 64});
  const Tensor z = stream.zeros(f32, {64, 64});
  kernel.launch(stream, Grid(1), y, z);
  check(y, tabulate(64, [](auto i) { return i == 0 ? 3 : 6; }));
  check(z, Values(z.size(), 6));
}

TEST_CASE_FIXTURE(OnDevice, "a tile may be stored over the input that it came from") {
  const Kernel kernel{"transpose", [](Scope& /*s*/, In<Float> x, Out<Float> y) {
                        store(y, {0, 0}, load(x, {{0, 0}, {2, 2}}).transposed());
                      }};
  const Tensor x = upload({1, 2, 3, 4}, f32).reshape({2, 2});
  kernel.launch(stream, Grid(1, 256), x, x);
  check(x, {1, 3, 2, 4});
}

TEST_CASE_FIXTURE(OnDevice, "a long chain of arithmetic on indices expands each step once") {
  constexpr int steps = 60;
  const Kernel kernel{"hash", [](Scope& s, Out<Int> y) {
                        std::vector<Tile> chain{cast(column_indices(s, 64), u32)};
                        for (int step = 0; step < steps; ++step) {
                          chain.push_back((chain.back() * 5) ^ (chain.back() >> 7));
                        }
                        const Shared staged = s.shared(u32, 64);
                        store(staged, {0}, chain.back());
                        store(y, {0}, load(staged, {{0}, {64}}));
                      }};
  const Tensor y = stream.empty(u32, {64});
  kernel.launch(stream, Grid(1), y);
  check(y, tabulate(64, [](auto i) {
          auto hash = static_cast<std::uint32_t>(i);
          for (int step = 0; step < steps; ++step) {
            hash = (hash * 5) ^ (hash >> 7);
          }
          return hash;
        }));
}

TEST_CASE_FIXTURE(OnDevice, "a gather fills a row whose number is as far as can be") {
  const Kernel kernel{"far", [](Scope& /*s*/, In<Float> x, In<Int> rows, Out<Float> y) {
                        store(y, {0, 0}, gather(x, {{1, 0}, {2, 1}}, load(rows, {{0}, {2}}), 9));
                      }};
  const Tensor y = stream.empty(f32, {2, 1});
  const std::vector<std::int64_t> rows{std::numeric_limits<std::int64_t>::max(), 0};
  kernel.launch(stream, Grid(1), upload({1, 2}, f32).reshape({2, 1}), stream.upload(rows), y);
  check(y, {9, 2});
}

TEST_CASE_FIXTURE(OnDevice, "a gather takes rows by their indices, and fills those outside") {
  const Tensor y = stream.empty(f32, {4, 8});
  const Kernel kernel{"rows", [](Scope&, In<Float> table, In<Int> indices, Out<Float> to) {
                        const Tile rows = load(indices, {{0}, {4}});
                        store(to, {0, 0}, gather(table, {{0, 0}, {4, 8}}, rows, -1));
                      }};
  kernel.launch(stream, Grid(1), upload(iota(24), f32).reshape({3, 8}),
                upload({2, 0x1p32, 0, -1}, i64), y);
  check(y, tabulate(32, [](auto i) { return i / 8 % 2 == 1 ? -1 : i ^ 16; }));
}

TEST_CASE_FIXTURE(OnDevice, "narrow floats are summed in f32") {
  const Tensor y = stream.empty(bf16, {1});
  run_tiles(stream, Grid(1), upload(Values(1024, 1), bf16), y,
            [](Scope&, const auto& from, const auto& to) {
              const Tile x = load(from, {{0}, {1024}});
              to[0] = x.sum(0).item() + x.cumsum(0).max(0).item();
            });
  check(y, {2048});
}

TEST_CASE_FIXTURE(OnDevice, "a scan of two tiles solves a recurrence") {
  struct Affine {
    Int factor;
    Int term;
  };
  const auto then = [](const Affine& first, const Affine& second) {
    return Affine{first.factor * second.factor, (first.term * second.factor) + second.term};
  };
  const Tensor y = stream.empty(i32, {600});
  run_tiles(stream, Grid(1, 64), upload(iota(600), i32), y,
            [&](Scope&, const auto& from, const auto& to) {
              const Tile x = load(from, {{0}, {600}});
              store(to, {0}, scan<Affine>({(x % 7 % 3) - 1, x}, 0, then)[1]);
            });
  Values expected;
  for (int i = 0; i < 600; ++i) {
    expected.push_back(i + (i == 0 ? 0 : expected.back() * ((i % 7 % 3) - 1)));
  }
  check(y, expected);
}

TEST_CASE_FIXTURE(OnDevice, "units and tiles hand each other values through shared memory") {
  const Tensor y = stream.empty(i32, {64});
  run_tiles(stream, Grid(1, 64), upload(iota(64), i32), y,
            [](Scope& s, const auto& from, const auto& to) {
              const View square = s.shared(from.dtype(), {8, 8});
              const View sums = s.shared(from.dtype(), {1, 8});
              square[square.coords_of(s.unit_pos())] = from[s.unit_pos()];
              s.barrier();
              store(sums, {0, 0}, load(square, {{0, 0}, {8, 8}}).sum(0));
              s.barrier();
              to[s.unit_pos()] = sums[{0, s.unit_pos() % 8}];
            });
  check(y, tabulate(64, [](auto i) { return 224 + (8 * (i % 8)); }));
}

TEST_CASE_FIXTURE(OnDevice, "a branch on a reduction, or on the team, is no divergence") {
  const Tensor y = stream.zeros(i32, {2, 1});
  run_tiles(stream, Grid(1, 128), upload(iota(1024), i32).reshape({2, 512}), y,
            [](Scope& s, const auto& from, const auto& to) {
              const Team team(s, 64);
              with_team(team, [&] {
                s.if_(team.pos() == 1, [&] {
                  const Tile x = load(from, {{team.pos(), 0}, {1, 512}});
                  s.if_(x.max(1).item() > 1000, [&] { store(to, {team.pos(), 0}, x.min(1)); });
                });
              });
            });
  check(y, {0, 512});
}

TEST_CASE_FIXTURE(OnDevice, "each role reduces its own tiles") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  const Tensor y = stream.empty(i32, {2});
  run_tiles(
      stream, Grid(1, 384), upload(iota(4096), i32), y,
      [](Scope& s, const auto& from, const auto& to) {
        const auto few = [&](const Int&) { store(to, {0}, load(from, {{0}, {1024}}).sum(0)); };
        const auto all = [&](const Int&) { store(to, {1}, load(from, {{0}, {4096}}).max(0)); };
        split_roles(s, {{.warpgroups = 1, .body = few}, {.warpgroups = 2, .body = all}});
      });
  check(y, {523776, 4095});
}

} // namespace
} // namespace kiln::test
