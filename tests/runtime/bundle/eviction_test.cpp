// The disk cache's limit, and what it may remove.
#include "runtime/src/support/byte_size.hpp"
#include "tests/runtime/bundle/fixture.hpp"

namespace kiln::test {
namespace {

using namespace std::chrono_literals;

/// A cache with room for four and a half entries.
struct SmallCache : Workshop {
  SmallCache() {
    entry_bytes = fs::file_size(path_of(compile_named("k0", cached)));
    cached.cache_limit = entry_bytes * 9 / 2;
  }

  [[nodiscard]] fs::path path_of(const CompiledKernel& kernel) const {
    return fs::path(cache) / (kernel.stats().key + ".kbin");
  }

  /// A file's time may be as coarse as a clock's tick, so every earlier use moves into the past.
  Origin use(const std::string& name) const {
    age_files(1s);
    return compile_named(name, cached).stats().origin;
  }

  void age_files(std::chrono::seconds age) const {
    for (const fs::directory_entry& file : fs::directory_iterator(cache)) {
      fs::last_write_time(file, file.last_write_time() - age);
    }
  }

  /// Files and a folder that are not Kiln's, however like its own they look.
  [[nodiscard]] std::vector<fs::path> add_strangers() const {
    const std::string key(32, 'a');
    std::vector<fs::path> paths;
    for (const std::string& name :
         Names{"notes.txt", "mine.kbin", "a" + key + ".kbin", key, key + ".tmp", key + ".kbin.bak",
               key + ".kbin.old.tmp", key + ".kbundle"}) {
      write_to(paths.emplace_back(fs::path(cache) / name), std::string(20000, 'x'));
    }
    fs::create_directory(paths.emplace_back(fs::path(cache) / (key + ".kbin")));
    fs::create_symlink(paths[0], fs::path(cache) / (key + ".ktune"));
    paths.push_back(fs::path(cache) / (key + ".ktune"));
    return paths;
  }

  std::uint64_t entry_bytes = 0;
};

TEST_CASE_FIXTURE(SmallCache, "the entry that has gone unused longest is evicted") {
  for (const char* name : {"k1", "k2", "k3"}) {
    CHECK(use(name) == Origin::Compiled);
  }
  CHECK(use("k0") == Origin::Disk);
  CHECK(use("k4") == Origin::Compiled);
  for (const char* name : {"k0", "k2", "k3", "k4"}) {
    CHECK(use(name) == Origin::Disk);
  }
  CHECK(use("k1") == Origin::Compiled);
}

TEST_CASE_FIXTURE(SmallCache, "one device never takes the cache past its limit") {
  cached.cache_limit = 100 * entry_bytes;
  const Clocked gpu = compiling(cached);
  for (int i = 0; i < 150; ++i) {
    add_one(gpu.stream, "k" + std::to_string(i), gpu.x, gpu.y);
    REQUIRE(cache_info(cached).bytes <= 100 * entry_bytes);
  }
  CHECK(cache_info(cached).kernels >= 85);
}

TEST_CASE_FIXTURE(SmallCache, "a folder of thousands of entries is brought within its limit too") {
  for (int i = 0; i < 4000; ++i) {
    write_to(fs::path(cache) / (std::string(28, 'f') + std::to_string(1000 + i) + ".kbin"),
             "entry");
  }
  cached.cache_limit = 2 * entry_bytes;
  use("k1");
  CHECK(cache_info(cached).bytes <= 2 * entry_bytes);
  CHECK(use("k1") == Origin::Disk);
}

TEST_CASE_FIXTURE(SmallCache, "a lowered limit holds from the next store, and 0 keeps nothing") {
  use("k1");
  cached.cache_limit = entry_bytes;
  use("k2");
  CHECK(cache_info(cached).kernels == 1);
  CHECK(use("k2") == Origin::Disk);
  cached.cache_limit = 0;
  use("k3");
  CHECK(fs::is_empty(cache));
}

TEST_CASE_FIXTURE(SmallCache, "eviction and clearing leave alone what is not Kiln's") {
  const std::vector<fs::path> strangers = add_strangers();
  age_files(24h);
  for (const char* name : {"k1", "k2", "k3", "k4", "k5"}) {
    use(name);
  }
  CHECK(cache_info(cached).bytes == 4 * entry_bytes);
  CHECK(clear_cache(cached).kernels == 4);
  CHECK(cache_info(cached).bytes == 0);
  for (const fs::path& path : strangers) {
    CHECK_MESSAGE(fs::exists(path), path);
  }
}

TEST_CASE_FIXTURE(SmallCache, "a draft is removed once nobody can still be writing it") {
  const fs::path draft = fs::path(cache) / (std::string(32, '0') + ".ktune.1f2e.tmp");
  write_to(draft, "half");
  use("k1");
  CHECK(fs::exists(draft));
  age_files(1h);
  use("k2");
  CHECK_FALSE(fs::exists(draft));
  CHECK(cache_info(cached).kernels == 3);
}

TEST_CASE_FIXTURE(Workshop, "tuning results are counted and cleared too") {
  cached.autotune = true;
  Clocked(cached).run({"add", {"900", "600"}});
  const CacheInfo info = cache_info(cached);
  CHECK(info.folder == cache);
  CHECK(info.limit_bytes == 1 << 30);
  CHECK((info.kernels == 0 && info.tuning_results == 1));
  CHECK(clear_cache(cached).bytes == info.bytes);
  CHECK(fs::is_empty(cache));
}

TEST_CASE("a size is read as people type it") {
  for (const auto& [text, bytes] :
       std::vector<std::pair<std::string, std::uint64_t>>{{"0", 0},
                                                          {"1000", 1000},
                                                          {"7 B", 7},
                                                          {"4k", 4096},
                                                          {"500M", 500 << 20},
                                                          {"500MB", 500'000'000},
                                                          {"2GiB", 2ULL << 30},
                                                          {" 1.5 gi\r", 3 << 29},
                                                          {"1T", 1ULL << 40},
                                                          {"1e9", 1'000'000'000}}) {
    CHECK_MESSAGE(detail::parse_byte_size(text) == bytes, text);
  }
  for (const std::string text : {" ", "M", "-1", "1,5G", "5 bits", "2GG", "nan", "inf", "1e30T"}) {
    CHECK_MESSAGE(!detail::parse_byte_size(text), text);
  }
}

} // namespace
} // namespace kiln::test
