// Winners on disk: when a later process finds one, and when it must not.
#include "tests/runtime/tune/fixture.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

namespace kiln::test {
namespace {

namespace fs = std::filesystem;

/// A cache folder in which an earlier process has tuned one key.
struct Stored {
  Stored() {
    fs::remove_all(folder);
    Clocked({.cache_dir = folder, .autotune = true}).run({"add", candidates});
    entry = fs::directory_iterator(folder)->path();
  }
  Stored(const Stored&) = delete;
  Stored& operator=(const Stored&) = delete;
  ~Stored() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }

  [[nodiscard]] Clocked later(const Machine& machine = {}) const {
    return Clocked({.cache_dir = folder}, machine);
  }

  std::string folder = fs::temp_directory_path() / ("kiln-tune-" + std::to_string(getpid()));
  Names candidates{"900", "600 \"größe\"\n\xff", "1 idle"};
  fs::path entry;
};

TEST_CASE_FIXTURE(Stored, "a later process takes the winner without tuning, and has its report") {
  const Clocked clocked = later();
  CHECK(clocked.run({"add", candidates}) == candidates[1]);
  CHECK(clocked.machine->launches.size() == 1);
  CHECK(tuning_reports(clocked.device).at(0).is_stored);
  CHECK(clocked.outcomes() == Names{"dropped", "timed", "wrong"});
  CHECK(clocked.trials()[1].candidate == candidates[1]);
  CHECK(clocked.trials()[1].microseconds.value_or(0) == doctest::Approx(600));
  CHECK_FALSE(clocked.trials()[2].microseconds);
}

TEST_CASE_FIXTURE(Stored, "a winner in version 2 of the format is found, and opens whole") {
  fs::remove(entry);
  fs::copy(KILN_TEST_WINNERS, folder);
  const Clocked clocked = later();
  CHECK(clocked.run({"add", candidates}) == candidates[1]);
  CHECK(clocked.outcomes() == Names{"dropped", "timed", "wrong"});
  CHECK(clocked.trials()[1].microseconds.value_or(0) == doctest::Approx(600));
}

TEST_CASE_FIXTURE(Stored, "a winner goes stale when anything that it depends on changes") {
  CHECK(later().run({"other", candidates}) == "900");
  CHECK(later().run({"add", {"900", "500", "1 idle"}}) == "900");
  CHECK(later().run({"add", {candidates[0], candidates[1]}}) == "900");
  CHECK(later().run({"add", candidates, {.revision = "2"}}) == "900");
  CHECK(later().run({"add", candidates, {.tolerance = 0}}) == "900");
  CHECK(later().run({"add", candidates, {.least_gain = 0.1}}) == "900");
  CHECK(later({.identity = "another GPU or compiler"}).run({"add", candidates}) == "900");
}

TEST_CASE_FIXTURE(Stored, "a deterministic device ignores a winner, and never tunes") {
  const Clocked clocked({.cache_dir = folder, .autotune = true, .deterministic = true});
  const Autotuner tuner("add", candidates);
  CHECK(clocked.run(tuner, Tuning::Always) == "900");
  CHECK(tuner.choice(clocked.device, clocked.key) == "900");
  CHECK(clocked.machine->launches.size() == 1);
}

TEST_CASE_FIXTURE(Stored, "an entry that is emptied, halved or changed is a miss, and is rebuilt") {
  const auto size = static_cast<std::streamoff>(fs::file_size(entry));
  const auto check_rebuilt = [&] {
    CHECK(later().run({"add", candidates}) == "900");
    later().run({"add", candidates}, Tuning::Always);
    CHECK(later().run({"add", candidates}) == candidates[1]);
  };
  for (const std::streamoff length : {std::streamoff{0}, size / 2}) {
    fs::resize_file(entry, length);
    check_rebuilt();
  }
  for (const std::streamoff position : {std::streamoff{12}, std::streamoff{20}, size / 2}) {
    std::fstream(entry, std::ios::in | std::ios::out).seekp(position).put('#');
    check_rebuilt();
  }
}

TEST_CASE_FIXTURE(Stored, "the disk is read once for a key, and again only before tuning it") {
  const Autotuner tuner("add", candidates);
  const Clocked found = later();
  const Clocked missed = later();
  found.run(tuner);
  fs::rename(entry, folder + "/aside");
  missed.run(tuner);
  CHECK(found.run(tuner) == candidates[1]);

  fs::rename(folder + "/aside", entry);
  CHECK(missed.run(tuner) == "900");
  CHECK(missed.run(tuner, Tuning::Always) == candidates[1]);
  CHECK(missed.machine->launches.size() == 3);
}

TEST_CASE_FIXTURE(Stored, "threads that want one key at once all get its winner" *
                              doctest::test_suite("threads")) {
  const Autotuner tuner("other", {"900", "600"});
  Names winners(4);
  std::atomic<int> contests = 0;
  std::vector<std::jthread> threads;
  for (std::string& winner : winners) {
    threads.emplace_back([&] {
      const Clocked clocked = later();
      winner = clocked.run(tuner, Tuning::Always);
      contests += tuning_reports(clocked.device).at(0).is_stored ? 0 : 1;
    });
  }
  threads.clear();
  CHECK(winners == Names(4, "600"));
  CHECK(contests == 1);
}

TEST_CASE_FIXTURE(Stored, "with a file for a cache folder, a winner is kept in memory") {
  const Clocked clocked({.cache_dir = entry});
  const Autotuner tuner("add", candidates);
  CHECK(clocked.run(tuner, Tuning::Always) == candidates[1]);
  CHECK(clocked.run(tuner) == candidates[1]);
}

} // namespace
} // namespace kiln::test
