// What KILN_LOG says about a kernel that is expanded again.
#include "tests/support/fixtures.hpp"
#include "tests/support/log.hpp"

namespace kiln::test {
namespace {

/// The end of the line that `action` logs.
std::string logged_cause(const std::function<void()>& action) {
  const std::string line = logged(action);
  const std::size_t start = line.rfind(": ") + 2;
  return line.empty() ? "nothing" : line.substr(start, line.size() - start - 1);
}

TEST_CASE_FIXTURE(OnDry, "the log tells a new variant from the nearest one that there was") {
  const auto add = [](Scope& /*s*/, In<Float> x, Out<Float> y, int step) { y[0] = x[0] + step; };
  const KernelOptions options{.parameter_names = {"x"}};
  const Kernel kernel{"add", add, options};
  const Tensor x = stream.empty(f32, {8});
  const Tensor y = stream.empty(f32, {8});
  const auto cause = [&](const Grid& grid, const Tensor& from, const Tensor& to, int step) {
    return logged_cause([&] { kernel.launch(stream, grid, from, to, step); });
  };
  CHECK(cause({1, 32}, x, y, 1) == "it is the first variant on this device");
  CHECK(cause({9, 32}, x, y, 1) == "nothing");
  CHECK(cause({1, 64}, x, y, 1) == "the cube is 64x1x1, not 32x1x1");
  CHECK(cause({1, 32}, x.vectorized(4), y.vectorized(4), 1) ==
        "argument \"x\" is in<f32x4> of rank 1, not in<f32> of rank 1; "
        "argument 2 is out<f32x4> of rank 1, not out<f32> of rank 1");
  CHECK(cause({1, 32}, x, x, 1) == "an output is overlapping another argument, not apart");
  CHECK(cause({1, 32}, x, y, 2) == "a constant is new, or another function has this name");
  CHECK(
      contains(logged_cause([&] { Kernel{"add", add, options}.launch(stream, {1, 32}, x, y, 1); }),
               "keep the Kernel"));
}

} // namespace
} // namespace kiln::test
