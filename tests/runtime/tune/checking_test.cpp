// Which candidates are put out of a contest, and that none of them touches the caller's data.
#include "tests/runtime/tune/fixture.hpp"

#include <cmath>

namespace kiln::test {
namespace {

using Outputs = std::span<const Tensor>;

/// Whether a faster candidate that gives `other` is taken, where the first gives `first`.
template <class T>
bool accepts(StorageType dtype, const std::vector<T>& first, const std::vector<T>& other,
             const AutotunerOptions& options = {}) {
  Clocked clocked;
  const Tensor right = clocked.stream.upload_as(first, dtype, {std::ssize(first)});
  const Tensor rival = clocked.stream.upload_as(other, dtype, {std::ssize(first)});
  clocked.y = clocked.stream.zeros(dtype, right.shape());
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Kernel copy{std::string(candidate), [](Scope& s, In<Number> from, Out<Number> to) {
                        to[s.unit_pos()] = from[s.unit_pos()];
                      }};
    copy.launch(on, Grid(1, right.size()), candidate == "900" ? right : rival, outputs[0]);
  };
  return clocked.run({"copy", {"900", "600"}, options}, launch) == "600";
}

TEST_CASE("floats may differ as sums in another order do, and by one rounding") {
  CHECK(accepts(f32, Floats{1000, 0.001F}, Floats{1000.01F, -0.001F}));
  CHECK_FALSE(accepts(f32, Floats{1000, 5}, Floats{1002, 5}));
  CHECK(accepts<double>(f64, {1000}, {1000 + 1e-9}));
  CHECK_FALSE(accepts<double>(f64, {1000}, {1000.01}));
  CHECK(accepts(bf16, Floats{256}, Floats{258}));
  CHECK_FALSE(accepts(bf16, Floats{256}, Floats{262}));
  CHECK(accepts(f16, Floats{0x1p-24F}, Floats{0x1p-23F}));
  CHECK(accepts(e4m3, Floats{16}, Floats{18}));
}

TEST_CASE("the error of a device that is lost in a contest names the candidate") {
  for (const int fatal_launch : {1, 4}) { // In its first check, and in the timing.
    int launches = 0;
    const auto microseconds_of = [&](const Machine::Launch& launch) {
      if (launch.kernel == "rival" && ++launches == fatal_launch) {
        throw Error(ErrorKind::DeviceLost, "an illegal address");
      }
      return 600.0;
    };
    const Clocked clocked({.cache_dir = "", .autotune = true},
                          {.microseconds_of = microseconds_of});
    check_error(ErrorKind::DeviceLost, R"("rival": an illegal address)",
                [&] { clocked.run({"add", {"first", "rival"}}); });
  }
}

TEST_CASE("an autotuner's own tolerance replaces that") {
  CHECK(accepts(f32, Floats{1000}, Floats{1002}, {.tolerance = 0.01}));
  CHECK_FALSE(accepts(f32, Floats{1000}, Floats{1000.01F}, {.tolerance = 0}));
}

TEST_CASE("NaN and infinity match only themselves") {
  CHECK(accepts(f32, Floats{NAN, INFINITY, 1}, Floats{-NAN, INFINITY, 1}));
  for (const float odd : {NAN, INFINITY}) {
    CHECK_FALSE(accepts(f32, Floats{odd, 1}, Floats{1, 1}));
    CHECK_FALSE(accepts(f32, Floats{1, 1}, Floats{odd, 1}));
    CHECK_FALSE(accepts(f32, Floats{odd, 1}, Floats{odd, 2}));
  }
  CHECK_FALSE(accepts(f32, Floats{INFINITY}, Floats{-INFINITY}));
}

TEST_CASE("integers and bools must be equal") {
  constexpr std::int64_t large = std::int64_t{1} << 60;
  CHECK(accepts<std::int64_t>(i64, {large, -1}, {large, -1}));
  CHECK_FALSE(accepts<std::int64_t>(i64, {large, -1}, {large + 1, -1}));
  CHECK(accepts<int>(boolean, {0, 1}, {0, 1}));
  CHECK_FALSE(accepts<int>(boolean, {0, 1}, {1, 1}));
}

TEST_CASE("a fast candidate that leaves elements alone is rejected, whatever they hold") {
  for (const Floats& input : {Floats{1, 2, 3}, Floats{-1, -1, -1}}) {
    Clocked clocked;
    clocked.x = clocked.stream.upload(input);
    clocked.y = clocked.stream.upload(Floats{input[0] + 1, input[1] + 1, input[2] + 1});
    CHECK(clocked.run({"add", {"900", "1 idle", "1 short", "800"}}) == "800");
    CHECK(clocked.outcomes() == Names{"dropped", "wrong", "wrong", "timed"});
  }
}

TEST_CASE_FIXTURE(Clocked, "x += 1 in place happens once") {
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    // A launcher may read the caller's tensor, or its stand-in.
    add_one(on, candidate, key.layout == "dense" ? outputs[0] : y, outputs[0]);
  };
  CHECK(run({"add", {"900", "1 idle", "600"}}, launch) == "600");
  CHECK(stream.download<float>(y) == Floats{78, 78, 78});
  key.layout = "other";
  CHECK(run({"add", {"900", "1 idle", "600"}}, launch) == "600");
  CHECK(stream.download<float>(y) == Floats{79, 79, 79});
}

