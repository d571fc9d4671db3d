// What a launch hands to a kernel: tensors, scalars, constants and names, and its limits.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

void increment(Scope& s, In<Int> x, Out<Int> y) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] { y[i] = x[i] + 1; });
}

TEST_CASE_FIXTURE(OnDevice, "a tensor tells its lengths, rank, shape and strides") {
  const Kernel kernel{"facts", [](Scope& s, In<Float> x, Out<Int> y) {
                        int next = 0;
                        for (const Int& fact :
                             {x.len(), x.buffer_len(), s.constant(x.rank(), index_type), x.shape(0),
                              x.shape(-1), x.stride(0), x.stride(-1)}) {
                          y[next++] = cast(fact, i64);
                        }
                      }};
  const auto facts = [&](const Tensor& x) {
    const Tensor y = stream.empty(i64, {7});
    kernel.launch(stream, Grid(1, 1), x, y);
    return y;
  };
  const Tensor x = stream.empty(f32, {3, 8});
  check(facts(x), {24, 24, 2, 3, 8, 8, 1});
  check(facts(x.vectorized(4)), {6, 6, 2, 3, 8, 8, 1});
  check(facts(x.slice(1, 0, 4)), {12, 20, 2, 3, 4, 8, 1});
  check(facts(x.slice(1, 0, 4).vectorized(4)), {3, 5, 2, 3, 4, 8, 1});
  check(facts(x.broadcast_to({5, 3, 8})), {120, 24, 3, 5, 8, 0, 1});
  check(facts(x.flip(0)), {24, 24, 2, 3, 8, -8, 1});
  check(facts(x.view({1, 8}, {1LL << 40, 1})), {8, 8, 2, 1, 8, 0x1p40, 1});
  check(facts(x.slice(0, 0, 0)), {0, 0, 2, 0, 8, 8, 1});
}

void copy_rows(Scope& s, In<Int> x, Out<Int> y) {
  const Int row = s.cube_pos();
  const Int column = s.unit_pos();
  y[(row * y.stride(0)) + column] = x[(row * x.stride(0)) + column];
}

TEST_CASE_FIXTURE(OnDevice, "an axis whose stride a kernel does not read must be dense") {
  const Kernel kernel{"rows", copy_rows, {.parameter_names = {"x", "y"}}};
  const Tensor x = upload({1, 2, 3, 4, 5, 6}, i32).reshape({2, 3});
  const Tensor y = stream.zeros(i32, {2, 4});
  const Tensor square = y.slice(1, 0, 2);
  const auto refused = [&](const Tensor& from, const Tensor& to, const std::string& message) {
    check_error(ErrorKind::InvalidLaunch, message,
                [&] { kernel.launch(stream, Grid(2, 2), from, to); });
  };
  refused(x.slice(1, 0, 2).transpose(), square,
          R"("x" as if axis 1 were dense, but it is i32 [2, 2] with strides [1, 3])");
  refused(x.slice(1, 0, 2).flip(1), square, R"("x" as if axis 1 were dense)");
  refused(x.slice(1, 0, 2), y.view({2, 2}, {4, 2}), R"("y" as if axis 1 were dense)");
  check(y, Values(8, 0));

  kernel.launch(stream, Grid(2, 2), x.slice(1, 1, 3).flip(0), square);
  check(y, {5, 6, 0, 0, 2, 3, 0, 0});
  kernel.launch(stream, Grid(2, 1), x.view({2, 1}, {1, 3}), y.view({2, 1}, {4, 2}));
  check(y, {1, 6, 0, 0, 2, 3, 0, 0});
}

TEST_CASE_FIXTURE(OnDevice, "an outer axis is dense within the strides that a kernel reads") {
  const Kernel kernel{"steps", [](Scope& s, In<Int> x, Out<Int> y) {
                        y[s.unit_pos()] = x[s.unit_pos() * x.stride(-1)];
                      }};
  const Tensor x = upload({0, 1, 2, 3, 4, 5, 6, 7}, i32);
  const Tensor y = stream.zeros(i32, {4});
  kernel.launch(stream, Grid(1, 4), x.view({2, 2}, {4, 2}), y);
  check(y, {0, 2, 4, 6});
  for (const Tensor& view : {x.view({2, 2}, {4, 1}), x.view({4, 1}, {1, 2})}) {
    check_error(ErrorKind::InvalidLaunch, "as if axis 0 were dense",
                [&] { kernel.launch(stream, Grid(1, 4), view, y); });
  }
}

