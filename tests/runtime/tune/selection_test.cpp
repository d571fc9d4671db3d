// Which candidate wins, how it is timed, and when there is no contest at all.
#include "tests/runtime/tune/fixture.hpp"

#include <random>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(Clocked, "the fastest candidate wins, and the report has every time") {
  CHECK(run({"add", {"85.5", "85", "90", "86"}}) == "85");
  CHECK(stream.download<float>(y) == Floats{2, 3, 4});
  const TuningReport report = tuning_reports(device).at(0);
  CHECK(report.operation == "add");
  CHECK(report.key == "f32 [4] dense");
  CHECK(report.winner == 1);
  CHECK_FALSE(report.is_stored);
  CHECK(outcomes() == Names{"timed", "timed", "dropped", "timed"});
  for (const Trial& trial : report.trials) {
    CHECK(trial.microseconds.value_or(0) == doctest::Approx(std::stod(trial.candidate)));
  }
}

TEST_CASE_FIXTURE(Clocked, "the first candidate stays unless another is really faster") {
  CHECK(run({"add", {"100", "99.9"}}) == "100");
  CHECK(run({"add", {"100", "99.5"}}) == "99.5");
  CHECK(run({"add", {"9000", "100"}}) == "100");
}

TEST_CASE_FIXTURE(Clocked, "an autotuner's least gain says how much faster that is") {
  CHECK(run({"add", {"100", "98.5"}, {.least_gain = 0.02}}) == "100");
  CHECK(run({"add", {"100", "98.5"}, {.least_gain = 0.01}}) == "98.5");
  CHECK(run({"add", {"100", "99.9"}, {.least_gain = 0}}) == "99.9");
  CHECK(run({"add", {"100", "51", "60"}, {.least_gain = 0.5}}) == "100");
  CHECK(run({"add", {"100", "49", "60"}, {.least_gain = 0.5}}) == "49");
  CHECK(run({"add", {"9000", "100", "60"}, {.least_gain = 0.5}}) == "60");
}

TEST_CASE("a least gain is from 0 to a half") {
  for (const double gain : {-0.01, 0.51, std::numeric_limits<double>::quiet_NaN()}) {
    check_error(ErrorKind::InvalidArgument, "needs a least gain from 0 to 0.5",
                [&] { Autotuner("add", {"a"}, {.least_gain = gain}); });
  }
}

TEST_CASE_FIXTURE(Clocked, "half a percent is told through noise, pauses and a drifting clock") {
  std::mt19937 engine(1);
  machine->microseconds_of = [&](const Machine::Launch& launch) {
    const double drift = 1 + (machine->clock_microseconds * 1e-7);
    const double noise = std::uniform_real_distribution(0.995, 1.005)(engine);
    const double pause = engine() % 200 == 0 ? 300 : 0;
    return (std::strtod(launch.kernel.c_str(), nullptr) * drift * noise) + pause;
  };
  for (int round = 0; round < 5; ++round) {
    CHECK(run({"add", {"85.5", "85.45", "86", "85"}}) == "85");
  }
}