TEST_CASE_FIXTURE(Clocked, "an output may be a reversed view with gaps, at any alignment") {
  const Tensor memory = stream.upload(Floats(7, 77));
  y = memory.slice(0, 1, 6, 2).flip(0);
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    CHECK(outputs[0].strides() == Dims{-2});
    CHECK(outputs[0].address() % 256 == y.address() % 256);
    add_one(on, candidate, x, outputs[0]);
    if (candidate == "1") {
      add_one(on, candidate, x.slice(0, 0, 1), outputs[0].view({1}, {1}, -1));
    }
  };
  CHECK(run({"add", {"900", "1", "600"}}, launch) == "600");
  CHECK(stream.download<float>(memory) == Floats{77, 4, 77, 3, 77, 2, 77});
}

TEST_CASE_FIXTURE(Clocked, "a counter that gives subscripts starts every call as the caller's") {
  const std::vector outputs{stream.upload(std::vector<int>{1}), y, stream.empty(f32, {0})};
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs to) {
    const Kernel append{std::string(candidate), [](Scope&, Out<Int> count, Out<Float> list) {
                          const Int place = atomic_add(count[0], 1);
                          list[place] = 5;
                        }};
    append.launch(on, Grid(1, 1), to[0], to[1]);
  };
  const Autotuner tuner("append", {"90", "60"});
  tuner.run(stream, key, outputs, launch);
  CHECK(tuner.choice(device, key) == "60");
  CHECK(stream.download<int>(outputs[0]) == std::vector{2});
  CHECK(stream.download<float>(y) == Floats{77, 5, 77});
}

TEST_CASE_FIXTURE(Clocked, "floats that give subscripts start every call as the caller's") {
  y = stream.upload(Floats{2, 1, 1});
  x = stream.upload(Floats{10, 20, 30});
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Kernel look_up{std::string(candidate), [](Scope& s, In<Float> table, Out<Float> v) {
                           v[s.unit_pos()] = table[cast(v[s.unit_pos()], i32)];
                         }};
    look_up.launch(on, Grid(1, 3), x, outputs[0]);
  };
  CHECK(run({"look up", {"90", "60"}}, launch) == "60");
  CHECK(stream.download<float>(y) == Floats{30, 20, 20});
}

TEST_CASE_FIXTURE(Clocked, "so do floats that any candidate branches on") {
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Kernel root{std::string(candidate), [](Scope& s, Out<Float> v, bool is_wary) {
                        if (is_wary) {
                          s.assert_(v[0] > 0, "it is positive");
                        }
                        v[0] = sqrt(v[0]);
                      }};
    root.launch(on, Grid(1, 1), outputs[0], candidate == "60");
  };
  y = stream.upload(Floats{81});
  CHECK(run({"root", {"90", "60"}}, launch) == "60");
  CHECK(stream.download<float>(y) == Floats{9});
}

TEST_CASE_FIXTURE(Clocked, "so do bools") {
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Kernel claim{std::string(candidate), [](Scope& s, Out<Bool> is_taken) {
                         s.assert_(!is_taken[0], "it is free");
                         is_taken[0] = true;
                       }};
    claim.launch(on, Grid(1, 1), outputs[0]);
  };
  y = stream.zeros(boolean, {1});
  CHECK(run({"claim", {"90", "60"}}, launch) == "60");
  CHECK(stream.download_as<int>(y) == std::vector{1});
}

