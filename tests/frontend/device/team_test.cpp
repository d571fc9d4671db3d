// Teams of every width and pitch, against plain loops on the host.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

/// The map x -> scale * x + shift. Composing two does not commute, so it shows any wrong order.
struct LinearMap {
  Int scale;
  Int shift;
};

constexpr int team_results = 10;

/// Twice, so that the second lap reuses the shared memory of the first.
void use_team(Scope& s, Out<Int> y, int size, TeamOptions options, Unrolling unrolling) {
  const Team team(s, size, options);
  const Monoid<LinearMap> composition{
      {s.constant(1, u32), s.constant(0, u32)}, [](const LinearMap& a, const LinearMap& b) {
        return LinearMap{a.scale * b.scale, (a.shift * b.scale) + b.shift};
      }};
  const auto add_and_xor = [](const std::vector<Int>& a, const std::vector<Int>& b) {
    return std::vector{a[0] + b[0], a[1] ^ b[1]};
  };
  for (const Int lap : s.range(2)) {
    const Int n = cast(s.absolute_pos() + lap, u32);
    const Int x = n * n % 1009;
    const std::vector<Int> both = team.all_reduce(std::vector{x, x}, add_and_xor);
    const Int first_only = team.reduce(x, std::plus{});
    const Scanned scanned = team.scan({(x * 2) + 1, x}, composition, unrolling);
    const Int least = team.min(x);
    const Int greatest = team.max(x);
    const Int sum = team.sum(x);
    y[(s.absolute_pos() * 2) + lap] =
        join({cast(team.pos(), u32), cast(team.member(), u32), both[0], both[1],
              select(team.member() == 0, first_only, 0), scanned.before.shift, scanned.total.shift,
              least, greatest, sum});
  }
}

struct TeamCase {
  int units;
  int size;
  int pitch;
  int cubes = 1;
};

void check_team(const Fixture& on, const TeamCase& c, Unrolling unrolling) {
  INFO(c.units, " units, teams of ", c.size, " at a pitch of ", c.pitch, ", ", c.cubes, " cubes");
  Values expected;
  for (int i = 0; i < 2 * c.units * c.cubes; ++i) {
    const int unit = i / 2 % c.units;
    const int member = unit / c.pitch % c.size;
    std::uint32_t sum = 0;
    std::uint32_t bits = 0;
    std::uint32_t shift = 0;
    std::uint32_t before = 0;
    std::uint32_t least = UINT32_MAX;
    std::uint32_t greatest = 0;
    for (int k = 0; k < c.size * c.cubes; ++k) {
      const int other = (k / c.size * c.units) + unit + (((k % c.size) - member) * c.pitch);
      const auto x = static_cast<std::uint32_t>((other + (i % 2)) * (other + (i % 2)) % 1009);
      before = other == i / 2 ? shift : before;
      shift = (shift * ((2 * x) + 1)) + x;
      sum += x;
      bits ^= x;
      least = std::min(least, x);
      greatest = std::max(greatest, x);
    }
    const int pos = (unit / (c.size * c.pitch) * c.pitch) + (unit % c.pitch);
    expected.insert(expected.end(), {static_cast<Real>(pos), static_cast<Real>(member)});
    for (const std::uint32_t result :
         {sum, bits, member == 0 ? sum : 0, before, shift, least, greatest, sum}) {
      expected.push_back(result);
    }
  }
  const Tensor y = on.stream.empty(u32, {std::ssize(expected)});
  Kernel{"use_team", use_team}.launch(on.stream, Grid(c.cubes, c.units, c.cubes),
                                      y.vectorized(team_results), c.size,
                                      {.pitch = c.pitch, .spans_cluster = true}, unrolling);
  on.check(y, expected);
}

TEST_CASE_FIXTURE(OnDevice, "a team reduces and scans, from one unit to a cube, at any pitch") {
  for (const TeamCase c : {TeamCase{5, 1, 1},
                           {40, 4, 2},
                           {64, 32, 1},
                           {256, 128, 1},
                           {256, 16, 8},
                           {128, 2, 64},
                           {96, 8, 3},
                           {768, 256, 3}}) {
    check_team(*this, c, Unrolling::Full);
  }
  check_team(*this, {128, 32, 2}, Unrolling::None);
}

TEST_CASE_FIXTURE(OnDevice, "a team may span a cluster") {
  if (lacks(Feature::Clusters)) {
    return;
  }
  for (const TeamCase c : {TeamCase{64, 64, 1, 4}, {32, 2, 4, 6}, {32, 1, 1, 3}}) {
    check_team(*this, c, Unrolling::Full);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a team that does not divide the cube is refused") {
  const Kernel kernel{"team", [](Scope& s, int size, int pitch) {
                        static_cast<void>(Team(s, size, {.pitch = pitch}));
                      }};
  for (const auto& [size, pitch] : {std::pair{3, 1}, {0, 1}, {64, 1}, {4, 5}, {4, 0}}) {
    check_error(
        ErrorKind::InvalidKernel, "cannot divide 96 units into teams of",
        std::bind_front([&](int n, int apart) { kernel.launch(stream, Grid(1, 96), n, apart); },
                        size, pitch));
  }
}

} // namespace
} // namespace kiln::test
