// The library's own operations go through whole contests.
#include "tests/runtime/tune/fixture.hpp"

#include <kiln/kiln.hpp>

#include <numeric>

namespace kiln::test {
namespace {

/// Its cache is large enough for the calls of a graph to rotate, and every launch is long enough
/// for a graph to hold few.
struct TunedLibrary : Clocked {
  TunedLibrary()
      : Clocked({.cache_dir = "", .autotune = true},
                {.cache_bytes = 4096, .microseconds_of = [](const auto&) { return 20000.0; }}) {}

  [[nodiscard]] Tensor counting(const Dims& shape) const {
    Floats values(std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
    std::iota(values.begin(), values.end(), 0.0F);
    return stream.upload(values, shape);
  }

  void check_no_candidate_failed() const {
    REQUIRE_FALSE(tuning_reports(device).empty());
    for (const TuningReport& report : tuning_reports(device)) {
      for (const Trial& trial : report.trials) {
        INFO(report.operation, " ", trial.candidate, ": ", trial.note);
        CHECK(trial.outcome != Trial::Outcome::Wrong);
        CHECK((trial.outcome != Trial::Outcome::Skipped || contains(trial.note, "does not fit")));
      }
    }
  }
};

TEST_CASE_FIXTURE(TunedLibrary, "a map in place that is tuned happens once") {
  const Tensor a = counting({4, 5});
  const Tensor b = counting({5, 4}).transpose();
  ops::map(stream, [](Float p, Float q) { return p + (100 * q); }, {a, b}, {a});
  const Floats result = stream.download<float>(a);
  for (int i = 0; i < 20; ++i) {
    const auto transposed = (i % 5 * 4) + (i / 5);
    CHECK(result[i] == static_cast<float>(i + (100 * transposed)));
  }
  check_no_candidate_failed();
}

TEST_CASE_FIXTURE(TunedLibrary, "a sum that is tuned replaces its output, or adds to it once") {
  const Tensor total = stream.upload(Floats{77}, {});
  ops::sum(stream, counting({1024}), total);
  CHECK(stream.download<float>(total) == Floats{523776});
  ops::sum(stream, counting({1025}).slice(0, 1, 1025), total);
  CHECK(stream.download<float>(total) == Floats{524800});
  ops::sum(stream, counting({3, 4}), y, {.axes = {1}, .accumulate = true});
  CHECK(stream.download<float>(y) == Floats{83, 99, 115});
  check_no_candidate_failed();
}

TEST_CASE_FIXTURE(TunedLibrary, "a cumsum and a softmax in place that are tuned happen once") {
  ops::cumsum(stream, x, x);
  CHECK(stream.download<float>(x) == Floats{1, 3, 6});
  const Tensor row = stream.upload(Floats{5, 5, 5, 5});
  ops::softmax(stream, row, row);
  for (const float share : stream.download<float>(row)) {
    CHECK(share == doctest::Approx(0.25));
  }
  check_no_candidate_failed();
}

} // namespace
} // namespace kiln::test