TEST_CASE_FIXTURE(Clocked,
                  "a dip in the clock, whenever it comes, does not cost the best its win") {
  const Names names{"3000", "3500", "3510", "3520", "3530", "3540", "3550", "3560", "3570", "3580"};
  for (int start = 0; start < 300'000; start += 5'000) {
    const double from = machine->clock_microseconds + start;
    machine->microseconds_of = [&](const Machine::Launch& launch) {
      const double since = machine->clock_microseconds - from;
      return std::strtod(launch.kernel.c_str(), nullptr) * (since >= 0 && since < 20'000 ? 1.5 : 1);
    };
    CHECK(run({"add", names}) == "3000");
  }
}

TEST_CASE_FIXTURE(Clocked, "the slower a candidate is, the sooner it is dropped") {
  run({"add", {"100", "101", "150", "250", "50000"}});
  CHECK(outcomes() == Names{"timed", "timed", "dropped", "dropped", "dropped"});
  CHECK(launches_of("50000") == 1);
  CHECK(launches_of("250") <= 3);
  CHECK(launches_of("150") < launches_of("101") / 3);
}

TEST_CASE_FIXTURE(Clocked, "candidates with the same launches are timed once") {
  const auto launch = [&](const Stream& on, std::string_view candidate, auto outputs) {
    const Tensor between = on.zeros(f32, {3});
    add_one(on, candidate.substr(0, 3), x, between);
    add_one(on, "100", between, outputs[0]);
  };
  run({"add", {"300", "200", "200 again", "300 again"}}, launch);
  CHECK(stream.download<float>(y) == Floats{3, 4, 5});
  CHECK(outcomes() == Names{"dropped", "timed", "duplicate", "duplicate"});
  CHECK(trials()[2].note == "200");
  CHECK(trials()[2].microseconds.value_or(0) == doctest::Approx(300));
}

TEST_CASE("a candidate that is fast only on data in the cache does not win") {
  const Clocked clocked({.cache_dir = "", .autotune = true}, {.cache_bytes = 48});
  const std::vector<Machine::Launch>& past = clocked.machine->launches;
  clocked.machine->microseconds_of = [&](const Machine::Launch& launch) {
    const bool is_cached = past.size() > 1 && past[past.size() - 2].address == launch.address;
    const double unsteady = is_cached ? 80 : 120;
    return launch.kernel == "steady" ? 100 : unsteady;
  };
  CHECK(clocked.run({"add", {"cached", "steady"}}) == "steady");
  CHECK(clocked.stream.download<float>(clocked.y) == Floats{2, 3, 4});
}

TEST_CASE_FIXTURE(Clocked,
                  "sizes share a winner up to the next power of two, and nothing else does") {
  const Autotuner tuner("add", {"200", "100"});
  key = {.dtypes = {f32, f16}, .sizes = {512, 5}, .layout = "rows"};
  run(tuner);
  CHECK(tuner.choice(device, {{f32, f16}, {257, 8}, "rows"}) == "100");
  CHECK(tuner.choice(device, {{f32, f16}, {513, 5}, "rows"}) == "200");
  CHECK(tuner.choice(device, {{f32, f16}, {512, 4}, "rows"}) == "200");
  CHECK(tuner.choice(device, {{f16, f32}, {512, 5}, "rows"}) == "200");
  CHECK(tuner.choice(device, {{f32, f16}, {512, 5}, "columns"}) == "200");
  CHECK(tuner.choice(Clocked().device, key) == "200");
}

TEST_CASE("no call tunes unless it is asked to, and then every call takes the winner") {
  const Clocked clocked({.cache_dir = ""});
  const Autotuner tuner("add", {"200", "100"});
  CHECK(clocked.run(tuner) == "200");
  CHECK(clocked.machine->launches.size() == 1);
  CHECK(clocked.run(tuner, Tuning::Always) == "100");
  clocked.machine->launches.clear();
  CHECK(clocked.run(tuner) == "100");
  CHECK(clocked.run(tuner, Tuning::Always) == "100");
  CHECK(clocked.machine->launches.size() == 2);
}

TEST_CASE("the environment switches tuning on, and off for good") {
  const auto winner_with = [](const Names& variables) {
    for (const std::string& name : variables) {
      setenv(name.c_str(), "1", 1);
    }
    const Clocked clocked({.cache_dir = ""});
    for (const std::string& name : variables) {
      unsetenv(name.c_str());
    }
    return clocked.run({"add", {"200", "100"}});
  };
  CHECK(winner_with({"KILN_AUTOTUNE"}) == "100");
  CHECK(winner_with({"KILN_AUTOTUNE", "KILN_DETERMINISTIC"}) == "200");
}

TEST_CASE_FIXTURE(Clocked, "a capture never tunes, but takes a winner that is known") {
  const Autotuner tuner("add", {"200", "100"});
  const auto captured = [&] {
    stream.replay(stream.capture([&] {
      tuner.run(
          stream, key, {&y, 1},
          [&](const Stream& on, auto candidate, auto outputs) {
            add_one(on, candidate, x, outputs[0]);
          },
          Tuning::Always);
    }));
    return machine->launches.back().kernel;
  };
  CHECK(captured() == "200");
  CHECK(machine->launches.size() == 1);
  run(tuner);
  CHECK(captured() == "100");
}

TEST_CASE_FIXTURE(Clocked, "a winner that does not fit a later problem gives way to the first") {
  const Autotuner tuner("add", {"200", "100"});
  run(tuner);
  const auto refusing = [&](ErrorKind kind) {
    return [&, kind](const Stream& on, std::string_view candidate, auto outputs) {
      if (candidate == "100") {
        throw Error(kind, "not this time");
      }
      add_one(on, candidate, x, outputs[0]);
    };
  };
  CHECK(run(tuner, refusing(ErrorKind::InvalidArgument)) == "200");
  CHECK(run(tuner, refusing(ErrorKind::InvalidLaunch)) == "200");
  check_error(ErrorKind::KernelFault, "not this time",
              [&] { run(tuner, refusing(ErrorKind::KernelFault)); });
  CHECK(run(tuner) == "100");
}

TEST_CASE_FIXTURE(Clocked, "a winner with vectors is checked against each length and offset") {
  const Autotuner tuner("add", {"200", "100"});
  const Tensor memory = stream.upload(Floats{0, 1, 2, 3, 4, 5, 6, 7, 8});
  const auto add = [&](std::int64_t start, std::int64_t stop) {
    const Tensor from = memory.slice(0, start, stop);
    const Tensor to = stream.zeros(f32, from.shape());
    tuner.run(stream, {.sizes = from.shape()}, {&to, 1},
              [&](const Stream& on, std::string_view candidate, std::span<const Tensor> outputs) {
                const Kernel kernel{std::string(candidate),
                                    [](Scope& s, In<Float> a, Out<Float> b) {
                                      b[s.unit_pos()] = a[s.unit_pos()] + 1;
                                    }};
                const int lanes = candidate == "100" ? 4 : 1;
                kernel.launch(on, Grid(1, from.size() / lanes), from.vectorized(lanes),
                              outputs[0].vectorized(lanes));
              });
    return std::pair(stream.download<float>(to), machine->launches.back().kernel);
  };
  CHECK(add(0, 8) == std::pair<Floats, std::string>{{1, 2, 3, 4, 5, 6, 7, 8}, "100"});
  CHECK(add(0, 7) == std::pair<Floats, std::string>{{1, 2, 3, 4, 5, 6, 7}, "200"});
  CHECK(add(1, 9) == std::pair<Floats, std::string>{{2, 3, 4, 5, 6, 7, 8, 9}, "200"});
  CHECK(tuning_reports(device).size() == 1);
}

TEST_CASE_FIXTURE(Clocked, "a candidate may call another tuner, which does not tune meanwhile") {
  const Autotuner inner("inner", {"300", "200"});
  const auto launch = [&](const Stream& on, std::string_view candidate, auto outputs) {
    if (candidate != "nested") {
      return add_one(on, candidate, x, outputs[0]);
    }
    inner.run(on, key, outputs,
              [&](const Stream& in, auto name, auto tensors) { add_one(in, name, x, tensors[0]); });
  };
  CHECK(run({"outer", {"250", "nested"}}, launch) == "250");
  CHECK(tuning_reports(device).size() == 1);
}

TEST_CASE_FIXTURE(Clocked, "a watcher hears of each stage, and of how many are still in") {
  Names heard;
  watch_tuning(device, [&](const TuningProgress& progress) {
    CHECK(progress.operation == "add");
    CHECK(progress.key == "f32 [4] dense");
    heard.push_back(std::string(progress.stage) + " " + std::to_string(progress.candidates));
  });
  run({"add", {"100", "100", "150", "9000"}});
  CHECK(heard == Names{"compiling 4", "checking 3", "timing 2"});
}

TEST_CASE("an autotuner needs a candidate, and a tolerance that is not negative") {
  check_error(ErrorKind::InvalidArgument, "at least one candidate", [] { Autotuner("add", {}); });
  check_error(ErrorKind::InvalidArgument, "tolerance",
              [] { Autotuner("add", {"a"}, {.tolerance = -1}); });
}

} // namespace
} // namespace kiln::test
