// Vectors of a view: at any alignment, over its edges, and through every kind of layout.
#include "tests/support/fixtures.hpp"
#include "tests/support/random_views.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::test {
namespace {

constexpr int outside = 0;

/// Each row of `y` becomes that of `x`, moved by `shift` columns. Vectors start at column -1.
void shift_rows(Scope& s, In<Number> x, Out<Number> y, Int shift, int lanes, CacheHint hint) {
  const View from = x;
  const View to = y;
  const Int row = s.cube_pos();
  for (const Int column :
       s.range((s.unit_pos() * lanes) - 1, to.shape(1), s.cube_dim().x * lanes)) {
    to.write_vector({row, column},
                    from.read_vector({row, column + cast(shift, index_type)}, lanes, outside, hint),
                    hint);
  }
}

TEST_CASE_FIXTURE(OnDevice,
                  "a vector of any dtype and size starts anywhere, and stops at the edges") {
  const Kernel kernel{"shift_rows", shift_rows};
  constexpr std::int64_t rows = 16; // With an odd pitch, they start at every alignment.
  constexpr int columns = 77;
  constexpr int pitch = 79;
  const auto try_one = [&](StorageType dtype, int lanes, CacheHint hint = {}) {
    INFO(std::string(name_of(dtype)), "x", lanes);
    const auto source = [&](std::int64_t i) { return (i * i / 3) % (dtype == boolean ? 2 : 13); };
    const Tensor x = upload(tabulate(rows * pitch, source), dtype).reshape({rows, pitch});
    for (const int shift : {-3, 0, 5}) {
      const Tensor y = upload(Values(std::size_t{rows} * pitch, 1), dtype).reshape({rows, pitch});
      kernel.launch(stream, Grid(rows, 8), x.slice(1, 0, columns), y.slice(1, 0, columns), shift,
                    lanes, hint);
      check(y, tabulate(rows * pitch, [&](std::int64_t i) {
              const std::int64_t read = (i % pitch) + shift;
              const std::int64_t moved = read >= 0 && read < columns ? source(i + shift) : outside;
              return i % pitch < columns ? moved : 1;
            }));
    }
  };
  try_one(f32, 4);
  try_one(f32, 3);
  try_one(f32, 1);
  try_one(f64, 4);
  try_one(bf16, 8);
  try_one(f16, 2, CacheHint::Streaming);
  try_one(e4m3, 16);
  try_one(i8, 4, CacheHint::L2Only);
  try_one(boolean, 8);
}

/// Copies a view to a tensor of one axis, four elements at a time.
void flatten(Scope& s, const View<Int>& view, const Out<Int>& y) {
  const View flat = view.reshape(view.len());
  for (const Int i : s.range(s.unit_pos() * 4, y.len(), s.cube_dim().x * 4)) {
    View(y).write_vector(i, flat.read_vector(i, 4, -1));
  }
}

TEST_CASE_FIXTURE(OnDevice, "vectors of a reshaped tensor follow any strides") {
  const Kernel kernel{"flatten", [](Scope& s, In<Int> x, Out<Int> y) { flatten(s, x, y); }};
  RandomViews views(1);
  for (int round = 0; round < 40; ++round) {
    const Dims shape{views.below(3) + 1, views.below(5) + 1, views.below(20) + 1};
    const Tensor x = views.view(shape, [&](std::int64_t size) { return upload(iota(size), i32); });
    INFO(describe(x));
    Values expected = download(x);
    expected.resize(expected.size() + 2, -1);
    const Tensor y = stream.empty(i32, {std::ssize(expected)});
    kernel.launch(stream, Grid(1, 16), x, y);
    check(y, expected);
  }
}

TEST_CASE_FIXTURE(OnDevice, "vectors go through tiles, permutations, layouts and shared arrays") {
  using V = const View<Int>&;
  const auto check_view = [&](const Values& expected, const auto& derive,
                              Location at = Location::current()) {
    const Kernel kernel{"derived",
                        [&](Scope& s, In<Int> x, Out<Int> y) { flatten(s, derive(s, x), y); }};
    const Tensor y = stream.empty(i32, {std::ssize(expected)});
    kernel.launch(stream, Grid(1, 1), upload(iota(16), i32).reshape({2, 8}), y);
    check(y, expected, {}, at);
  };
  check_view({12, 13, 14, 15, -1, -1}, [](Scope&, V x) { return x.tile({1, 4}, {1, 6}); });
  check_view({-1, 0, 1, 2, -1, 8, 9, 10}, [](Scope&, V x) { return x.tile({0, -1}, {2, 4}); });
  check_view({0, 8, 1, 9}, [](Scope&, V x) { return x.permute({1, 0}); });
  // The first lane and the last are three apart, and the others are out of order.
  check_view({0, 2, 1, 3}, [](Scope&, V x) { return x.reshape({4, 2, 2}).permute({0, 2, 1}); });
  check_view({0, 3, 6, 9},
             [](Scope&, V x) { return x.reshape(16).through(Layout::strided(4, 3)); });
  check_view({7, 8, 9, -1}, [](Scope& s, V) {
    const View shared = s.shared(i32, 3);
    shared.write_vector(-1, s.constant({6, 7, 8, 9}, i32));
    return shared;
  });
}

TEST_CASE_FIXTURE(OnDevice, "a vector that starts very far outside a view touches nothing") {
  const Kernel kernel{"far", [](Scope& s, Out<Int> y, Int start) {
                        const View view = y;
                        view.write_vector(start, view.read_vector(start, 4, 9));
                        s.assert_(lane_sum(view.read_vector(start, 4, 1)) == 4,
                                  "it is all outside");
                      }};
  const Tensor y = upload({2, 3, 4, 5}, i32);
  for (const std::int64_t start : {INT64_MIN, -(INT64_C(1) << 32), INT64_C(1) << 32, INT64_MAX}) {
    kernel.launch(stream, Grid(1, 1), y, Scalar(start, i64));
  }
  kernel.launch(stream, Grid(1, 1), y, Scalar(INT32_MAX, i32));
  check(y, {2, 3, 4, 5});
}

TEST_CASE_FIXTURE(OnDevice, "a checked vector access faults if its last lane is out of bounds") {
  const Kernel kernel{"raw", [](Scope& s, In<Float> x, Out<Float> y, Int from, Int to) {
                        const Shared<Float> between = s.shared(f32, 5, {.name = "between"});
                        between.store_vector(to, x.load_vector(from, 4));
                        y.store_vector(to, between.load_vector(to, 4));
                      }};
  const Tensor x = upload(iota(6), f32);
  const auto run = [&](const Tensor& input, int from, int to) {
    const Tensor y = stream.zeros(f32, {5});
    kernel.launch(stream, Grid(1, 1), input, y, from, to);
    return download(y);
  };
  CHECK(run(x, 2, 1) == Values{0, 2, 3, 4, 5});
  check_error(ErrorKind::KernelFault, "is not in [0, 3), where a vector of 4 may start",
              [&] { run(x, 3, 0); });
  check_error(ErrorKind::KernelFault, "writes out of bounds: index 2", [&] { run(x, 0, 2); });
  check_error(ErrorKind::KernelFault, "reads out of bounds: index 0",
              [&] { run(x.slice(0, 0, 2), 0, 0); });
}

TEST_CASE_FIXTURE(OnSim, "the simulator follows every lane of a vector") {
  const Kernel kernel{"overlapping", [](Scope& s, In<Float> x, Out<Float> y, Int step) {
                        const Int i = s.unit_pos() * cast(step, index_type);
                        View(y).write_vector(i, View(x).read_vector(i, 4, 0));
                      }};
  const Tensor x = upload(iota(8), f32);
  const auto run = [&](const Tensor& input, int step) {
    kernel.launch(stream, Grid(1, 2), input, stream.empty(f32, {8}), step);
    stream.synchronize();
  };
  run(x, 4);
  check_error(ErrorKind::KernelFault, "race on", [&] { run(x, 3); });
  const Tensor partly_written = stream.empty(f32, {8});
  ops::copy(stream, x.slice(0, 0, 7), partly_written.slice(0, 0, 7));
  check_error(ErrorKind::KernelFault, "nothing has written element 7",
              [&] { run(partly_written, 4); });
}

TEST_CASE_FIXTURE(OnDry, "a view moves a vector in one instruction, and divides by no extent") {
  const Kernel kernel{"copy",
                      [](Scope& s, In<Float> x, Out<Float> y) {
                        const View from = View(x).permute({1, 0, 2}).slice(1, 5);
                        const std::vector<Int> at = from.coords_of(s.absolute_pos() * 8);
                        View(y).write_vector(at, from.read_vector(at, 8, 0));
                      },
                      {.checked = false}};
  const Tensor x = stream.empty(bf16, {6, 6, 64});
  const CompiledKernel compiled =
      kernel.compile(device, Grid(1, 32), x, stream.empty(bf16, x.shape()));
  const std::string& ptx = compiled.ptx();
  CHECK(ptx.find("ld.global.nc.v4") != std::string::npos);
  CHECK(ptx.find("st.global.v4") != std::string::npos);
  CHECK(ptx.find("div.") == std::string::npos);
  CHECK(ptx.find("rem.") == std::string::npos);
  CHECK(compiled.stats().local_bytes == 0);
}

} // namespace
} // namespace kiln::test
