// Division by a number that is fixed for one launch, against the host's division.
#include "tests/support/fixtures.hpp"

#include <cmath>

namespace kiln::test {
namespace {

void check_divisors(const Fixture& on, StorageType dtype, StorageType computed_as) {
  const Kernel kernel{
      "divisor", [&](Scope& s, In<Int> x, const Divisor& d, Out<Int> quotients, Out<Int> rests) {
        const Int i = s.unit_pos();
        const Int n = cast(x[i], computed_as).as<Int>();
        quotients[i] = cast(n / d, x.dtype());
        rests[i] = cast(n % d, x.dtype());
      }};
  for (const Real d :
       {1.0L, 2.0L, 3.0L, 7.0L, 10.0L, 128.0L, 641.0L, 65537.0L, 0x1p30L, 0x1p31L - 1, 0x1p31L,
        0x1p32L - 1, 0x1p32L + 1, 1e18L, 0x1p62L + 1, 0x1p63L - 1}) {
    INFO("by ", d);
    Values numbers = edge_values(dtype);
    for (const Real end : {highest(dtype), lowest(dtype), d, -d}) {
      const Real multiple = end - std::fmod(end, d);
      for (const Real near : {multiple - 1, multiple, multiple + 1}) {
        numbers.push_back(std::clamp(near, lowest(dtype), highest(dtype)));
      }
    }
    const Tensor x = on.upload(numbers, dtype);
    const Tensor quotients = on.stream.empty_like(x);
    const Tensor rests = on.stream.empty_like(x);
    kernel.launch(on.stream, Grid(1, x.size()), x, static_cast<std::int64_t>(d), quotients, rests);
    const Values expected = tabulate(x.size(), [&](auto i) { return std::fmod(numbers[i], d); });
    on.check(rests, expected);
    on.check(quotients, tabulate(x.size(), [&](auto i) { return (numbers[i] - expected[i]) / d; }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a Divisor divides as an Int does, at every edge") {
  for (const StorageType dtype : {i8, u16, i32, u32, i64}) {
    check_divisors(*this, dtype, dtype);
  }
  check_divisors(*this, i32, index_type);
}

TEST_CASE_FIXTURE(OnDevice, "a Divisor tells its number, and a new one compiles nothing") {
  const Kernel kernel{
      "number", [](Scope&, const Divisor& d, Out<Int> y) { y[0] = cast(d.get() + 100 / d, i32); }};
  const Tensor y = stream.empty(i32, {1});
  kernel.launch(stream, Grid(1, 1), 7, y);
  check(y, {21});
  const std::size_t compiled = device.kernels().size();
  kernel.launch(stream, Grid(1, 1), 30, y);
  check(y, {33});
  CHECK(device.kernels().size() == compiled);
  check_error(ErrorKind::InvalidLaunch, "a Divisor must be at least 1, not 0",
              [&] { kernel.launch(stream, Grid(1, 1), 0, y); });
}

TEST_CASE_FIXTURE(OnDevice, "unravel gives row-major coordinates, as quotient and modulo do") {
  const Kernel kernel{"unravel", [](Scope& s, const std::vector<Divisor>& inner, Out<Int> y) {
                        const Int i = s.unit_pos();
                        std::vector<Int> found = unravel(i, inner);
                        found.push_back(quotient(i, 12));
                        found.push_back(modulo(quotient(i, 4), 3));
                        found.push_back(modulo(i, 4));
                        y[i] = cast(join(found), i32);
                      }};
  const Tensor y = stream.empty(i32, {360});
  kernel.launch(stream, Grid(1, 60), {3, 4}, y.vectorized(6));
  check(y, tabulate(y.size(), [](auto k) {
          const auto i = k / 6;
          return std::array{i / 12, i / 4 % 3, i % 4}[k % 3];
        }));
}

} // namespace
} // namespace kiln::test
