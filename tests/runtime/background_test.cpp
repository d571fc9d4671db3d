// Kernels that are compiled ahead of their first use, on other threads.
#include "tests/support/fixtures.hpp"

#include <kiln/runtime/background.hpp>

namespace kiln::test {
namespace {

TEST_CASE_FIXTURE(OnDevice, "threads in the background compile a workload, and run none of it" *
                                doctest::test_suite("threads")) {
  int expansions = 0;
  const Kernel kernel{"ahead",
                      [&](Scope& s, Out<Float> y) {
                        ++expansions;
                        y[s.unit_pos()] += 1;
                      },
                      {.fixed = true}};
  const Tensor real = stream.zeros(f32, {8});
  const auto workload = [&](const Stream& on) {
    kernel.launch(on, Grid(1, 8), real);
    const Tensor x = on.zeros(f16, {5, 24});
    kernel.launch(on, Grid(1, 15), x.vectorized(8));
    return ops::sum(on, ops::softmax(on, x));
  };
  compile_in_background(device, workload).get();
  CHECK(expansions == 2);
  check(real, Values(8, 0));

  const std::size_t known = device.kernels().size();
  check(workload(stream), {5}, {.relative = 1e-2});
  check(real, Values(8, 1));
  CHECK(expansions == (is_native() ? 2 : 4)); // The simulator checks each launch's expansion.
  CHECK(device.kernels().size() == known);
}

TEST_CASE_FIXTURE(OnDevice, "a background workload's tensors take no memory, and cannot escape") {
  const std::size_t before = device.bytes_in_use();
  std::optional<Tensor> escaped;
  compile_in_background(device, [&](const Stream& on) {
    escaped = on.empty(u8, {std::int64_t{1} << 40});
    static_cast<void>(ops::sum(on, *escaped));
  }).get();
  CHECK(device.bytes_in_use() <= before);
  check_error(ErrorKind::InvalidArgument, "has no memory",
              [&] { return ops::sum(stream, escaped.value().slice(0, 0, 4)); });
}

TEST_CASE_FIXTURE(OnDevice, "a background workload's error comes through its future") {
  check_error(ErrorKind::InvalidArgument, "cannot upload within compile_in_background", [&] {
    compile_in_background(device, [](const Stream& on) { return on.upload(std::vector{1}); }).get();
  });
  check_error(ErrorKind::InvalidArgument, "needs a function",
              [&] { return compile_in_background(device, nullptr); });
  const Kernel broken{"broken", [](Scope&, In<Float> x, Out<Float> y) { y[0] = x[0]; }};
  check_error(ErrorKind::InvalidKernel, "f16", [&] {
    compile_in_background(device, [&](const Stream& on) {
      broken.launch(on, Grid(1, 1), on.empty(f16, {1}), on.empty(f32, {1}));
    }).get();
  });
}

} // namespace
} // namespace kiln::test
