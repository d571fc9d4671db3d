// Failures that a process meets only once: while the GPU opens, and when its context is lost.
// Each is in a child, so the parent must not have used the driver.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/support/fixtures.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

namespace kiln::test {
namespace {

enum class Ending : std::uint8_t { Passed = 0, TooFewCalls = 10, Failed = 11, NoGpu = 12 };

constexpr unsigned seconds_to_hang = 120;

Ending in_child(const std::function<Ending()>& work) {
  std::cout.flush();
  const pid_t child = fork();
  if (child == 0) {
    alarm(seconds_to_hang);
    try {
      _exit(static_cast<int>(work()));
    } catch (const std::exception& error) {
      std::cerr << error.what() << '\n';
      _exit(static_cast<int>(Ending::Failed));
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? static_cast<Ending>(WEXITSTATUS(status)) : Ending::Failed;
}

void sweep(std::int64_t step, const std::function<Ending(std::int64_t call)>& attempt) {
  if (in_child([] {
        return Device::names().front() == "cuda:0" ? Ending::Passed : Ending::NoGpu;
      }) == Ending::NoGpu) {
    std::cout << "Skipped: there is no driver to forward to\n";
    std::exit(KILN_SKIP_RETURN_CODE);
  }
  std::int64_t call = 1;
  for (Ending ending{}; ending != Ending::TooFewCalls; call += step) {
    INFO("at call ", call);
    ending = in_child([&] { return attempt(call); });
    REQUIRE((ending == Ending::Passed || ending == Ending::TooFewCalls));
  }
  std::cout << (call / step) - 1 << " calls failed\n";
  CHECK(call / step > 10);
}

/// Rethrows an error of any other kind.
void tolerate(std::initializer_list<ErrorKind> kinds, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::ranges::count(kinds, error.kind()) == 0) {
      throw;
    }
  }
}

TEST_CASE("a GPU that fails to open can be opened again, and holds nothing twice" *
          doctest::test_suite("opening") * doctest::skip()) {
  sweep(1, [](std::int64_t call) {
    const auto open = [] { static_cast<void>(Device::open("cuda").stream().upload<int>({1})); };
    stand_in::arm({.call = call});
    tolerate({ErrorKind::Unavailable, ErrorKind::Driver}, open);
    const std::string function = stand_in::disarm();
    open();
    Device::open("cuda").stream().synchronize();

    // Streams: the side one and the default one. Pinned: the fault record and the staging buffers.
    auto held = stand_in::held();
    held["pinned memory"] -= held.extract("event").mapped();
    std::erase_if(held, [](const auto& entry) { return entry.second == 0; });
    if (held != decltype(held){{"context", 1},
                               {"pinned memory", 1},
                               {"plain memory", 1},
                               {"pool", 1},
                               {"stream", 2}}) {
      throw std::logic_error("something leaks after a failure of " + function);
    }
    return function.empty() ? Ending::TooFewCalls : Ending::Passed;
  });
}

TEST_CASE("once the context is lost, each scene ends with that error" *
          doctest::test_suite("lost") * doctest::skip()) {
  // A prime, so that it meets each of the calls that recur.
  sweep(37, [](std::int64_t call) {
    const Device device = Device::open("cuda");
    Host host(0);
    stand_in::arm({.call = call, .result = CUDA_ERROR_ILLEGAL_ADDRESS, .is_sticky = true});
    for (const Scene& scene : scenes()) {
      tolerate({ErrorKind::DeviceLost}, [&] { scene.play(device, host); });
    }
    bool is_lost = true;
    tolerate({ErrorKind::DeviceLost}, [&] {
      device.stream().synchronize();
      is_lost = false;
    });
    _exit(static_cast<int>(is_lost ? Ending::Passed : Ending::TooFewCalls));
    return Ending::Failed;
  });
}

} // namespace
} // namespace kiln::test
