// A batch kernel's queue, deadlines, configuration, health and end.
#include "tests/support/fixtures.hpp"
#include "tests/support/log.hpp"

#include <kiln/kernels/batch_kernel.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <semaphore>
#include <sstream>

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

TEST_SUITE_BEGIN("batch");

/// Gives the text that it is given, after its strategy. The text "hold" keeps its thread busy
/// until the test lets it go.
struct WithEcho : OnSim {
  using Echo = BatchKernel<std::string, std::string>;

  std::counting_semaphore<> started{0};
  std::counting_semaphore<> let_go{0};
  std::atomic<int> computed = 0;
  std::atomic<bool> is_wrong = false;

  Echo::Steps steps() {
    return {.compute =
                [this](const BatchCall& call, const std::string& text) {
                  ++computed;
                  if (text == "hold") {
                    started.release();
                    let_go.acquire();
                  } else if (text == "too large") {
                    static_cast<void>(call.stream.empty(u8, {std::int64_t{1} << 50}));
                  } else if (text == "foreign") {
                    throw std::logic_error("the user's own");
                  }
                  return is_wrong ? "noise" : call.config.strategy + text;
                },
            .known_input = "ping",
            .is_known_output = [](const std::string& text) { return text.ends_with("ping"); },
            .validate_input =
                [](const std::string& text, const KernelConfig& config) {
                  if (text.size() > config.max_input_size) {
                    throw Error(ErrorKind::InvalidArgument, "too long");
                  }
                },
            .validate_strategy =
                [](const Device&, const std::string& strategy) {
                  if (strategy != "loud ") {
                    throw Error(ErrorKind::InvalidArgument, "no such strategy");
                  }
                }};
  }

  Echo make(const KernelConfig& config = {}) { return {{.id = "echo"}, steps(), device, config}; }

  /// Returns once the request is running.
  std::future<std::string> hold(const Echo& echo) {
    std::future<std::string> held = echo.execute("hold");
    started.acquire();
    return held;
  }
};

TEST_CASE_FIXTURE(WithEcho, "a full queue refuses, and the caller keeps the input") {
  const Echo echo = make({.queue_depth = 2});
  std::future<std::string> held = hold(echo);
  std::array waiting{echo.execute("a"), Echo(echo).execute("b")};
  CHECK((std::ostringstream() << echo).str() == "echo 1 on sim:sm_90a, 2 of 2 waiting");
  std::string third(100, 'c');
  check_error(ErrorKind::QueueFull, "with 2 waiting",
              [&] { return echo.execute(std::move(third)); });
  CHECK(third == std::string(100, 'c')); // NOLINT(bugprone-use-after-move)
  let_go.release();
  CHECK(held.get() + waiting[0].get() + waiting[1].get() == "holdab");
  CHECK(echo.execute(third).get() == third);
}

TEST_CASE_FIXTURE(WithEcho, "an invalid input is refused before it is queued") {
  const Echo echo = make({.max_input_size = 3});
  echo.validate_input("abc");
  check_error(ErrorKind::InvalidArgument, "too long", [&] { echo.validate_input("abcd"); });
  check_error(ErrorKind::InvalidArgument, R"("echo" request "r\x0a1" (no deadline): too long)",
              [&] { return echo.execute_with_context({.request_id = "r\n1"}, "abcd"); });
  check_error(ErrorKind::InvalidArgument, "is null",
              [&] { return echo.execute(std::shared_ptr<std::string>()); });
  check_error(ErrorKind::InvalidArgument, "NaN",
              [&] { return echo.execute_with_timeout("a", NAN * 1s); });
  echo.shutdown();
  CHECK(computed == 0);
}

TEST_CASE_FIXTURE(WithEcho, "a deadline cancels a queued request, and frees its place") {
  const Echo echo = make({.queue_depth = 2});
  hold(echo);
  std::future<std::string> patient = echo.execute_with_timeout("a", std::chrono::hours::max());
  for (const auto timeout : {5ms, 0ms, -5ms}) {
    check_error(ErrorKind::Timeout, "ms after it came): the deadline passed while it was queued",
                [&] { echo.execute_with_timeout("late", timeout).get(); });
  }
  let_go.release();
  CHECK(patient.get() == "a");
  CHECK(computed == 2);
}

TEST_CASE_FIXTURE(WithEcho, "a running request fails at its deadline, and its input lives on") {
  const Echo echo = make({.timeout = 20ms, .health_timeout = 1ns});
  auto input = std::make_shared<std::string>("hold");
  const std::weak_ptr<std::string> watch = input;
  std::string errors;
  while (!started.try_acquire()) { // On a busy machine, a request may expire before it starts.
    check_error(ErrorKind::Timeout, "the deadline passed", [&] {
      try {
        echo.execute(input).get();
      } catch (const Error& error) {
        errors += error.what();
        throw;
      }
    });
  }
  CHECK(contains(errors, "passed while it was running"));
  input.reset();
  CHECK(!watch.expired());

  const Health health = echo.health_check();
  CHECK(health.status == HealthStatus::Unhealthy);
  CHECK(contains(health.reason, "still running"));
  let_go.release();
  CHECK(echo.execute_with_timeout("next", 1h).get() == "next");
  echo.shutdown();
  CHECK(watch.expired());
}

