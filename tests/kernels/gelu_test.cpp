// ops::gelu against its formula.
#include "tests/support/fixtures.hpp"

#include <cmath>
#include <numbers>

namespace kiln::test {
namespace {

/// From -4 up, in steps that every float dtype holds exactly.
Values inputs(std::int64_t count) {
  return tabulate(count, [](auto i) { return static_cast<Real>((i % 257) - 128) / 32; });
}

void check_gelu(const Fixture& on, const Tensor& y, Values x, Location at = Location::current()) {
  for (Real& value : x) {
    value *= std::erfc(-value / std::numbers::sqrt2_v<Real>) / 2;
  }
  const Real computed = epsilon(y.dtype() == f64 ? f64 : f32);
  on.check(y, x,
           {.relative = epsilon(y.dtype()) + (4 * computed),
            .absolute = std::max(computed / 8, tiniest(y.dtype()) / 2)},
           at);
}

TEST_CASE_FIXTURE(OnDevice, "gelu follows its formula for every float dtype and length") {
  for (const StorageType dtype : float_dtypes) {
    for (const int count : {0, 1, 1001, 4096}) {
      const Tensor x = upload(inputs(count), dtype);
      const Tensor y = ops::gelu(stream, x);
      CHECK(y.dtype() == dtype);
      check_gelu(*this, y, download(x));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "gelu reads any view into a contiguous tensor") {
  const Tensor x = upload(inputs(240), f32).reshape({10, 24});
  for (const Tensor& view : {x.transpose(), x.slice(1, 4, 12), x.slice(1, 1, 24, 3), x.flip(1),
                             x.broadcast_to({2, 10, 24}), x.view({8}, {1}, 1), x.view({}, {}, 7)}) {
    const Tensor y = ops::gelu(stream, view);
    CHECK(y.shape() == view.shape());
    CHECK(y.is_contiguous());
    check_gelu(*this, y, download(view));
  }
}

TEST_CASE_FIXTURE(OnDevice, "gelu writes a strided output, and leaves its gaps") {
  const Tensor memory = upload(Values(48, 77), f32).reshape({6, 8});
  const Tensor out = memory.slice(1, 0, 4).transpose();
  ops::gelu(stream, upload(inputs(24), f32).reshape({4, 6}), out);
  check_gelu(*this, out, inputs(24));
  check(memory.slice(1, 4, 8), Values(24, 77));
}

TEST_CASE_FIXTURE(OnDevice, "gelu works in place") {
  const Tensor dense = upload(inputs(256), f16);
  ops::gelu(stream, dense, dense);
  check_gelu(*this, dense, inputs(256));
  const Tensor square = upload(inputs(256), f32).reshape({16, 16});
  ops::gelu(stream, square.transpose(), square.transpose());
  check_gelu(*this, square, inputs(256));
}

TEST_CASE_FIXTURE(OnDevice, "gelu refuses integers, a mismatched output and an overlapping one") {
  const Tensor x = upload(inputs(16), f32).reshape({4, 4});
  const auto refused = [&](const Tensor& from, const Tensor& to, const std::string& message) {
    check_error(ErrorKind::InvalidArgument, message, [&] { ops::gelu(stream, from, to); });
  };
  refused(stream.empty(i32, {4}), stream.empty(i32, {4}), "gelu takes floats, not i32 [4]");
  refused(x, stream.empty(f64, {4, 4}), "cannot be written to f64 [4, 4]");
  refused(x, stream.empty(f32, {16}), "cannot be written to f32 [16]");
  refused(x, x.transpose(), "overlaps");
  refused(x.slice(0, 0, 3), x.slice(0, 1, 4), "overlaps");
  refused(x, stream.empty(f32, {4}).broadcast_to({4, 4}), "overlaps");
  check(x, inputs(16));
}

} // namespace
} // namespace kiln::test
