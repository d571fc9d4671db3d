// The autotuner on real devices. tune/ tests its rules on a simulator that has a clock.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"

#include <numeric>

namespace kiln::test {
namespace {

/// Each unit adds 1 to `step` elements. With none, it is a candidate that writes nothing.
void increment_steps(Scope& s, Out<Float> y, Int count, int step) {
  for (int k = 0; k < step; ++k) {
    const Int i = (s.absolute_pos() * step) + k;
    s.if_(i < cast(count, index_type), [&] { y[i] += 1; });
  }
}

void launch_increment(const Stream& stream, std::string_view candidate,
                      std::span<const Tensor> outputs) {
  static const Kernel kernel{"increment", increment_steps};
  const Tensor& y = outputs[0];
  if (candidate == "greedy") {
    static_cast<void>(stream.empty(u8, {std::int64_t{1} << 50}));
  }
  const int step = candidate == "four" ? 4 : 1;
  const std::int64_t count = candidate == "idle" ? 0 : y.size() + (candidate == "faults" ? 1 : 0);
  kernel.launch(stream, Grid::covering((count / step) + 1), y, count, step);
}

const std::vector<std::string> increments{"one", "idle", "greedy", "faults", "four", "one again"};

TEST_CASE("the simulator and a dry device never tune, and take the first candidate") {
  for (const char* name : {"sim", "dry"}) {
    const Device device = Device::open(name, {.autotune = true});
    const Tensor y = device.stream().zeros(f32, {4});
    std::vector<std::string> launched;
    const auto launch = [&](const Stream&, std::string_view candidate, auto /*outputs*/) {
      launched.emplace_back(candidate);
    };
    Autotuner("increment", increments).run(device.stream(), {}, {&y, 1}, launch, Tuning::Always);
    CHECK(launched == std::vector<std::string>{"one"});
    CHECK(tuning_reports(device).empty());
  }
}

TEST_CASE_FIXTURE(OnDevice, "a key that has been seen costs no allocation") {
  const Autotuner tuner("increment", increments);
  const TuningKey key{.dtypes = {f32, f16}, .sizes = {1000, 7}, .layout = "rows"};
  CHECK(tuner.choice(device, key) == "one");
  const int before = heap_use().made;
  const std::string_view again = tuner.choice(device, key);
  const int made = heap_use().made - before;
  CHECK(again == "one");
  CHECK(made == 0);
}

TEST_CASE_FIXTURE(
    OnDevice, "where kernels are timed, tuning x += 1 adds once, and puts out the bad candidates") {
  if (!is_native()) {
    skip(Needs::MachineCode); // The simulator does not tune.
    return;
  }
  const Device fresh = Device::open(device.name(), {.cache_dir = "", .autotune = true});
  for (const std::int64_t length : {1000, 1 << 22}) {
    std::vector<float> values(length);
    std::iota(values.begin(), values.end(), 77.0F);
    const Tensor y = fresh.stream().upload(values);
    Autotuner("increment", increments)
        .run(fresh.stream(), {.sizes = {length}}, {&y, 1}, launch_increment);
    std::iota(values.begin(), values.end(), 78.0F);
    CHECK(fresh.stream().download<float>(y) == values);
    CHECK(fresh.bytes_in_use() == values.size() * sizeof(float));

    const std::vector<Trial> trials = tuning_reports(fresh).back().trials;
    CHECK(trials[0].microseconds > 0);
    CHECK(trials[1].outcome == Trial::Outcome::Wrong);
    CHECK(contains(trials[2].note, "cannot allocate"));
    CHECK(contains(trials[3].note, "out of bounds"));
    CHECK(trials[4].microseconds > 0);
    CHECK(trials[5].outcome == Trial::Outcome::Duplicate);
  }
}

} // namespace
} // namespace kiln::test