TEST_CASE_FIXTURE(WithEcho, "a failure keeps its type, and the next request is served") {
  const Echo echo = make();
  check_error(ErrorKind::OutOfMemory, R"(request "1" (no deadline): cannot allocate)",
              [&] { echo.execute("too large").get(); });
  CHECK_THROWS_AS(echo.execute("foreign").get(), std::logic_error);
  CHECK(echo.execute("fine").get() == "fine");
}

TEST_CASE_FIXTURE(OnDevice, "a kernel's fault fails its own request, and no other") {
  using Poker = BatchKernel<int, int>;
  const Kernel poke{"poke", [](Scope&, Int at, Out<Int> y) { y[at] = 1; }};
  const auto make = [&](const std::function<void(const Stream&)>& then) {
    const auto compute = [&, then](const BatchCall& call, int at) {
      poke.launch(call.stream, Grid(1, 1), at, call.stream.zeros(i32, {1}));
      then(call.stream);
      return at;
    };
    return Poker({.id = "poker"}, {.compute = compute, .is_known_output = [](int) { return true; }},
                 device);
  };
  const Poker innocent = make([](const Stream&) {});
  std::future<int> meanwhile;
  const Poker guilty = make([&](const Stream& own) {
    static_cast<void>(own.record());
    meanwhile = innocent.execute(0);
    meanwhile.wait();
  });
  check_error(ErrorKind::KernelFault, "index 5", [&] { guilty.execute(5).get(); });
  CHECK((!is_native() || meanwhile.get() == 0)); // The simulator throws from the launch.
  CHECK(guilty.execute(0).get() == 0);
}

TEST_CASE_FIXTURE(WithEcho, "a kernel that has been moved from still serves") {
  Echo echo = make();
  const Echo other = std::move(echo); // NOLINT(performance-move-const-arg)
  CHECK(echo.execute("a").get() + other.execute("b").get() == "ab"); // NOLINT(*-use-after-move)
}

TEST_CASE_FIXTURE(WithEcho, "the log names each request and its deadline") {
  const std::string log = logged([&] {
    const ExecutionContext context{"order-7", std::chrono::steady_clock::now() + 1h};
    make().execute_with_context(context, "foreign").wait();
  });
  CHECK(contains(log, R"("echo" request "order-7" (deadline 3)"));
  CHECK(contains(log, "has come\n"));
  CHECK(contains(log, "starts\n"));
  CHECK(contains(log, "failed: the user's own\n"));
}

TEST_CASE_FIXTURE(WithEcho, "a shutdown drains, then refuses, and threads may repeat it") {
  const Echo echo = make();
  hold(echo);
  std::future<std::string> waiting = echo.execute("a");
  const auto shut_down = [&] {
    echo.shutdown();
    return waiting.wait_for(0s) == std::future_status::ready;
  };
  std::array closers{std::async(std::launch::async, shut_down),
                     std::async(std::launch::async, shut_down)};
  while (!contains((std::ostringstream() << echo).str(), "shut down")) {
    std::this_thread::yield();
  }
  check_error(ErrorKind::ShutDown, "has been shut down", [&] { return echo.execute("b"); });
  let_go.release();
  CHECK((closers[0].get() && closers[1].get()));
  CHECK(waiting.get() == "a");
  echo.shutdown();
  check_error(ErrorKind::ShutDown, "has been shut down", [&] { echo.validate(); });
  CHECK(echo.health_check().status == HealthStatus::Unhealthy);
}

TEST_CASE_FIXTURE(WithEcho, "the last copy drains the queue, even on the kernel's own threads") {
  CHECK(make().execute("a").get() == "a");
  std::optional<Echo> echo = make();
  hold(*echo);
  std::promise<void> gone;
  const std::string text = "b";
  auto drop_kernel = [kept = echo, &gone](const std::string*) mutable {
    kept.reset();
    gone.set_value();
  };
  std::future<std::string> last =
      echo->execute(std::shared_ptr<const std::string>(&text, std::move(drop_kernel)));
  echo.reset();
  let_go.release();
  CHECK(last.get() == "b");
  gone.get_future().wait();
}

