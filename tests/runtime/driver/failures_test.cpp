// Each call of the driver fails in turn, in every scene.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/support/fixtures.hpp"

#include <cstdlib>
#include <iostream>
#include <thread>

namespace kiln::test {
namespace {

using Holdings = std::map<std::string, std::int64_t>;

/// Plays scenes on devices of their own, so that each loads its kernels and makes its pool.
class Stage : OnDevice {
public:
  explicit Stage(const Scene& scene) : scene_(scene) {}

  /// Gives the function that failed, or "" if the scene has too few calls.
  std::string play_with(stand_in::Failure failure) {
    const Holdings before = holdings();
    std::string function = fail_and_try_again(failure);
    INFO("after a failure of ", function);
    if (failure.call == 0) {
      settle_until({});
    } else {
      check_no_leak(before);
    }
    return function;
  }

  [[nodiscard]] int errors() const { return errors_; }

private:
  std::string fail_and_try_again(stand_in::Failure failure) {
    std::optional<Device> own;
    const auto play = [&] {
      if (!own) {
        own = Device::open("cuda", {.allocator = scene_.has_allocator ? host_ : nullptr,
                                    .simulator = {.seed = 0}});
      }
      scene_.play(*own, *host_);
    };
    stand_in::arm(failure);
    std::optional<Error> error;
    try {
      play();
      own.reset();
    } catch (const Error& thrown) {
      error = thrown;
    }
    std::string function = stand_in::disarm();
    INFO("after a failure of ", function);
    check_thread_is_as_it_was(function);
    if (error) {
      ++errors_;
      INFO(std::string(error->what()));
      CHECK(!function.empty());
      CHECK(error->kind() == (failure.result == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::OutOfMemory
                                                                         : ErrorKind::Driver));
      CHECK_NOTHROW(play());
    }
    return function;
  }

  /// Unless the call that would have restored it is the one that failed.
  static void check_thread_is_as_it_was(const std::string& function) {
    const bool keeps_context = exchange_context(nullptr) == nullptr;
    const bool keeps_mode =
        exchange_capture_mode(CU_STREAM_CAPTURE_MODE_GLOBAL) == CU_STREAM_CAPTURE_MODE_GLOBAL;
    CHECK((keeps_context || function == "cuCtxSetCurrent"));
    CHECK((keeps_mode || function == "cuThreadExchangeStreamCaptureMode"));
  }

  /// Staging buffers are kept for good, each with an event. A closed device's pool may be kept.
  [[nodiscard]] Holdings holdings() const {
    Holdings held = stand_in::held();
    held["event"] -= held.extract("pinned memory").mapped();
    held.erase("pool");
    held["bytes of the host's"] = static_cast<std::int64_t>(host_->bytes_lent());
    return held;
  }

  /// What Kiln has put off goes at a wait or a trim, and the driver lets go of a graph in its own
  /// time.
  void settle_until(const Holdings& expected) const {
    for (int round = 0; round < 60 && holdings() != expected; ++round) {
      std::this_thread::sleep_for(std::chrono::microseconds(round * round));
      host_->synchronize();
      device.wrap_stream(nullptr).synchronize();
      device.trim();
    }
  }

  void check_no_leak(const Holdings& before) const {
    settle_until(before);
    CHECK(stand_in::held()["pool"] <= most_pools_);
    for (const auto& [thing, count] : holdings()) {
      const std::string& leaked = thing;
      INFO(leaked);
      CHECK(count == before.at(leaked));
    }
  }

  const Scene& scene_;
  std::shared_ptr<Host> host_ = std::make_shared<Host>(0);
  /// With one for `device`, and one for the scene's.
  std::int64_t most_pools_ = stand_in::held()["pool"] + 2;
  int errors_ = 0;
};

/// Only tuning makes many calls, most of which recur. The sanitizers have time for a sample.
std::int64_t step_after(std::int64_t call) {
  constexpr std::int64_t many = 300;
  return call >= many && std::getenv("KILN_TEST_SAMPLE_CALLS") != nullptr ? 37 : 1;
}

TEST_CASE("a failed call of the driver gives a typed error or none, leaks nothing, and can be "
          "tried again" *
          doctest::test_suite("failures")) {
  for (const Scene& scene : scenes()) {
    SUBCASE(scene.name) {
      Stage stage(scene);
      stage.play_with({});
      std::int64_t call = 1;
      for (;; call += step_after(call)) {
        INFO("at call ", call);
        const CUresult result = call % 2 == 0 ? CUDA_ERROR_UNKNOWN : CUDA_ERROR_OUT_OF_MEMORY;
        if (stage.play_with({.call = call, .result = result}).empty()) {
          break;
        }
      }
      std::cout << scene.name << ": under " << call << " calls, " << stage.errors() << " errors\n";
      CHECK(stage.errors() > 0);
    }
  }
}

} // namespace
} // namespace kiln::test
