// Random programs on tiles give what plain loops do.
#include "tests/random/outcome.hpp"
#include "tests/random/seeds.hpp"
#include "tests/random/tile_kernel.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

namespace kiln::test {
namespace {

/// A program that a device has no room for is drawn again, at most this often.
constexpr std::uint64_t most_draws = 8;

bool lacks_room(const Error& error) {
  return contains(error.what(), "and there is room for") ||
         contains(error.what(), "bytes of shared memory");
}

std::string find_tile_difference(const Device& device, std::uint64_t seed) {
  const Stream stream = device.new_stream();
  for (std::uint64_t draw = 0; draw < most_draws; ++draw) {
    const TileProgram program = random_tile_program((seed * most_draws) + draw);
    try {
      const std::vector<double> got = stream.download_as<double>(launch_program(program, stream));
      const std::vector<double> expected = run_with_loops(program);
      const auto [wrong, right] = std::ranges::mismatch(got, expected);
      return wrong == got.end()
                 ? ""
                 : fmt::format("on {}, element {} of draw {} is {}, not {}", device.name(),
                               wrong - got.begin(), draw, *wrong, *right);
    } catch (const Error& error) {
      if (!lacks_room(error)) {
        throw;
      }
    }
  }
  return "no draw fits the device";
}

TEST_CASE("random tile programs agree with plain loops on each simulated target") {
  constexpr std::uint64_t seeds_for_each_compile = 17;
  const std::array targets{"sim:sm_90a", "sim:sm_80", "sim:sm_90a",
                           "sim:sm_75",  "sim:sm_89", "sim:cpu"};
  check_seeds(300, [&](std::uint64_t seed) {
    const Device device = Device::open(targets.at(seed % targets.size()));
    std::string difference = find_tile_difference(device, seed);
    if (difference.empty() && !device.target().is_cpu() && seed % seeds_for_each_compile == 0) {
      return std::string(device.kernels().back().cubin().empty() ? "it has no cubin" : "");
    }
    return difference;
  });
}

TEST_CASE("random tile programs reach every way to fetch, multiply and store") {
  const Device device = Device::open("dry:sm_90a");
  const std::array forms{"tma_load", "cluster=2", "tma_store",     "copy_async",  "wgmma ",
                         " mma ",    " dot ",     "named_barrier", "load_vector", "atomic_add"};
  std::array<int, forms.size()> counts{};
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    try {
      launch_program(random_tile_program(seed), device.stream());
    } catch (const Error& error) {
      REQUIRE(lacks_room(error));
      continue;
    }
    for (std::size_t i = 0; i < forms.size(); ++i) {
      counts.at(i) += contains(device.kernels().back().ir(), forms.at(i)) ? 1 : 0;
    }
  }
  for (std::size_t i = 0; i < forms.size(); ++i) {
    CHECK_MESSAGE(counts.at(i) >= 3, std::string(forms.at(i)));
  }
}

TEST_CASE("random tile programs agree with plain loops on the device" *
          doctest::test_suite("on the device")) {
  const Device device = open_or_exit();
  check_seeds(20, [&](std::uint64_t seed) { return find_tile_difference(device, seed); });
}

} // namespace
} // namespace kiln::test