TEST_CASE_FIXTURE(WithEcho, "a new configuration takes effect under load, and a bad one does not") {
  const Echo echo = make({.queue_depth = 1});
  std::future<std::string> held = hold(echo);
  std::future<std::string> first = echo.execute("a");
  echo.refresh_config({.queue_depth = 3, .timeout = 1ms, .strategy = "loud "});
  std::future<std::string> second = echo.execute_with_timeout("b", 1h);
  check_error(ErrorKind::Timeout, "queued", [&] { echo.execute("c").get(); });

  const auto refused = [&](const std::string& cause, const KernelConfig& config) {
    check_error(ErrorKind::InvalidArgument, cause, [&] { echo.refresh_config(config); });
    check_error(ErrorKind::InvalidArgument, cause, [&] { return make(config); });
  };
  refused("queue_depth of 0", {.queue_depth = 0});
  refused("timeout of -1", {.timeout = -1s});
  refused("timeout of nan", {.timeout = NAN * 1s});
  refused("max_input_size of 0", {.max_input_size = 0});
  refused("health_timeout of 0", {.health_timeout = 0s});
  refused("no such strategy", {.strategy = "quiet"});
  CHECK(echo.config().queue_depth == 3);
  let_go.release();
  CHECK(held.get() == "hold");
  CHECK(first.get() == "loud a");
  CHECK(second.get() == "loud b");
}

TEST_CASE_FIXTURE(WithEcho, "a health check tells a sound kernel from a slow or a wrong one") {
  const Echo echo = make({.health_timeout = 1h});
  const auto expect = [&](std::string_view status, std::string_view reason) {
    const Health health = echo.health_check();
    INFO(health.reason);
    CHECK(name_of(health.status) == status);
    CHECK(contains(health.reason, reason));
  };
  expect("healthy", "the right answer on sim");
  is_wrong = true;
  expect("unhealthy", "a wrong answer");
  is_wrong = false;

  hold(echo);
  echo.refresh_config({.health_timeout = 1ms});
  expect("degraded", "the deadline passed");
  let_go.release();
}

TEST_CASE_FIXTURE(WithEcho, "a health check finds a queue crowded, and takes no place in it") {
  // Each request queues the next, so that three or four always wait.
  std::optional<Echo> echo;
  std::atomic<bool> goes_on = true;
  std::atomic<int> refused = 0;
  Echo::Steps relay = steps();
  relay.compute = [&, usual = relay.compute](const BatchCall& call, const std::string& text) {
    try {
      if (text == "next" && goes_on && echo) {
        static_cast<void>(echo->execute(text));
      }
    } catch (const Error& error) {
      refused += error.kind() == ErrorKind::QueueFull ? 1 : 0;
    }
    return usual(call, text);
  };
  const Echo& busy =
      echo.emplace(Echo({.id = "echo"}, relay, device, {.queue_depth = 4, .health_timeout = 1h}));
  hold(busy);
  for (int i = 0; i < 4; ++i) {
    static_cast<void>(busy.execute("next"));
  }
  let_go.release();
  for (int i = 0; i < 100; ++i) {
    const Health health = busy.health_check();
    CHECK(health.status == HealthStatus::Degraded);
    CHECK(contains(health.reason, "of 4 places"));
  }
  goes_on = false;
  busy.shutdown();
  CHECK(refused == 0);
}

TEST_CASE_FIXTURE(WithEcho, "an error of the user's own class keeps it") {
  struct Mine : Error {
    using Error::Error;
  };
  Echo::Steps throwing = steps();
  throwing.compute = [](const BatchCall&, const std::string&) -> std::string {
    throw Mine(ErrorKind::InvalidArgument, "mine");
  };
  CHECK_THROWS_AS(Echo({.id = "echo"}, throwing, device).execute("a").get(), Mine);
}

TEST_CASE_FIXTURE(WithEcho, "a kernel that lacks a part, or a device that suits it, says so") {
  check_error(ErrorKind::InvalidArgument, "needs an id", [&] { return Echo({}, steps(), device); });
  check_error(ErrorKind::InvalidArgument, "needs the steps",
              [&] { return Echo({.id = "echo"}, {}, device); });
  const Echo choosy({.id = "echo", .requires_gpu_native = true}, steps(), device);
  CHECK(choosy.requires_gpu_native());
  check_error(ErrorKind::Unavailable, "needs a GPU", [&] { choosy.validate(); });
  check_error(ErrorKind::Unavailable, "needs a GPU", [&] { return choosy.execute("a"); });
  CHECK(choosy.health_check().status == HealthStatus::Unhealthy);
  check_error(ErrorKind::Unavailable, "a device that runs kernels",
              [&] { Echo({.id = "echo"}, steps(), Device::open("dry")).validate(); });
}

TEST_CASE_FIXTURE(WithEcho, "a forked child is told that a batch kernel stayed with its parent") {
  const Echo echo = make();
  const pid_t child = fork();
  if (child == 0) {
    echo.shutdown();
    _exit(contains(echo.health_check().reason, "after fork") ? 0 : 1);
  }
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(echo.execute("a").get() == "a");
}

TEST_SUITE_END();

} // namespace
} // namespace kiln::test
