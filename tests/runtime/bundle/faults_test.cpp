// A failure in each call to NVRTC and in each step of a write gives a typed error or a miss, leaves
// nothing behind, and does not spoil the next try.
#include "tests/runtime/bundle/failing_writes.hpp"
#include "tests/runtime/bundle/fixture.hpp"

#include <sys/wait.h>

#include <csignal>
#include <set>

namespace kiln::test {
namespace {

using How = FailingWrite::How;

std::ptrdiff_t count_files(const fs::path& folder) {
  std::error_code absent;
  return std::distance(fs::directory_iterator(folder, absent), fs::directory_iterator());
}

/// Runs `work` with each call failing in turn, and `check` after each.
void fail_each_write(const std::function<void()>& work, const std::function<void()>& check) {
  const std::ptrdiff_t open_files = count_files("/proc/self/fd");
  for (const How how : {How::Once, How::DiskFull}) {
    std::set<std::string_view> struck;
    for (int call = 0; call == 0 || !FailingWrite::struck().empty(); ++call) {
      {
        const FailingWrite failing(call, how);
        work();
      }
      INFO("call ", call, ", to ", FailingWrite::struck());
      struck.insert(FailingWrite::struck());
      check();
    }
    CHECK(std::ranges::includes(struck,
                                std::set<std::string_view>{"fclose", "fopen", "rename", "write"}));
  }
  CHECK(count_files("/proc/self/fd") == open_files);
}

/// The same with a process that dies there.
void kill_in_each_write(const std::function<void()>& work, const std::function<void()>& check) {
  for (int call = 0;; ++call) {
    if (fork() == 0) {
      const FailingWrite failing(call, How::Killed);
      work();
      _exit(0);
    }
    int status = 0;
    wait(&status);
    if (!WIFSIGNALED(status)) {
      CHECK(call >= 4);
      return;
    }
    INFO("call ", call);
    REQUIRE(WTERMSIG(status) == SIGKILL);
    check();
  }
}

TEST_CASE_FIXTURE(Workshop, "each call to NVRTC may fail, and the next launch works" *
                                doctest::test_suite("nvrtc_faults") * doctest::skip()) {
  nvrtc.is_hollow = false;
  const Clocked gpu = compiling(cached);
  std::size_t stored = 0;
  for (const std::string name :
       {"nvrtcVersion", "nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs", "nvrtcCreateProgram",
        "nvrtcCompileProgram", "nvrtcGetProgramLogSize", "nvrtcGetProgramLog", "nvrtcGetPTXSize",
        "nvrtcGetPTX", "nvrtcGetCUBINSize", "nvrtcGetCUBIN"}) {
    INFO(name);
    const Tensor y = gpu.stream.zeros(f32, {3});
    nvrtc.fails = [&](std::string_view function, std::string_view) { return function == name; };
    check_error(ErrorKind::Compilation, "NVRTC_ERROR_OUT_OF_MEMORY",
                [&] { add_one(gpu.stream, name, gpu.x, y); });
    CHECK(gpu.stream.download<float>(y) == Floats{0, 0, 0});
    CHECK(nvrtc.live_programs == 0);
    CHECK(cache_info(cached).kernels == stored++);

    nvrtc.fails = nullptr;
    add_one(gpu.stream, name, gpu.x, y);
    CHECK(gpu.stream.download<float>(y) == Floats{2, 3, 4});
    CHECK(contains(gpu.device.kernels().back().ptx(), ".entry kiln_" + name));
  }
}

TEST_CASE_FIXTURE(Workshop, "a compile that fails in a contest puts out only its candidate") {
  cached.autotune = true;
  const Clocked gpu = compiling(cached);
  nvrtc.fails = [](std::string_view, std::string_view source) {
    return contains(source, "kiln_100");
  };
  const std::size_t before = gpu.device.bytes_in_use();
  check_error(ErrorKind::Compilation, "NVRTC failed", [&] { gpu.run({"first", {"100", "600"}}); });
  CHECK(gpu.run({"later", {"900", "100", "600"}}) == "600");
  CHECK(gpu.outcomes() == Names{"dropped", "skipped", "timed"});
  CHECK(gpu.device.bytes_in_use() == before);
}

TEST_CASE_FIXTURE(Workshop, "a compile that fails leaves the old bundle, and the next save works") {
  write_to(bundle, "old");
  const BundleBuilder builder(uncached);
  const Stream stream = builder.device("sm_90a").stream();
  static_cast<void>(ops::gelu(stream, stream.empty(f32, {8})));
  nvrtc.fails = [](std::string_view, std::string_view source) { return contains(source, "tiles"); };
  check_error(ErrorKind::Compilation, "NVRTC failed", [&] { builder.save(bundle); });
  CHECK(contents_of(bundle) == "old");
  nvrtc.fails = nullptr;
  builder.save(bundle);
  CHECK(bundle_info(bundle).kernels.size() == stream.device().kernels().size());
}

TEST_CASE_FIXTURE(Workshop, "a kernel that cannot be stored is right, and a miss the next time") {
  std::optional<CompiledKernel> kernel;
  fail_each_write([&] { kernel = compile_named("stored", cached); },
                  [&] {
                    const bool has_failed = !FailingWrite::struck().empty();
                    CHECK(kernel.value().ptx() == kernel.value().cuda());
                    CHECK(count_files(cache) == (has_failed ? 0 : 1));
                    CHECK((compile_named("stored", cached).stats().origin == Origin::Compiled) ==
                          has_failed);
                    CHECK(compile_named("stored", cached).stats().origin == Origin::Disk);
                    fs::remove_all(cache);
                  });
}

TEST_CASE_FIXTURE(Workshop, "a winner that cannot be stored is used, and a miss the next time") {
  const Names candidates{"900", "600"};
  std::string winner;
  fail_each_write([&] { winner = Clocked(cached).run({"add", candidates}, Tuning::Always); },
                  [&] {
                    const bool has_failed = !FailingWrite::struck().empty();
                    CHECK(winner == "600");
                    CHECK(count_files(cache) == (has_failed ? 0 : 1));
                    CHECK(Clocked(cached).run({"add", candidates}) == (has_failed ? "900" : "600"));
                    fs::remove_all(cache);
                  });
}

TEST_CASE_FIXTURE(Workshop,
                  "a process that is killed as it stores leaves a miss and a draft at most") {
  kill_in_each_write([&] { compile_named("stored", cached); },
                     [&] {
                       CHECK(cache_info(cached).kernels == 0);
                       const CompiledKernel kernel = compile_named("stored", cached);
                       CHECK(kernel.ptx() == kernel.cuda());
                       CHECK(compile_named("stored", cached).stats().origin == Origin::Disk);
                       clear_cache(cached);
                       CHECK(fs::remove(cache));
                     });
}

TEST_CASE_FIXTURE(Workshop, "a bundle that cannot be written leaves the old one") {
  const BundleBuilder builder(uncached);
  const Stream stream = builder.device("sm_90a").stream();
  static_cast<void>(ops::gelu(stream, stream.empty(f32, {8})));
  const std::string whole = builder.bytes();
  write_to(bundle, "old");

  std::optional<Error> error;
  const auto save = [&] {
    try {
      builder.save(bundle);
    } catch (const Error& thrown) {
      error = thrown;
    }
  };
  kill_in_each_write(save, [&] { CHECK(contents_of(bundle) == "old"); });
  fs::remove_all(folder);
  fs::create_directory(folder);
  write_to(bundle, "old");
  fail_each_write(save, [&] {
    REQUIRE(error.has_value() == !FailingWrite::struck().empty());
    CHECK(contents_of(bundle) == (error ? "old" : whole));
    CHECK(count_files(folder) == 1);
    if (error) {
      CHECK(error->kind() == ErrorKind::Io);
      CHECK((contains(error->what(), "No space left") || contains(error->what(), "output error")));
    }
    error.reset();
    write_to(bundle, "old");
  });
}

} // namespace
} // namespace kiln::test
