// The host's streams and graphs, and the life of loaded code. The model aborts if queued work finds
// its code gone.
#include "tests/runtime/driver/scenes.hpp"
#include "tests/runtime/poking.hpp"

#include <kiln/runtime/background.hpp>

#include <future>

namespace kiln::test {
namespace {

struct WithModelHost {
  /// It has its own programs.
  static Device open_another() { return Device::open("cuda", {.threads = 1}); }

  /// Those beyond what there were at the start.
  [[nodiscard]] std::int64_t libraries() const { return stand_in::held()["library"] - at_start_; }

  Device device = Device::open("cuda");
  Host host{0};

private:
  std::int64_t at_start_ = (device.trim(), stand_in::held()["library"]);
};

TEST_SUITE_BEGIN("the host's streams");

TEST_CASE_FIXTURE(WithModelHost, "transfers on a thread's default stream keep off the legacy one" *
                                     doctest::test_suite("the host's streams: threads")) {
  const std::int64_t before = stand_in::legacy_stream_uses();
  const Stream stream = device.wrap_stream(CU_STREAM_PER_THREAD);
  for (const int count : {4, 100'000, 3'000'000}) {
    const std::vector<int> values(count, count);
    CHECK((stream.download<int>(stream.upload(values)) == values));
  }
  CHECK(stand_in::legacy_stream_uses() == before);
}

TEST_CASE_FIXTURE(WithModelHost, "a stream has the same faults however often it is wrapped") {
  static_cast<void>(poke(open_another().wrap_stream(host.stream()), 5));
  host.synchronize();
  CHECK_NOTHROW(device.wrap_stream(nullptr).synchronize());
  check_poke_fault(5, [&] { device.wrap_stream(host.stream()).synchronize(); });

  const Stream own = device.new_stream();
  static_cast<void>(poke(device.wrap_stream(own.native_handle()), 6));
  check_poke_fault(6, [&] { own.synchronize(); });
}

TEST_CASE_FIXTURE(WithModelHost, "a new stream with a destroyed one's handle lacks its fault") {
  const Tensor orphan = poke(device.wrap_stream(host.stream()), 5);
  stand_in::replace_stream(host.stream());
  CHECK_NOTHROW(device.wrap_stream(host.stream()).synchronize());
  check_poke_fault(5, [&] { device.check(); });
}

TEST_CASE_FIXTURE(WithModelHost, "a stream that nothing wraps keeps a fault that a check took") {
  static_cast<void>(poke(device.wrap_stream(host.stream()), 5));
  host.synchronize();
  std::async(std::launch::async, [&] { check_poke_fault(5, [&] { device.check(); }); }).get();
  host.capture_and_replay([&] { static_cast<void>(device.wrap_stream(host.stream())); });
  check_poke_fault(5, [&] { device.wrap_stream(host.stream()).synchronize(); });
}

TEST_CASE_FIXTURE(WithModelHost, "a host's graph reports to the streams that the host has") {
  const Stream wrapped = device.wrap_stream(host.stream());
  const Stream unrelated = device.new_stream();
  const Tensor at = wrapped.upload<int>({5});
  const Tensor y = wrapped.zeros(i32, {1});
  host.capture_and_replay([&] { poke_at(wrapped, at, y); });
  host.synchronize();
  CHECK_NOTHROW(static_cast<void>(unrelated.download<int>(at)));
  check_poke_fault(5, [&] { static_cast<void>(device.new_stream().download<int>(y)); });
  unrelated.wait(wrapped.record());
  check_poke_fault(5, [&] { wrapped.synchronize(); });
  check_poke_fault(5, [&] { unrelated.synchronize(); });
  CHECK_NOTHROW(wrapped.synchronize());
  CHECK_NOTHROW(device.check());
}

TEST_CASE_FIXTURE(WithModelHost, "a program that records events and never waits holds few") {
  const Stream stream = device.new_stream();
  const Tensor at = stream.upload<int>({0});
  const Tensor y = stream.zeros(i32, {1});
  const std::int64_t before = stand_in::held()["event"];
  for (int i = 0; i < 3000; ++i) {
    poke_at(stream, at, y);
    static_cast<void>(stream.record());
  }
  CHECK(stand_in::held()["event"] - before < 300); // The model queues 256 pieces of work.
}

TEST_SUITE_END();
TEST_SUITE_BEGIN("loaded code");

TEST_CASE_FIXTURE(WithModelHost, "a closed device's code is unloaded by a trim, and by no wait") {
  const Stream wrapped = device.wrap_stream(host.stream());
  static_cast<void>(poke(open_another().wrap_stream(host.stream()), 5));
  const std::int64_t events = stand_in::held()["event"];
  device.stream().synchronize();
  CHECK(stand_in::held()["event"] <= events);
  host.synchronize();
  device.stream().synchronize();
  device.stream().synchronize();
  CHECK(libraries() == 1);
  device.trim();
  CHECK(libraries() == 0);
  check_poke_fault(5, [&] { wrapped.synchronize(); });
}

TEST_CASE_FIXTURE(WithModelHost, "a host's graph keeps the code of a device that has closed") {
  const Stream wrapped = device.wrap_stream(host.stream());
  const Tensor zero = wrapped.zeros(i32, {2});
  void* const memory = wrapped.native_pointer(zero);
  host.capture_and_replay(
      [&] {
        const Stream other = open_another().wrap_stream(host.stream());
        const Tensor both = other.wrap(memory, i32, {2});
        poke_at(other, both.slice(0, 0, 1), both.slice(0, 1, 2));
      },
      [&] {
        wrapped.synchronize();
        device.trim();
        CHECK(libraries() == 1);
      });
  wrapped.synchronize();
  device.trim();
  CHECK(libraries() == 0);
}

TEST_CASE_FIXTURE(WithModelHost, "devices that come and go share one pool, and leave little code") {
  const auto use_another = [] {
    const Stream stream = open_another().stream();
    CHECK(stream.device().bytes_reserved() == 0);
    static_cast<void>(stream.download<int>(poke(stream, 0)));
  };
  use_another();
  const std::int64_t pools = stand_in::held()["pool"];
  for (int i = 0; i < 20; ++i) {
    use_another();
    CHECK(stand_in::held()["pool"] == pools);
  }
  CHECK(pools > 1);
  CHECK(libraries() == 1);
}

TEST_CASE_FIXTURE(WithModelHost,
                  "a compile in the background loads the code that a later launch runs") {
  const Kernel kernel{"rehearsed", [](Scope&, Out<Int> to) { to[0] = 1; }};
  const auto work = [&](const Stream& stream) {
    kernel.launch(stream, Grid(1, 1), stream.empty(i32, {1}));
  };
  const Device own = open_another();
  compile_in_background(own, work).get();
  CHECK(libraries() == 1);
  work(own.stream());
  own.stream().synchronize();
  CHECK(libraries() == 1);
}

TEST_CASE_FIXTURE(WithModelHost, "a load unloads the code that has been dropped") {
  const Stream stream = device.new_stream();
  const Tensor y = stream.zeros(i32, {1});
  for (int number = 0; number < 140; ++number) {
    Kernel{"store", [number](Scope&, Out<Int> to) { to[0] = number; }}.launch(stream, Grid(1, 1),
                                                                              y);
    stream.synchronize();
  }
  CHECK(libraries() == 128 + 1);
}

TEST_SUITE_END();

} // namespace
} // namespace kiln::test
