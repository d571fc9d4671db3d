// The host program may round otherwise or flush subnormals, and no value of Kiln's depends on that.
#include "tests/support/fixtures.hpp"

#include <bit>
#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace kiln::test {
namespace {

/// Runs `work` while the thread rounds that way and, on x86-64, flushes subnormals.
void with_odd_floats(int rounding, const std::function<void()>& work) {
  std::fesetround(rounding);
#ifdef __x86_64__
  constexpr unsigned flush_results_and_operands = 0x8040;
  _mm_setcsr(_mm_getcsr() | flush_results_and_operands);
#endif
  work();
  const int after = std::fegetround();
  std::fesetenv(FE_DFL_ENV);
  CHECK(after == rounding);
}

constexpr Real nearest_tenth = 0.1F;
constexpr Real nearest_subnormal = 1e-40F;

TEST_CASE_FIXTURE(OnDevice, "a literal is the nearest value, whatever the host's float modes") {
  for (const int rounding : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}) {
    const Kernel kernel{"literals", [](Scope& s, Out<Float> y, Out<Float> half) {
                          y[0] = 0.1;
                          y[1] = 1e-40;
                          y[2] = 1e-40F;
                          y[3] = 16777217;
                          y[4] = 1.0F / static_cast<float>(y.rank() + 9); // On the host.
                          half[0] = s.constant(0.3, f16);
                        }};
    const Tensor y = stream.zeros(f32, {5});
    const Tensor half = stream.zeros(f16, {1});
    with_odd_floats(rounding, [&] { kernel.launch(stream, Grid(1, 1), y, half); });
    check(y, {nearest_tenth, nearest_subnormal, nearest_subnormal, 16777216, nearest_tenth});
    check(half, {1229.0L / 4096});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a transfer converts to the nearest value, whatever those modes") {
  for (const int rounding : {FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO}) {
    std::vector<Tensor> sent;
    std::vector<double> back;
    with_odd_floats(rounding, [&] {
      sent = {stream.upload_as(std::vector{0.1, 1e-40}, f32, {2}),
              stream.upload_as(std::vector<std::uint64_t>{0, (1ULL << 63) + 1}, f64, {2})};
      back = stream.download_as<double>(sent[0]);
    });
    check(sent[0], {nearest_tenth, nearest_subnormal});
    check(sent[1], {0, 0x1p63});
    CHECK(back == std::vector<double>{0.1F, 1e-40F});
  }
}

TEST_CASE("a number is read and printed alike, whatever those modes") {
  std::uint64_t bits = 0;
  std::string text;
  with_odd_floats(FE_DOWNWARD, [&] {
    bits = parse_scalar("0.1", f64).bits();
    text = to_string(parse_scalar("1e-40", f32));
  });
  CHECK(bits == std::bit_cast<std::uint64_t>(0.1));
  CHECK(text == "1e-40");
}

} // namespace
} // namespace kiln::test
