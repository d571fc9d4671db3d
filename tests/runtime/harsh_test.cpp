// Tests that fault or fill a GPU on purpose. They run only when asked for with --no-skip, each in
// a process of its own.
#include "tests/support/fixtures.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace kiln::test {
namespace {

TEST_SUITE("harsh" * doctest::skip()) {

  TEST_CASE_FIXTURE(OnDevice, "an illegal address loses the context" *
                                  doctest::test_suite("harsh_illegal_address")) {
    REQUIRE(is_gpu());
    const Kernel kernel{
        "stray", [](Scope&, Out<Int> y, Int index) { y[index] = 1; }, {.checked = false}};
    const Tensor y = stream.zeros(i32, {1});
    check_error(ErrorKind::DeviceLost, "context is lost", [&] {
      kernel.launch(stream, Grid(1, 1), y, std::int64_t{1} << 40);
      stream.synchronize();
    });
    check_error(ErrorKind::DeviceLost, "context is lost",
                [&] { static_cast<void>(stream.zeros(i32, {1})); });
  }

  TEST_CASE_FIXTURE(OnDevice, "a forked child is refused and its parent goes on" *
                                  doctest::test_suite("harsh_forked_child")) {
    REQUIRE(is_gpu());
    const Tensor x = upload({1, 2}, f32);
    check(ops::sum(stream, x), {3});
    const pid_t child = fork();
    if (child == 0) {
      try {
        static_cast<void>(ops::sum(stream, x));
      } catch (const Error& error) {
        const bool is_clear = contains(error.what(), "cannot be used after fork");
        _exit(error.kind() == ErrorKind::DeviceLost && is_clear ? 0 : 1);
      }
      _exit(2);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
    check(ops::sum(stream, x), {3});
  }

  TEST_CASE_FIXTURE(OnDevice, "a full device is an error and the process goes on" *
                                  doctest::test_suite("harsh_full_device")) {
    REQUIRE(is_gpu());
    check_error(ErrorKind::OutOfMemory, "cannot allocate 1125899906842624 bytes",
                [&] { static_cast<void>(stream.empty(u8, {std::int64_t{1} << 50})); });
    check_error(ErrorKind::OutOfMemory, "cannot allocate 1073741824 bytes", [&] {
      std::vector<Tensor> gibibytes;
      while (gibibytes.size() < 4096) {
        gibibytes.push_back(stream.empty(u8, {1 << 30}));
      }
    });
    check(ops::sum(stream, stream.zeros(u8, {1 << 30})), {0});
  }

  TEST_CASE_FIXTURE(OnDevice,
                    "reductions reach beyond 2^32 elements" * doctest::test_suite("harsh_huge")) {
    REQUIRE(is_gpu());
    const Tensor x = stream.zeros(u8, {(std::int64_t{1} << 32) + 5});
    const Kernel set_last{"set_last", [](Scope&, Out<Int> y) { y[y.len() - 1] = 1; }};
    set_last.launch(stream, Grid(1, 1), x);
    check(x.slice(0, x.size() - 2, x.size()), {0, 1});
    check(ops::sum(stream, x), {1});
    check(ops::sum(stream, x.slice(0, 0, x.size(), 2)), {1});
    check(ops::sum(stream, x, SumStrategy::Chained()), {1});
    check(ops::argmax(stream, x), {4294967300});
    // 2^32 + 5 is 3 times 1431655767.
    check(ops::argmax(stream, x.reshape({3, 1431655767}), {.axes = {1}}), {0, 0, 1431655766});
    check(ops::argmax(stream, x.reshape({1431655767, 3}), {.axes = {0}}), {0, 0, 1431655766});
    const auto negate = [](const Int& byte) { return -cast(byte, i32); };
    check(ops::reduce(stream, ReduceOp::ArgMin, {.inputs = {x}, .read = negate}), {4294967300});
  }
}

} // namespace
} // namespace kiln::test
