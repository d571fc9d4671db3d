// Building vectors, taking them apart, and working across their lanes.
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

void vector_kernel(Scope& s, In<Number> x, Out<Number> reflected, Out<Number> last,
                   Out<Number> sums) {
  const Int i = s.unit_pos();
  const Number vector = x[i];
  const Number first = lane(vector, 0);
  reflected[i] = first + 20 - vector + splat(first, x.vector_size());
  last[i] = lane(vector, x.vector_size() - 1);
  sums[i] = lane_sum(vector);
}

void check_vectors(const Fixture& on, StorageType dtype, int lanes) {
  INFO(lanes, " lanes");
  constexpr std::int64_t count = 5;
  const Values x = tabulate(count * lanes, [](auto i) { return i % 7; });
  const Tensor reflected = on.stream.empty(dtype, {count * lanes});
  const Tensor last = on.stream.empty(dtype, {count});
  const Tensor sums = on.stream.empty(dtype, {count});
  Kernel{"vectors", vector_kernel}.launch(on.stream, Grid(1, count),
                                          on.upload(x, dtype).vectorized(lanes),
                                          reflected.vectorized(lanes), last, sums);
  on.check(reflected,
           tabulate(count * lanes, [&](auto i) { return (2 * x[i - (i % lanes)]) + 20 - x[i]; }));
  on.check(last, tabulate(count, [&](auto i) { return x[(i * lanes) + lanes - 1]; }));
  Values expected(count);
  for (std::size_t i = 0; i < x.size(); ++i) {
    expected[i / lanes] += x[i];
  }
  on.check(sums, expected);
}

