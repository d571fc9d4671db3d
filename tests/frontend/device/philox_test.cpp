// Random numbers: the published answers, and the distributions.
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDevice, "Philox gives the known answers of Random123") {
  const Values counters{0,          0,          0,          0,          0xffffffff, 0xffffffff,
                        0xffffffff, 0xffffffff, 0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
  const Values keys{0, 0, 0xffffffff, 0xffffffff, 0xa4093822, 0x299f31d0};
  const Kernel kernel{"philox", [](Scope& s, In<Int> counter, In<Int> key, Out<Int> y) {
                        const Int i = s.unit_pos();
                        y[i] = philox(counter[i], key[i]);
                      }};
  const Tensor y = stream.empty(u32, {12});
  kernel.launch(stream, Grid(1, 3), upload(counters, u32).vectorized(4),
                upload(keys, u32).vectorized(2), y.vectorized(4));
  check(y, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8, 0x408f276d, 0x41c83b0e, 0xa20bc7c6,
            0x6d5451fd, 0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

TEST_CASE_FIXTURE(OnDevice, "the seed is Philox's key, and the position and sequence its counter") {
  const Kernel kernel{
      "draw", [](Scope&, Int seed, Int position, Int sequence, Out<Int> bits, Out<Float> y) {
        bits[0] = random_bits(seed, position, sequence);
        y[0] = random_uniform(seed, position, sequence);
        y[1] = random_normal(seed, position, sequence);
      }};
  const Tensor bits = stream.empty(u32, {4});
  const Tensor y = stream.empty(f32, {8});
  kernel.launch(stream, Grid(1, 1), 0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e,
                bits.vectorized(4), y.vectorized(4));
  const Values words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1};
  check(bits, words);
  check(y.slice(0, 0, 4),
        tabulate(4, [&](auto i) { return std::floor(words[i] / 256) * 0x1p-24; }));
  check(y.slice(0, 4, 8),
        tabulate(4,
                 [&](auto i) {
                   const Real radius = std::sqrt(-2 * std::log((words[i / 2 * 2] + 0.5) * 0x1p-32));
                   const Real angle = 2 * std::numbers::pi * words[(i / 2 * 2) + 1] * 0x1p-32;
                   return radius * (i % 2 == 0 ? std::cos(angle) : std::sin(angle));
                 }),
        {.absolute = 2e-6});
}

/// Kolmogorov's statistic, times the root of the count. A true sample exceeds 1.95 once in 1000.
Real distance_from(Values sample, Real (*distribution)(Real)) {
  std::ranges::sort(sample);
  const auto count = static_cast<Real>(sample.size());
  Real below = 0;
  Real widest = 0;
  for (const Real x : sample) {
    widest = std::max(
        {widest, distribution(x) - (below / count), ((below + 1) / count) - distribution(x)});
    below += 1;
  }
  return widest * std::sqrt(count);
}

TEST_CASE_FIXTURE(OnDevice, "uniform and normal numbers follow their distributions, in any grid") {
  constexpr std::int64_t count = 1 << 15;
  const Kernel kernel{"sample", [](Scope& s, Out<Float> uniform, Out<Float> normal) {
                        const Int i = s.absolute_pos();
                        uniform[i] = random_uniform(42, i);
                        normal[i] = random_normal(42, i, 1);
                      }};
  const Tensor uniform = stream.empty(f32, {count}).vectorized(4);
  const Tensor normal = stream.empty(f32, {count}).vectorized(4);
  kernel.launch(stream, Grid::covering(count / 4), uniform, normal);
  const Values sample = download(uniform);
  CHECK(std::ranges::all_of(sample, [](Real x) { return x >= 0 && x < 1; }));
  CHECK(distance_from(sample, [](Real x) { return x; }) < 1.95);
  CHECK(distance_from(download(normal),
                      [](Real x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }) < 1.95);
  kernel.launch(stream, Grid::covering(count / 4, 64), uniform, normal);
  check(uniform, sample);
}

} // namespace
} // namespace kiln::test
