// ops::cumsum against a plain loop. Most inputs are small integers, whose sums are exact.
#include "tests/kernels/by_row.hpp"
#include "tests/kernels/row_formulas.hpp"

#include <cmath>
#include <numeric>

namespace kiln::test {
namespace {

struct Scanning : OnDevice {
  [[nodiscard]] Tensor input(StorageType dtype, const Dims& shape) const {
    return scattered(stream, dtype, shape, 1);
  }

  [[nodiscard]] Values expected(const Tensor& x, std::optional<int> axis) const {
    return axis ? by_row(download(x), x.shape(), *axis, running_sums) : running_sums(download(x));
  }

  void check_cumsum(const Tensor& x, const ops::CumsumOptions& options = {},
                    Location at = Location::current()) const {
    const Tensor y = ops::cumsum(stream, x, options);
    CHECK(y.shape() == (options.axis ? x.shape() : Dims{x.size()}));
    Values sums = expected(x, options.axis);
    for (Real& sum : sums) {
      sum = decode(encode(sum, y.dtype()), y.dtype());
    }
    check(y, sums, {}, at);
  }
};

TEST_CASE_FIXTURE(Scanning,
                  "cumsum has NumPy's dtype, or f32 for fp8, and rounds each sum only once") {
  for (const StorageType dtype : all_dtypes) {
    INFO(name(dtype));
    const Tensor x = input(dtype, {320});
    const bool is_signed = has_sign(dtype) || dtype == boolean;
    const StorageType integer = is_signed ? i64 : u64;
    const StorageType fraction = size_of(dtype) == 1 ? f32 : dtype;
    CHECK(ops::cumsum(stream, x).dtype() == (kind_of(dtype) == Kind::Float ? fraction : integer));
    check_cumsum(x);
  }
}

TEST_CASE_FIXTURE(Scanning, "cumsum gives the same sums with any team and any tile") {
  const Tensor x = input(f32, {3, 700});
  for (const char* strategy :
       {"serial,units=1,vectors=3", "serial,units=8,vectors=2", "serial,units=64,vectors=1",
        "tree,units=32,vectors=2", "tree,units=64,vectors=1", "tree,units=32,vectors=1,stages=2",
        "tree,units=256", "serial,units=8,vectors=1,cubes=5",
        "serial,units=64,vectors=1,cubes=2"}) {
    INFO(strategy);
    check_cumsum(x, {.axis = 1, .strategy = strategy});
  }
  for (const char* strategy :
       {"heuristic", "serial,units=1,width=32", "serial,units=2,width=4,vectors=1,cubes=4",
        "serial,units=16,width=8,vectors=2", "tree,units=2,width=16,vectors=3",
        "tree,units=16,width=4,vectors=1,stages=2"}) {
    INFO(strategy);
    check_cumsum(x.reshape({3, 35, 20}), {.axis = 1, .strategy = strategy});
  }
}

TEST_CASE_FIXTURE(Scanning, "a tree of totals works at any height, and leaves its memory clean") {
  for (const int tiles : {1, 2, 32, 33, 64, 1060, 65}) {
    INFO(tiles);
    const Tensor x = input(f32, {(tiles * 32) - 1}).flip(0);
    check_cumsum(x, {.strategy = "tree,units=32,vectors=1"});
  }
  for (const int length : {15, 16, 17, 64, 257}) {
    INFO(length);
    check_cumsum(input(i64, {length, 18}),
                 {.axis = 0, .strategy = "tree,units=4,width=8,vectors=1"});
  }
  for (const int length : {64, 256, 601}) { // Four squads share up to seven levels.
    INFO(length);
    check_cumsum(input(f32, {length, 20}),
                 {.axis = 0, .strategy = "tree,units=8,width=16,vectors=1"});
  }
}

TEST_CASE_FIXTURE(Scanning, "cumsum of an odd length still moves whole vectors") {
  const Tensor x = input(f32, {5, 203});
  CHECK(contains(plan_of(device, "cumsum", {x}), "vectors of 4 along the ragged rows"));
  for (const char* strategy : {"serial,units=4,vectors=2", "serial,units=4,vectors=2,cubes=3",
                               "tree,units=32,vectors=1"}) {
    check_cumsum(x, {.strategy = strategy});
    check_cumsum(x, {.axis = -1, .strategy = strategy});
  }
}

TEST_CASE_FIXTURE(Scanning, "cumsum reads any view, and flattens it in row-major order") {
  const Tensor x = input(f32, {16, 16});
  for (const Tensor& view :
       {x.transpose(), x.flip(0), x.slice(1, 4, 12), x.view({16, 16}, {0, 1})}) {
    INFO(to_string(view.strides()));
    check_cumsum(view);
    check_cumsum(view, {.axis = 0});
  }
  const Tensor deep = x.reshape({2, 2, 2, 2, 2, 2, 2, 2}).transpose();
  check_cumsum(deep);
  check_cumsum(deep, {.axis = 4});
  check_cumsum(x.view({}, {}, 7));
  check_cumsum(stream.empty(f32, {3, 0}));
  check_cumsum(stream.empty(f32, {3, 0}), {.axis = 0});
}

TEST_CASE_FIXTURE(Scanning, "in a cumsum, an infinity or a NaN reaches only what follows it") {
  Values values(300, 1);
  values[0] = -0.0;
  values[130] = infinity;
  values[200] = -infinity;
  check(ops::cumsum(stream, upload(values, f32), {.strategy = "tree,units=32,vectors=2"}),
        running_sums(values));
}

TEST_CASE_FIXTURE(Scanning, "a cube's total may overflow where the running sums do not") {
  Values values(384, 0);
  values[0] = -0x1.8p127;
  values[130] = values[140] = 0x1.8p127;
  values[300] = -0x1p127;
  const Tensor x = upload(values, f32);
  ops::cumsum(stream, x, x, {.strategy = "serial,units=32,vectors=1,cubes=3"});
  check(x, running_sums(values));
}

TEST_CASE("on the cpu, every thread takes part of a long row") {
  const Device device = Device::open("dry:cpu");
  const std::string plan = plan_of(device, "cumsum", {device.stream().empty(i32, {1 << 26})});
  CHECK(contains(plan, ",cubes=" + std::to_string(device.target().multiprocessors) + ","));
}

TEST_CASE_FIXTURE(Scanning, "cumsum writes in place, or to a view of another dtype") {
  const Tensor x = input(i32, {4, 200});
  const Tensor memory = upload(Values(1600, 77), f64);
  ops::cumsum(stream, x, memory.slice(0, 0, 1600, 2));
  check(memory.slice(0, 0, 1600, 2), expected(x, {}));
  check(memory.slice(0, 1, 1600, 2), Values(800, 77));

  const Values sums = expected(x, 1);
  ops::cumsum(stream, x, x, {.axis = 1, .strategy = "tree,units=32,vectors=1"});
  check(x, sums);
}

TEST_CASE_FIXTURE(Scanning, "cumsum refuses bad operands before it writes") {
  const Tensor x = input(f32, {4, 4});
  const Values before = download(x);
  const auto refused = [&](const std::string& message, const Tensor& out,
                           const ops::CumsumOptions& options) {
    check_error(ErrorKind::InvalidArgument, message, [&] { ops::cumsum(stream, x, out, options); });
  };
  refused("has no axis 2", x, {.axis = 2});
  refused("give the shape [16]", x, {});
  refused("overlaps", x.transpose(), {.axis = 0});
  refused("overlaps", x.reshape({16}).flip(0), {});
  refused("cumsum has no strategy \"held\"; write autotune, heuristic, general or one of", x,
          {.axis = 0, .strategy = "held"});
  refused("units * width of at least 32", x, {.axis = 1, .strategy = "tree,units=4"});
  refused("no room for", x, {.axis = 1, .strategy = "tree,stages=10000"});
  refused("only a tree has stages", x, {.axis = 1, .strategy = "serial,stages=2"});
  check(x, before);
}

TEST_CASE("cumsum gives the same bits in whatever order its cubes run") {
  std::vector<float> values(9000);
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::exp(std::sin(static_cast<float>(i)) * 9);
  }
  const auto sums_with = [&](std::uint64_t seed) {
    const Stream stream = Device::open("sim", {.simulator = {.seed = seed}}).stream();
    return stream.download<float>(
        ops::cumsum(stream, stream.upload(values), {.strategy = "tree,units=64,vectors=1"}));
  };
  const std::vector<float> in_order = sums_with(0);
  CHECK(in_order.back() == doctest::Approx(std::accumulate(values.begin(), values.end(), 0.0)));
  for (const std::uint64_t seed : {1, 2, 3}) {
    CHECK(sums_with(seed) == in_order);
  }
}

TEST_CASE_FIXTURE(OnDry, "the scratch memory of a large cumsum is under 2% of its input") {
  for (const StorageType dtype : {StorageType(u8), StorageType(bf16), StorageType(f64)}) {
    for (const Dims& shape : {Dims{std::int64_t{5} << 30}, Dims{1 << 20, 64}, Dims{1 << 24, 3}}) {
      INFO(name(dtype), to_string(shape));
      const Tensor x = stream.empty(dtype, shape);
      const Tensor out = ops::cumsum(stream, x, {.axis = 0});
      const std::size_t before = device.bytes_in_use();
      const Graph graph = stream.capture([&] { ops::cumsum(stream, x, out, {.axis = 0}); });
      const std::size_t scratch = device.bytes_in_use() - before;
      CHECK(scratch > 0);
      CHECK(scratch * 50 < static_cast<std::size_t>(x.size()) * size_of(dtype));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a cumsum reaches beyond 2^32 elements" *
                                doctest::test_suite("harsh_huge") * doctest::skip()) {
  REQUIRE(is_gpu());
  const std::int64_t count = (std::int64_t{1} << 32) + 5;
  const Tensor sums = stream.empty(u8, {count});
  ops::cumsum(stream, upload({1}, u8).broadcast_to({count}), sums);
  check(sums.slice(0, count - 7, count), {255, 0, 1, 2, 3, 4, 5});
  // Each 256 elements add up to 128, modulo 256.
  ops::cumsum(stream, sums, sums);
  check(sums.slice(0, count - 7, count), {0, 0, 1, 3, 6, 10, 15});
}

} // namespace
} // namespace kiln::test