TEST_CASE_FIXTURE(Clocked, "floats that only select among floats are tried on other values too") {
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Kernel relu{std::string(candidate), [](Scope&, Out<Float> v, bool is_right) {
                        const Var kept = Float(v[0]);
                        const Float value = kept.get();
                        v[0] = is_right ? select(value > 0, value, 0) : value;
                      }};
    relu.launch(on, Grid(1, 1), outputs[0], candidate == "90");
  };
  CHECK(run({"relu", {"90", "60"}}, launch) == "90");
  CHECK(outcomes() == Names{"timed", "wrong"});
}

TEST_CASE_FIXTURE(Clocked, "launching nothing is wrong even where the data would not change") {
  y = stream.upload(std::vector<int>{4});
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    if (candidate != "nothing") {
      Kernel{"900", [](Scope&, Out<Int> v) { v[0] = abs(v[0]); }}.launch(on, Grid(1, 1),
                                                                         outputs[0]);
    }
  };
  run({"abs", {"900", "nothing"}}, launch);
  CHECK(outcomes() == Names{"timed", "wrong"});
}

TEST_CASE_FIXTURE(Clocked, "a candidate that throws is skipped, and all memory is given back") {
  const Tensor other = stream.upload(Floats{77, 77, 77});
  const std::size_t bytes = device.bytes_in_use();
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs outputs) {
    const Tensor between = on.empty(f32, {candidate == "greedy" ? std::int64_t{1} << 40 : 3});
    add_one(on, "100", x, between);
    if (candidate == "unfit") {
      throw Error(ErrorKind::InvalidArgument, "it does not fit");
    }
    if (candidate == "waits") {
      on.synchronize();
    }
    add_one(on, candidate, candidate == "faults" ? on.zeros(f32, {4}) : between,
            candidate == "strays" ? other : outputs[0]);
  };
  CHECK(run({"add", {"900", "greedy", "unfit", "waits", "faults", "strays", "600"}}, launch) ==
        "600");
  const Names causes{"is full", "does not fit", "cannot synchronize", "out of bounds",
                     "writes to a tensor of the caller's"};
  for (std::size_t i = 0; i < causes.size(); ++i) {
    CHECK(outcomes()[i + 1] == "skipped");
    CHECK(contains(trials()[i + 1].note, causes[i]));
  }
  CHECK(stream.download<float>(other) == Floats{77, 77, 77});
  CHECK(device.bytes_in_use() == bytes);
}

TEST_CASE_FIXTURE(Clocked, "the first candidate's error reaches the caller, with nothing written") {
  const auto launch = [&](const Stream& on, std::string_view candidate, Outputs /*outputs*/) {
    add_one(on, candidate, x, y);
  };
  check_error(ErrorKind::InvalidArgument, "write only to the outputs that the launcher is given",
              [&] { run({"add", {"900", "600"}}, launch); });
  CHECK(stream.download<float>(y) == Floats{77, 77, 77});
}

TEST_CASE_FIXTURE(Clocked, "a launcher that uses the caller's stream is refused before it writes") {
  const Autotuner inner("inner", {"300", "200"});
  const Autotuner::Launcher directly = [&](const Stream& /*on*/, auto candidate, Outputs) {
    add_one(stream, candidate, y, y);
  };
  const Autotuner::Launcher through_a_tuner = [&](const Stream&, auto, Outputs) { run(inner); };
  for (const Autotuner::Launcher& launch : {directly, through_a_tuner}) {
    check_error(ErrorKind::InvalidArgument, "use the stream that it is given",
                [&] { run({"add", {"900", "600"}}, launch); });
    CHECK(stream.download<float>(y) == Floats{77, 77, 77});
  }
  CHECK(run(inner) == "200");
}

TEST_CASE_FIXTURE(Clocked, "with no room for a contest, the first candidate does the work") {
  machine->capacity = device.bytes_in_use();
  CHECK(run({"add", {"900", "600"}}) == "900");
  CHECK(stream.download<float>(y) == Floats{2, 3, 4});
}

} // namespace
} // namespace kiln::test
