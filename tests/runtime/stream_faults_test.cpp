// Which waits throw a checked kernel's fault. These also run on the model of the driver.
#include "tests/runtime/poking.hpp"

#include <future>

namespace kiln::test {
namespace {

TEST_SUITE_BEGIN("faults of streams");

void on_another_thread(const std::function<void()>& work) {
  std::async(std::launch::async, work).get();
}

struct TwoStreams : OnDevice {
  /// Says so if it does not.
  [[nodiscard]] bool defers_faults() const {
    if (!is_native()) {
      skip(Needs::MachineCode); // The simulator throws from the launch.
    }
    return is_native();
  }

  void check_no_fault_is_left() const {
    CHECK_NOTHROW(first.synchronize());
    CHECK_NOTHROW(second.synchronize());
    CHECK_NOTHROW(stream.synchronize());
    CHECK_NOTHROW(device.check());
  }

  /// Downloads it on a stream that has never used it.
  void use_elsewhere(const Tensor& tensor) const {
    static_cast<void>(device.new_stream().download<int>(tensor));
  }

  Stream first = device.new_stream();
  Stream second = device.new_stream();
};

TEST_CASE_FIXTURE(TwoStreams, "a fault is thrown by its own stream, and by no other") {
  check_poke_fault(5, [&] {
    const Tensor y = poke(first, 5);
    static_cast<void>(poke(second, 0));
    CHECK_NOTHROW(second.synchronize());
    CHECK_NOTHROW(second.record().synchronize());
    static_cast<void>(first.download<int>(y));
  });
  check_no_fault_is_left();
}

TEST_CASE_FIXTURE(TwoStreams, "two streams each keep their own fault") {
  if (defers_faults()) {
    static_cast<void>(poke(first, 5));
    static_cast<void>(poke(second, 6));
    check_poke_fault(6, [&] { second.synchronize(); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault reaches the streams that waited for it, each once") {
  if (defers_faults()) {
    const Stream third = device.new_stream();
    static_cast<void>(poke(first, 5));
    const Event after = first.record();
    second.wait(after);
    third.wait(second.record());
    check_poke_fault(5, [&] { first.synchronize(); });
    check_poke_fault(5, [&] { third.synchronize(); });
    check_poke_fault(5, [&] { second.synchronize(); });
    check_poke_fault(5, [&] { after.synchronize(); });
    first.wait(after);
    stream.wait(first.record());
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "an event from before a fault passes none on") {
  if (defers_faults()) {
    static_cast<void>(poke(first, 0));
    const Event before = first.record();
    static_cast<void>(poke(first, 5));
    check_poke_fault(5, [&] { first.record().synchronize(); });
    second.wait(before);
    CHECK_NOTHROW(before.synchronize());
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a tensor's first use elsewhere brings its stream's fault along") {
  if (defers_faults()) {
    const Tensor y = poke(first, 5);
    const Tensor orphan = poke(device.new_stream(), 6);
    check_poke_fault(5, [&] { static_cast<void>(second.download<int>(y)); });
    check_poke_fault(6, [&] { static_cast<void>(second.download<int>(orphan)); });
    check_poke_fault(5, [&] { first.synchronize(); });
    CHECK_NOTHROW(static_cast<void>(stream.download<int>(y)));
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a first use brings the fault of a stream that borrowed the tensor") {
  if (defers_faults()) {
    const Tensor y = first.upload<int>({0});
    poke_at(second, second.upload<int>({5}), y);
    first.wait(second.record());
    check_poke_fault(5, [&] { use_elsewhere(y); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_poke_fault(5, [&] { second.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a first use brings no fault that cannot have spoiled the tensor") {
  if (defers_faults()) {
    const Tensor weights = first.upload<int>({0});
    const Tensor earlier = poke(first, 0);
    const Tensor y = poke(first, 5);
    const Tensor only_read = first.upload<int>({0});
    const Tensor later = first.zeros(i32, {1});
    poke_at(first, only_read, later);
    const Tensor derived = ops::map(first, [](const Number& x) { return x + 1; }, {y});
    for (const Tensor& clean : {weights, earlier, only_read}) {
      CHECK_NOTHROW(use_elsewhere(clean));
    }
    for (const Tensor& spoiled : {y, later, derived}) {
      check_poke_fault(5, [&] { use_elsewhere(spoiled); });
    }
    check_poke_fault(5, [&] { first.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a stream that is gone leaves its fault only on what it may spoil") {
  if (defers_faults()) {
    const auto [weights, y] = [&] {
      const Stream gone = device.new_stream();
      const Tensor earlier = poke(gone, 0);
      return std::pair(earlier, poke(gone, 5));
    }();
    CHECK_NOTHROW(use_elsewhere(weights));
    check_poke_fault(5, [&, &spoiled = y] { use_elsewhere(spoiled); });
    CHECK_NOTHROW(use_elsewhere(weights));
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault that a stream waited for spoils only what it writes next") {
  if (defers_faults()) {
    const Tensor earlier = poke(second, 0);
    static_cast<void>(poke(first, 5));
    second.wait(first.record());
    const Tensor later = poke(second, 0);
    CHECK_NOTHROW(use_elsewhere(earlier));
    check_poke_fault(5, [&] { use_elsewhere(later); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_poke_fault(5, [&] { second.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault spoils what a graph or the host program may write") {
  if (defers_faults()) {
    const Tensor at = first.upload<int>({5});
    const Tensor y = first.zeros(i32, {1});
    const Tensor exported = first.zeros(i32, {1});
    void* const pointer = first.native_pointer(exported);
    first.replay(first.capture([&] { poke_at(first, at, y); }));
    CHECK_NOTHROW(use_elsewhere(at));
    for (const Tensor& spoiled : {y, exported, first.wrap(pointer, i32, {1})}) {
      check_poke_fault(5, [&] { use_elsewhere(spoiled); });
    }
    check_poke_fault(5, [&] { first.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault spoils every tensor that wraps its output's memory") {
  if (defers_faults()) {
    const Tensor memory = first.zeros(i32, {1});
    const Tensor written = first.wrap(first.native_pointer(memory), i32, {1});
    const Tensor alias = first.wrap(first.native_pointer(memory), i32, {1});
    poke_at(first, first.upload<int>({5}), written);
    check_poke_fault(5, [&] { use_elsewhere(alias); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault spoils its output after thousands of sound launches") {
  if (defers_faults()) {
    const Tensor at = first.upload<int>({0});
    const Tensor earlier = poke(first, 0);
    const Tensor other = first.zeros(i32, {1});
    for (int i = 0; i < 5000; ++i) {
      poke_at(first, at, other);
    }
    const Tensor y = poke(first, 5);
    CHECK_NOTHROW(use_elsewhere(earlier));
    check_poke_fault(5, [&] { use_elsewhere(y); });
    check_poke_fault(5, [&] { first.synchronize(); });
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a graph's fault belongs to the stream that replays it") {
  const Tensor at = stream.upload<int>({0});
  const Tensor y = stream.zeros(i32, {1});
  const Graph graph = stream.capture([&] { poke_at(stream, at, y); });
  const auto replay = [&](const Stream& on, int subscript) {
    on.upload_to(at, std::as_bytes(std::span(&subscript, 1)));
    on.replay(graph);
  };
  check_poke_fault(5, [&] {
    replay(first, 5);
    CHECK_NOTHROW(stream.synchronize());
    first.synchronize();
  });
  replay(first, 0);
  first.record().synchronize();
  check_poke_fault(6, [&] {
    replay(second, 6);
    CHECK_NOTHROW(first.synchronize());
    second.synchronize();
  });
  check_no_fault_is_left();
}

TEST_CASE_FIXTURE(TwoStreams, "a check on another thread takes no fault from its stream" *
                                  doctest::test_suite("faults of streams: threads")) {
  if (defers_faults()) {
    static_cast<void>(poke(first, 5));
    const Event after = first.record();
    on_another_thread([&] { check_poke_fault(5, [&] { after.synchronize(); }); });
    static_cast<void>(poke(second, 6));
    stream.wait(second.record());
    on_another_thread([&] { check_poke_fault(6, [&] { poll_for_fault(device); }); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_poke_fault(6, [&] { second.synchronize(); });
    check_poke_fault(6, [&] { stream.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a thread that has had a fault cannot erase it for another" *
                                  doctest::test_suite("faults of streams: threads")) {
  if (defers_faults()) {
    const Tensor weights = first.upload<int>({0});
    const Tensor y = poke(first, 5);
    static_cast<void>(first.record());
    std::optional<Event> recorded;
    on_another_thread([&] {
      check_poke_fault(5, [&] { poll_for_fault(device); });
      CHECK_NOTHROW(use_elsewhere(weights));
      CHECK_NOTHROW(use_elsewhere(y));
      recorded = first.record();
      CHECK_NOTHROW(recorded->synchronize());
      CHECK_NOTHROW(first.synchronize());
    });
    check_poke_fault(5, [&] { use_elsewhere(y); });
    check_poke_fault(5, [&] { static_cast<void>(first.download<int>(y)); });
    check_poke_fault(5, [&] { recorded.value().synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a fault ends at a wait by the thread that caused it and has had it" *
                                  doctest::test_suite("faults of streams: threads")) {
  if (defers_faults()) {
    static_cast<void>(poke(first, 5));
    check_poke_fault(5, [&] { first.record().synchronize(); });
    on_another_thread([&] { check_poke_fault(5, [&] { first.synchronize(); }); });
    static_cast<void>(poke(first, 6));
    check_poke_fault(6, [&] { first.record().synchronize(); });
    CHECK_NOTHROW(first.synchronize());
    on_another_thread([&] { check_no_fault_is_left(); });
  }
}

TEST_CASE_FIXTURE(TwoStreams, "a check reports the fault of a stream that is gone") {
  check_poke_fault(5, [&] {
    static_cast<void>(poke(device.new_stream(), 5));
    CHECK_NOTHROW(stream.synchronize());
    poll_for_fault(device);
  });
  check_no_fault_is_left();
}

TEST_CASE_FIXTURE(TwoStreams, "a fault outlasts thousands of events") {
  if (defers_faults()) {
    const Tensor at = first.upload<int>({0});
    const Tensor y = poke(first, 5);
    for (int i = 0; i < 2000; ++i) {
      poke_at(first, at, y);
      second.wait(first.record());
    }
    check_poke_fault(5, [&] { second.synchronize(); });
    check_poke_fault(5, [&] { first.synchronize(); });
    check_no_fault_is_left();
  }
}

TEST_SUITE_END();

} // namespace
} // namespace kiln::test
