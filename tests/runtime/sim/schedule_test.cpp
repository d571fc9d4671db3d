// The seed varies the order of units, planes and cubes, and nothing else does.
#include "tests/support/fixtures.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>

namespace kiln::test {
namespace {

/// The order in which the grid's units reach one atomic.
Values arrivals(const SimulatorOptions& options, const Grid& grid) {
  const Fixture on(Device::open("sim", {.target = Target::named("sm_90a"), .simulator = options}));
  const Kernel kernel{"arrivals", [](Scope& s, Out<Int> next, Out<Int> order) {
                        order[atomic_add(next[0], 1)] = cast(s.absolute_pos(), i32);
                      }};
  const Tensor order = on.stream.empty(i32, {grid.cubes().count() * grid.units().count()});
  kernel.launch(on.stream, grid, on.stream.zeros(i32, {1}), order);
  return on.download(order);
}

TEST_CASE("with seed 0, units, planes and cubes run in order") {
  CHECK(arrivals({.seed = 0}, Grid(3, 96)) == iota(288));
}

TEST_CASE("each seed has its own order of units, of planes and of cubes, and keeps it") {
  const std::int64_t everyone = 256;
  for (const auto& [grid, step] :
       {std::pair{Grid(1, 32), 1}, {Grid(1, everyone), 32}, {Grid(everyone, 1), 1}}) {
    std::set<Values> orders;
    for (std::uint64_t seed = 1; seed <= 6; ++seed) {
      Values order = arrivals({.seed = seed}, grid);
      CHECK(order == arrivals({.seed = seed}, grid));
      CHECK(std::ranges::is_permutation(order, iota(std::ssize(order))));
      const int kept = step;
      std::erase_if(order, [&](Real unit) { return static_cast<int>(unit) % kept != 0; });
      orders.insert(order);
    }
    CHECK(orders.size() == 6);
  }
}

TEST_CASE("KILN_SIM_SEED gives the seed unless the options do") {
  const Grid grid(8, 64);
  setenv("KILN_SIM_SEED", "5", 1);
  CHECK(arrivals({}, grid) == arrivals({.seed = 5}, grid));
  CHECK(arrivals({.seed = 0}, grid) == iota(512));
  setenv("KILN_SIM_SEED", "-1", 1);
  check_error(ErrorKind::InvalidArgument, R"(KILN_SIM_SEED is "-1"; set it to a whole number)",
              [&] { arrivals({}, grid); });
  unsetenv("KILN_SIM_SEED");
}

TEST_CASE("a seed brings out a fault that only some orders have") {
  // It takes for granted that cube 0 draws the first ticket.
  const Kernel kernel{"first", [](Scope& s, Out<Int> next) {
                        const Int ticket = atomic_add(next[0], 1);
                        s.assert_(s.cube_pos() > 0 || ticket == 0, "cube 0 is first");
                      }};
  const auto launch = [&](std::uint64_t seed) {
    const Stream stream = Device::open("sim", {.simulator = {.seed = seed}}).stream();
    kernel.launch(stream, Grid(64, 1), stream.zeros(i32, {1}));
  };
  CHECK_NOTHROW(launch(0));
  check_error(ErrorKind::KernelFault, "cube 0 is first", [&] {
    for (std::uint64_t seed = 1; seed <= 4; ++seed) {
      launch(seed);
    }
  });
}

} // namespace
} // namespace kiln::test
