// A lost device ends the run, since every later seed would fail too.
#include "tests/random/seeds.hpp"

#include "runtime/src/support/environment.hpp"
#include "tests/support/errors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace kiln::test {
namespace {

std::uint64_t setting(const char* variable, std::uint64_t unless_set) {
  const std::string text = detail::environment(variable);
  return text.empty() ? unless_set : std::stoull(text);
}

} // namespace

void check_seeds(std::uint64_t usual_count, const FindProblem& find_problem) {
  const std::uint64_t first = setting("KILN_RANDOM_SEED", 1);
  const std::uint64_t count = setting("KILN_RANDOM_KERNELS", usual_count);
  std::atomic<std::uint64_t> started = 0;
  std::atomic<std::uint64_t> passed = 0;
  const auto work = [&] {
    for (std::uint64_t number = started++; number < count; number = started++) {
      std::string problem;
      try {
        problem = find_problem(first + number);
      } catch (const Error& error) {
        problem = error.what();
        if (error.kind() == ErrorKind::DeviceLost) {
          started = count;
        }
      }
      if (problem.empty()) {
        ++passed;
      } else {
        fmt::print("seed {}: {}\n", first + number, problem);
        std::fflush(stdout);
      }
    }
  };
  std::vector<std::thread> threads(std::max(std::thread::hardware_concurrency(), 1U));
  std::ranges::generate(threads, [&] { return std::thread(work); });
  std::ranges::for_each(threads, &std::thread::join);
  fmt::print("{} of {} random kernels pass, from seed {}\n", passed.load(), count, first);
  CHECK(passed == count);
}

} // namespace kiln::test