TEST_CASE_FIXTURE(OnDevice,
                  "a guard by buffer_len admits no layout to a kernel that reads shapes") {
  const Kernel kernel{"guarded", [](Scope& s, In<Int> x, Out<Int> y) {
                        const Int at = (s.cube_pos() * x.shape(1)) + s.unit_pos();
                        s.if_(at < x.buffer_len(), [&] { y[at] = x[at]; });
                      }};
  const Tensor x = upload(iota(4), i32).reshape({2, 2});
  const Tensor y = stream.zeros(i32, {4});
  check_error(ErrorKind::InvalidLaunch, "as if it were contiguous",
              [&] { kernel.launch(stream, Grid(2, 2), x.transpose(), y); });
  kernel.launch(stream, Grid(2, 2), x, y);
  check(y, iota(4));
}

TEST_CASE_FIXTURE(OnDevice, "a view takes any stride on an axis whose coordinate is always 0") {
  const Kernel kernel{"first_row", [](Scope& s, In<Int> x, Out<Int> y) {
                        y[s.unit_pos()] = View(x)[{0, s.unit_pos()}];
                      }};
  const Tensor x = upload({0, 1, 2, 3, 4, 5, 6, 7}, i32).reshape({2, 4}).slice(1, 2, 4);
  for (const int lanes : {1, 2}) {
    const Tensor y = stream.zeros(i32, {2});
    kernel.launch(stream, Grid(1, 2 / lanes), x.vectorized(lanes), y.vectorized(lanes));
    check(y, {2, 3});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a closure runs with the values that it holds at each launch") {
  int scale = 2;
  const auto by_reference = [&](Scope&, Out<Int> y) { y[0] = y[1] * scale; };
  const Kernel direct{"scale", by_reference};
  const Kernel erased{"scale", std::function<void(Scope&, Out<Int>)>(by_reference)};
  const Tensor y = upload({0, 10}, i32);
  for (const int factor : {2, 3, 2}) {
    scale = factor;
    direct.launch(stream, Grid(1, 1), y);
    check(y, {Real(10) * factor, 10});
    scale = -factor;
    erased.launch(stream, Grid(1, 1), y);
    check(y, {Real(-10) * factor, 10});
  }
}

TEST_CASE_FIXTURE(OnDevice, "strides reach the elements of any view") {
  const Kernel kernel{"copy", [](Scope& s, In<Int> x, Out<Int> y) {
                        y[s.absolute_pos()] =
                            x[s.cube_pos() * x.stride(0) + s.unit_pos() * x.stride(1)];
                      }};
  const auto copied = [&](const Tensor& x) {
    const Tensor y = stream.empty(i32, {6});
    kernel.launch(stream, Grid(2, 3), x, y);
    return y;
  };
  const Tensor x = upload(iota(12), i32);
  check(copied(x.view({2, 3}, {6, 2})), {0, 2, 4, 6, 8, 10});
  check(copied(x.view({2, 3}, {0, 1}, 4)), {4, 5, 6, 4, 5, 6});
  check(copied(x.view({2, 3}, {-1, -2}, 11)), {11, 9, 7, 10, 8, 6});
}

TEST_CASE_FIXTURE(OnDevice, "an integer of any dtype can subscript") {
  const Kernel kernel{"gather", [](Scope& s, In<Float> x, In<Int> table, Out<Float> y) {
                        y[s.unit_pos()] = x[table[s.unit_pos()]];
                      }};
  const Tensor x = upload(iota(256), f32);
  for (const StorageType dtype : integer_dtypes) {
    const Values table{3, 0, dtype == i8 ? 127.0L : 255.0L, 3};
    const Tensor y = stream.empty(f32, {4});
    kernel.launch(stream, Grid(1, 4), x, upload(table, dtype), y);
    check(y, table);
  }
}

TEST_CASE_FIXTURE(OnDevice, "scalars of every dtype travel together in one launch") {
  using N = const Number&;
  const Kernel kernel{"scalars", [](Scope&, N a, N b, N c, Out<Float> y, N d, N e, N f, N g, N h,
                                    N i, N j, N k, N l, N m, N n, N o) {
                        int next = 0;
                        for (N scalar : {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, N(y.len())}) {
                          y[next++] = cast(scalar, f64);
                        }
                      }};
  const Tensor y = stream.empty(f64, {16});
  kernel.launch(stream, Grid(1, 1), std::int8_t{-1}, 2.5, true, y, Float16{0x4200},
                std::uint64_t{1} << 63, std::int16_t{-300}, 4.5F, std::uint8_t{200},
                BFloat16{0xc0a0}, -70000, std::uint16_t{60000}, -(std::int64_t{1} << 40),
                4000000000U, Scalar(-9, index_type), std::int8_t{6});
  check(y, {-1, 2.5, 1, 3, 0x1p63, -300, 4.5, 200, -5, -70000, 60000, -0x1p40, 4e9, -9, 6, 16});
}

TEST_CASE_FIXTURE(OnDevice, "an index beyond 32 bits keeps its value") {
  const Kernel kernel{"far", [](Scope&, Out<Int> y, Int index) { y[0] = cast(index + 1, i64); }};
  const Tensor y = stream.empty(i64, {1});
  for (const std::int64_t index : {std::int64_t{5}, std::int64_t{1} << 40}) {
    kernel.launch(stream, Grid(1, 1), y, Scalar(index, index_type));
    check(y, {static_cast<Real>(index + 1)});
  }
}

TEST_CASE_FIXTURE(OnDevice, "an optional argument may be given or left out") {
  const Kernel kernel{"optional", [](Scope& s, std::optional<In<Int>> a, std::optional<In<Int>> b,
                                     const std::optional<Int>& c, Out<Int> y) {
                        const Int zero = s.constant(0, i32);
                        y[0] = (a ? (*a)[0] : zero) * 100 + (b ? (*b)[0] : zero) * 10 +
                               c.value_or(zero);
                      }};
  const Tensor x = upload({7}, i32);
  const Tensor y = stream.empty(i32, {1});
  kernel.launch(stream, Grid(1, 1), x, std::nullopt, std::nullopt, y);
  check(y, {700});
  kernel.launch(stream, Grid(1, 1), std::nullopt, x, std::nullopt, y);
  check(y, {70});
  kernel.launch(stream, Grid(1, 1), x, x, 3, y);
  check(y, {773});
}

enum class Sign : std::int8_t { Plus = 1, Minus = -1 };

struct Patch {
  std::uint8_t rows;
  std::array<std::int64_t, 2> steps;
};

TEST_CASE_FIXTURE(OnDevice, "each value of a constant parameter gets its own code") {
  const Kernel kernel{"constants", [](Scope&, Out<Float> y, int count, Sign sign,
                                      const std::string& word, Patch tile, Const<float> scale) {
                        y[0] = count * static_cast<int>(sign);
                        y[1] = static_cast<int>(word.back());
                        y[2] = tile.rows * tile.steps[1];
                        y[3] = scale.value;
                      }};
  const Tensor y = stream.empty(f32, {4});
  kernel.launch(stream, Grid(1, 1), y, 2, Sign::Plus, "ab", {3, {1, 4}}, 0.0F);
  check(y, {2, 'b', 12, 0});
  kernel.launch(stream, Grid(1, 1), y, 3, Sign::Plus, "ab", {3, {1, 4}}, 0.0F);
  check(y, {3, 'b', 12, 0});
  kernel.launch(stream, Grid(1, 1), y, 3, Sign::Minus, "ab", {3, {1, 4}}, 0.0F);
  check(y, {-3, 'b', 12, 0});
  kernel.launch(stream, Grid(1, 1), y, 3, Sign::Minus, "ac", {3, {1, 4}}, 0.0F);
  check(y, {-3, 'c', 12, 0});
  kernel.launch(stream, Grid(1, 1), y, 3, Sign::Minus, "ac", {3, {1, 5}}, 0.0F);
  check(y, {-3, 'c', 15, 0});
  kernel.launch(stream, Grid(1, 1), y, 3, Sign::Minus, "ac", {3, {1, 5}}, -0.0F);
  check(y, {-3, 'c', 15, -0.0L});
}

TEST_CASE_FIXTURE(OnDevice, "any text can name a kernel, a parameter or a shared array") {
  for (const std::string label : {"double", "threadIdx", "min", "a.b", "größe", "a\"b", "a\nb",
                                  "*/", "a\\", "", "9", "v0", "{}"}) {
    INFO(label);
    const Kernel kernel{label,
                        [&](Scope& s, In<Int> x, Out<Int> y, Int limit) {
                          const Shared staged = s.shared(i32, 1, {.name = label});
                          staged[s.unit_pos()] = min(x[0], limit);
                          y[0] = staged[0];
                        },
                        {.parameter_names = {label, label, label}}};
    const Tensor y = stream.empty(i32, {1});
    kernel.launch(stream, Grid(1, 1), upload({8}, i32), y, 5);
    check(y, {5});
  }
}

TEST_CASE_FIXTURE(OnDevice, "an In sees what is written to an Out of the same memory") {
  const Kernel kernel{"alias", [](Scope&, In<Int> x, Out<Int> y) {
                        y[0] = x[0] + 1;
                        y[1] = x[0] * 10;
                      }};
  const Tensor x = upload({4, 0}, i32);
  const Tensor y = stream.empty_like(x);
  kernel.launch(stream, Grid(1, 1), x, y);
  check(y, {5, 40});
  kernel.launch(stream, Grid(1, 1), x, x);
  check(x, {5, 50});
}

TEST_CASE_FIXTURE(OnDevice, "a covering grid reaches every element and no other") {
  const Kernel kernel{"increment", increment};
  for (const std::int64_t count : {0, 1, 255, 256, 257, 1000}) {
    const Tensor y = stream.zeros(i32, {count + 1});
    kernel.launch(stream, Grid::covering(count), upload(iota(count), i32), y);
    check(y, tabulate(count + 1, [&](auto i) { return i < count ? i + 1 : 0; }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a grid of zero cubes does nothing") {
  const Kernel kernel{"increment", increment};
  const Tensor x = upload({7}, i32);
  kernel.launch(stream, Grid(0, 32), x, x);
  kernel.launch(stream, Grid({4, 0, 2}, 32), x, x);
  check(x, {7});
}

TEST_CASE_FIXTURE(OnDevice, "an impossible launch names the request and the limit") {
  const Kernel kernel{"increment", increment};
  const Tensor x = upload({7}, i32);
  const auto refused = [&](const Grid& grid, const std::string& message) {
    check_error(ErrorKind::InvalidLaunch, message, [&] { kernel.launch(stream, grid, x, x); });
  };
  refused(Grid(1, 1025), "1025 units along x, and the device takes 1 to 1024");
  refused(Grid(1, {1, 1, 65}), "65 units along z, and the device takes 1 to 64");
  refused(Grid(1, {64, 32}), "2048 units in a cube, and the limit is 1024");
  refused(Grid(1, 0), "0 units along x");
  refused(Grid({1, 65536}, 1), "65536 cubes along y, and the device takes 0 to 65535");
  refused(Grid(-1, 1), "-1 cubes along x");

  const std::int64_t limit = device.target().max_shared_bytes;
  check_error(ErrorKind::InvalidLaunch,
              "needs " + std::to_string(limit + 1) + " bytes of shared memory, and " +
                  device.target().name() + " has " + std::to_string(limit),
              [&] {
                const Kernel greedy{"greedy", [&](Scope& s) { s.shared(u8, limit + 1)[0] = 1; }};
                greedy.launch(stream, Grid(1, 1));
              });

  kernel.launch(stream, Grid(1, 32), x, x);
  check(x, {8});
}

} // namespace
} // namespace kiln::test