TEST_CASE_FIXTURE(OnDevice, "vectors of 1 to 16 lanes work lane by lane, and scalars broadcast") {
  for (int lanes = 1; lanes <= max_lanes; ++lanes) {
    check_vectors(*this, f32, lanes);
  }
  for (const StorageType dtype : std::array<StorageType, 6>{i8, u16, f16, bf16, i64, f64}) {
    for (const int lanes : {3, 8, 16}) {
      check_vectors(*this, dtype, lanes);
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "select chooses lane by lane, and vectors of bools can be stored") {
  const Kernel kernel{"greater", [](Scope& s, In<Int> a, In<Int> b, Out<Int> y, Out<Bool> is_a) {
                        const Int i = s.unit_pos();
                        is_a[i] = a[i] > b[i];
                        y[i] = select(is_a[i], a[i], b[i]);
                      }};
  for (const int lanes : {1, 2, 4}) {
    const Tensor y = stream.empty(i32, {4});
    const Tensor is_a = stream.empty(boolean, {4});
    kernel.launch(stream, Grid(1, 4 / lanes), upload({1, 8, 3, 6}, i32).vectorized(lanes),
                  upload({5, 2, 7, 4}, i32).vectorized(lanes), y.vectorized(lanes),
                  is_a.vectorized(lanes));
    check(y, {5, 8, 7, 6});
    check(is_a, {0, 1, 0, 1});
  }
}

void rearrange(Scope& s, In<Number> x, Int chosen, Out<Number> y) {
  const Number v = x[0];
  const StorageType dtype = v.dtype();
  int row = 0;
  for (const Number& result :
       {join({lane_slice(v, 2, 5), lane_slice(v, 0, 2)}),
        join({lane(v, 4), s.constant({1, 0, 1}, dtype), lane(v, chosen)}),
        join({lane(v, chosen + 9), lane_min(v), lane_max(v), lane_slice(v, 1, 3)}),
        with_lane(v, 1, 0), with_lane(v, chosen, lane(v, 0)), with_lane(v, chosen + 9, 0)}) {
    y[row++] = result;
  }
}

TEST_CASE_FIXTURE(OnDevice, "lanes can be taken, replaced, sliced and joined") {
  for (const StorageType dtype : std::array<StorageType, 7>{u8, i16, i64, e4m3, f16, bf16, f32}) {
    const Tensor y = stream.empty(dtype, {30});
    Kernel{"rearrange", rearrange}.launch(
        stream, Grid(1, 1), upload({4, 2, 7, 5, 3}, dtype).vectorized(5), 3, y.vectorized(5));
    check(y, {7, 5, 3, 4, 2, 3, 1, 0, 1, 5, 4, 2, 7, 2, 7, //
              4, 0, 7, 5, 3, 4, 2, 7, 4, 3, 4, 2, 7, 5, 3});
  }
}

TEST_CASE_FIXTURE(OnDevice, "join reads variables and elements") {
  const Kernel kernel{"join", [](Scope&, In<Float> x, Out<Float> y) {
                        auto sums = vars(3, Float(x[0]));
                        sums[1] += 1;
                        sums[2] += 2;
                        y[0] = join(sums);
                        y[1] = join({sums[2], x[1], sums[1] * 2});
                      }};
  const Tensor y = stream.empty(f32, {6});
  kernel.launch(stream, Grid(1, 1), upload({5, 9}, f32), y.vectorized(3));
  check(y, {5, 6, 7, 7, 9, 12});
}

TEST_CASE_FIXTURE(OnDevice, "lane_all and lane_any join the lanes of a comparison") {
  const Kernel kernel{"lanes", [](Scope& s, In<Int> x, Out<Bool> y) {
                        const Bool is_set = x[s.unit_pos()] != 0;
                        y[s.unit_pos()] = join({lane_all(is_set), lane_any(is_set)});
                      }};
  const Tensor y = stream.empty(boolean, {8});
  kernel.launch(stream, Grid(1, 4), upload({0, 0, 0, 0, 0, 5, 5, 5, 0, 5, 5, 5}, i32).vectorized(3),
                y.vectorized(2));
  check(y, {0, 0, 0, 1, 0, 1, 1, 1});
}

TEST_CASE_FIXTURE(OnDevice, "approx::dot adds both products of each unit's pair of bf16") {
  const Kernel kernel{"approx_dot", [](Scope& s, In<Float> a, In<Float> b, Out<Float> y) {
                        const Int i = s.unit_pos();
                        y[i] = approx::dot(a[i], b[0], approx::dot(a[i], b[i], 0.5));
                      }};
  const Tensor y = stream.empty(f32, {40});
  kernel.launch(stream, Grid(1, 40), upload(iota(80), bf16).vectorized(2),
                upload(tabulate(80, [](auto i) { return 2 - i; }), bf16).vectorized(2), y);
  check(y, tabulate(40, [](auto i) {
          return Real{0.5} + (2 * i * (4 - (2 * i))) + (((2 * i) + 1) * (2 - (2 * i)));
        }));
}

void check_dot(const Fixture& on, StorageType dtype, int lanes, StorageType total) {
  INFO(lanes, " lanes of ", name(dtype));
  constexpr std::int64_t units = 20;
  const bool is_float = kind_of(dtype) == Kind::Float;
  // Floats have few digits, so that the reference's products are exact. Integers have every bit.
  const auto number = [&](std::uint64_t i) {
    const std::uint64_t bits = (i + 1) * 0x9e3779b97f4a7c15 >> 24;
    return is_float ? converted(decode(bits, i16) / 1024, f64, dtype) : decode(bits, dtype);
  };
  const Values a = tabulate(units * lanes, number);
  const Values b = tabulate(units * lanes, [&](std::uint64_t i) { return number(i + 1000); });
  const Kernel kernel{"dot", [](Scope& s, In<Number> left, In<Number> right, Out<Number> y) {
                        const Int i = s.unit_pos();
                        y[2 * i] = dot(left[i], right[i], y.dtype());
                        y[2 * i + 1] = dot(left[i], right[i], cast(i, y.dtype()));
                      }};
  const Tensor y = on.stream.empty(total, {2 * units});
  kernel.launch(on.stream, Grid(1, units), on.upload(a, dtype).vectorized(lanes),
                on.upload(b, dtype).vectorized(lanes), y);
  on.check(y, tabulate(2 * units, [&](std::int64_t row) {
             const std::int64_t unit = row / 2;
             auto sum = static_cast<Real>(row % 2 * unit);
             for (std::int64_t i = unit * lanes; i < (unit + 1) * lanes; ++i) {
               sum = is_float
                         ? converted(sum + (a[i] * b[i]), f64, total)
                         : decode(encode(sum, total) + (encode(a[i], total) * encode(b[i], total)),
                                  total);
             }
             return sum;
           }));
}

TEST_CASE_FIXTURE(OnDevice,
                  "dot adds each product in the total's dtype, in the order of the lanes" *
                      doctest::test_suite("by architecture")) {
  check_dot(*this, i8, 4, i32);
  check_dot(*this, i8, 7, i32);
  check_dot(*this, i8, 8, u32);
  check_dot(*this, u8, 16, i32);
  check_dot(*this, u8, 4, u16);
  check_dot(*this, i16, 2, i32);
  check_dot(*this, i32, 3, i64);
  check_dot(*this, e4m3, 4, f32);
  check_dot(*this, f16, 8, f32);
  check_dot(*this, f16, 4, f16);
  check_dot(*this, bf16, 3, bf16);
  check_dot(*this, f32, 4, f32);
  check_dot(*this, f32, 1, f64);
}

} // namespace
} // namespace kiln::test
