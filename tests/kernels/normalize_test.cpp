// The softmaxes and the norms against their formulas.
#include "tests/kernels/by_row.hpp"
#include "tests/kernels/row_formulas.hpp"

#include <cmath>
#include <numeric>

namespace kiln::test {
namespace {

struct Normalizing : OnDevice {
  using Optional = std::optional<Tensor>;

  [[nodiscard]] Tensor input(StorageType dtype, const Dims& shape) const {
    return scattered(stream, dtype, shape, 1.0 / 16);
  }

  /// One rounding to the result's dtype, and a few in that of the arithmetic. Those are absolute
  /// where something cancels.
  static Tolerance tolerance_of(const Tensor& y, Real magnitude) {
    const Real computed = 16 * epsilon(y.dtype() == f64 ? f64 : f32);
    return {.relative = (epsilon(y.dtype()) / 2) + computed,
            .absolute = (magnitude * computed) + tiniest(y.dtype())};
  }

  void check_softmax(const Tensor& x, const ops::SoftmaxOptions& options = {},
                     Location at = Location::current()) const {
    const Tensor y = ops::softmax(stream, x, options);
    CHECK((y.shape() == x.shape() && y.dtype() == x.dtype()));
    check(y, by_row(download(x), x.shape(), options.axis, softmax_of), tolerance_of(y, 0), at);
  }

  void check_log_softmax(const Tensor& x, const ops::SoftmaxOptions& options = {},
                         Location at = Location::current()) const {
    const Tensor y = ops::log_softmax(stream, x, options);
    check(y, by_row(download(x), x.shape(), options.axis, log_softmax_of), tolerance_of(y, 1), at);
  }

  [[nodiscard]] Values norm_of(Values (*formula)(const Values&, Real), const Tensor& x,
                               const Optional& weight, const Optional& bias, Real eps) const {
    const auto length = static_cast<std::size_t>(x.shape()[-1]);
    const Values w = weight ? download(*weight) : Values(length, 1);
    const Values b = bias ? download(*bias) : Values(length, 0);
    return by_row(download(x), x.shape(), -1, [&](const Values& row) {
      const Values plain = formula(row, eps);
      return tabulate(std::ssize(row), [&](auto i) { return (plain[i] * w[i]) + b[i]; });
    });
  }

  void check_layer_norm(const Tensor& x, const Optional& weight, const Optional& bias,
                        const ops::NormOptions& options = {},
                        Location at = Location::current()) const {
    const Tensor y = ops::layer_norm(stream, x, weight, bias, options);
    check(y, norm_of(layer_norm_of, x, weight, bias, options.eps), tolerance_of(y, 4), at);
  }

  void check_rms_norm(const Tensor& x, const Optional& weight, const ops::NormOptions& options = {},
                      Location at = Location::current()) const {
    const Tensor y = ops::rms_norm(stream, x, weight, options);
    check(y, norm_of(rms_norm_of, x, weight, {}, options.eps), tolerance_of(y, 0), at);
  }

  /// Those that the device can run.
  [[nodiscard]] std::vector<std::string> fitting(std::vector<std::string> strategies) const {
    if (!device.target().has(Feature::Clusters)) {
      std::erase_if(strategies, [](const std::string& text) {
        return contains(text, "cubes") && !text.starts_with("split");
      });
    }
    return strategies;
  }
};

TEST_CASE_FIXTURE(Normalizing, "the softmaxes and the norms follow their formulas in each dtype") {
  for (const StorageType dtype : float_dtypes) {
    INFO(name(dtype));
    const Tensor x = input(dtype, {3, 80});
    check_softmax(x);
    check_layer_norm(x, input(dtype, {80}), input(dtype, {80}));
  }
  for (const StorageType dtype : {StorageType(bf16), StorageType(f64)}) {
    check_log_softmax(input(dtype, {3, 80}));
    check_rms_norm(input(dtype, {3, 80}), input(dtype, {80}), {.eps = 0.5});
  }
}

TEST_CASE_FIXTURE(Normalizing, "a unit, part of a plane, a cube or a cluster can take a row") {
  const Tensor x = input(f32, {5, 104});
  const Tensor weight = input(f32, {104});
  for (const std::string& strategy :
       fitting({"held,units=1", "held,units=8", "held,units=64", "held,units=4,cubes=8",
                "held,units=64,cubes=2", "reread,units=4,vectors=2",
                "reread,units=2,vectors=3,cubes=2", "staged,units=4,vectors=2",
                "staged,units=2,vectors=2,cubes=4", "split,units=2,vectors=2,cubes=5", "passes"})) {
    INFO(strategy);
    check_softmax(x, {.strategy = strategy});
    check_layer_norm(x, weight, weight, {.strategy = strategy});
  }
  check_log_softmax(input(f16, {2, 9000}), {.strategy = "reread,units=64,vectors=2"});
  check_log_softmax(input(f16, {2, 9000}), {.strategy = "passes"});
  check_rms_norm(input(f16, {2, 9000}), {});
}

TEST_CASE_FIXTURE(Normalizing, "a softmax takes an outer axis with any width of team") {
  const Tensor x = input(f32, {2, 45, 20});
  for (const std::string& strategy :
       fitting({"heuristic", "held,units=2,width=32", "held,units=32,width=4",
                "held,units=8,width=8,cubes=2", "reread,units=4,vectors=2,width=2",
                "staged,units=8,vectors=2", "split,units=4,vectors=1"})) {
    INFO(strategy);
    check_softmax(x, {.axis = 1, .strategy = strategy});
  }
  check_log_softmax(x, {.axis = 0});
  check_softmax(input(bf16, {50, 3}), {.axis = -2});
}

TEST_CASE_FIXTURE(Normalizing, "rows of an odd length still move as whole vectors") {
  const Tensor x = input(bf16, {9, 263});
  CHECK(contains(plan_of(device, "softmax", {x}),
                 device.target().is_cpu() ? "passes" : "vectors of 8 along the ragged rows"));
  check_softmax(x);
  check_log_softmax(x, {.strategy = "reread,units=4,vectors=2"});
  check_layer_norm(x, input(bf16, {263}), {});
  check_softmax(input(f32, {4, 1}));
}

TEST_CASE_FIXTURE(Normalizing, "the softmaxes and the norms read any view") {
  const Tensor x = input(f32, {16, 16});
  for (const Tensor& view : {x.transpose(), x.flip(1), x.flip(0), x.slice(1, 1, 16, 2),
                             x.view({15, 16}, {16, 1}, 1), x.view({16, 16}, {1, 0})}) {
    INFO(to_string(view.strides()));
    check_softmax(view);
  }
  const Tensor weight = input(f16, {32}).slice(0, 0, 32, 2).flip(0);
  check_layer_norm(x, weight, input(f64, {16}));
  check_layer_norm(x.transpose(), {}, weight);
  check_rms_norm(x.broadcast_to({3, 16, 16}), input(bf16, {16}));
  check_softmax(x.reshape({2, 2, 2, 2, 2, 2, 2, 2}).permute({7, 0, 6, 1, 5, 2, 4, 3}), {.axis = 3});
}

TEST_CASE_FIXTURE(Normalizing, "a softmax or a norm of nothing is empty") {
  for (const Dims& shape : {Dims{0, 8}, Dims{8, 0}}) {
    const Tensor x = stream.empty(f32, shape);
    CHECK(ops::softmax(stream, x, {.axis = 0}).shape() == shape);
    CHECK(ops::layer_norm(stream, x, stream.empty(f32, {shape[1]}), {}).shape() == shape);
  }
}

TEST_CASE_FIXTURE(Normalizing, "a softmax ignores -inf, and spreads a NaN or +inf over its row") {
  const Real huge = highest(f32);
  const Real nan = not_a_number;
  const Tensor x = upload({-infinity, -infinity, 5,    -infinity, -infinity, -infinity, -infinity,
                           -infinity, 1,         nan,  2,         3,         1,         infinity,
                           2,         3,         huge, -huge,     huge,      0},
                          f32)
                       .reshape({5, 4});
  const auto flipped = [&](const char* strategy) {
    return ops::softmax(stream, x.flip(1), {.strategy = strategy}).flip(1);
  };
  for (const Tensor& y : {flipped("held"), flipped("reread,units=1,vectors=1"),
                          ops::softmax(stream, x, {.strategy = "passes"})}) {
    check(y.slice(0, 0, 1), {0, 0, 1, 0});
    check(y.slice(0, 1, 4), Values(12, nan));
    check(y.slice(0, 4, 5), {0.5, 0, 0.5, 0});
  }
  const Tensor logs = ops::log_softmax(stream, x);
  check(logs.slice(0, 0, 1), {-infinity, -infinity, 0, -infinity});
  check(logs.slice(0, 1, 4), Values(12, nan));
  check(ops::softmax(stream, upload(Values(16, -448), e4m3)), Values(16, 0.0625));
}

TEST_CASE_FIXTURE(Normalizing, "a layer norm keeps its accuracy under a large mean") {
  const Values values = tabulate(104, [](auto i) { return 30000 + (i * i % 17); });
  // The mean itself is rounded to f32, by a 2,500th of the deviation.
  for (const char* strategy : {"held,units=8", "reread,units=4,vectors=2"}) {
    check(ops::layer_norm(stream, upload(values, f32), {}, {}, {.strategy = strategy}),
          layer_norm_of(values, 1e-5), {.absolute = 2e-3});
  }
  const auto of_row = [&](const Values& row) {
    return ops::layer_norm(stream, upload(row, f32), {}, {}, {.strategy = "held,units=8"});
  };
  check(of_row(Values(104, std::ldexp(Real{1}, 100))), Values(104, 0));
  check(of_row(tabulate(104, [](auto i) { return i == 50 ? infinity : 1; })),
        Values(104, not_a_number));
}

TEST_CASE_FIXTURE(Normalizing, "a softmax or a norm writes in place, or to a view of any floats") {
  const Tensor x = input(f32, {6, 131});
  const Values expected = by_row(download(x), x.shape(), 1, softmax_of);
  const Tensor memory = upload(Values(1048, 77), f16).reshape({131, 8});
  const Tensor out = memory.slice(1, 0, 6).transpose();
  ops::softmax(stream, x, out);
  check(out, expected, tolerance_of(out, 0));
  check(memory.slice(1, 6, 8), Values(262, 77));

  for (const char* strategy : {"held", "reread,units=4,vectors=2", "split,units=4,vectors=2"}) {
    const Tensor both = input(f32, {6, 131});
    ops::softmax(stream, both, both, {.strategy = strategy});
    check(both, expected, tolerance_of(both, 0));
  }
  const Values normed = norm_of(rms_norm_of, x, {}, {}, 1e-5);
  ops::rms_norm(stream, x, {}, x);
  check(x, normed, tolerance_of(x, 0));
}

TEST_CASE_FIXTURE(Normalizing, "a softmax or a norm refuses bad operands before it writes") {
  const Tensor x = input(f32, {4, 4});
  const Values before = download(x);
  const auto refused = [](const std::string& message, const std::function<void()>& call) {
    check_error(ErrorKind::InvalidArgument, message, call);
  };
  refused("has no axis 2; name one from -2 to 1", [&] { ops::softmax(stream, x, x, {.axis = 2}); });
  refused("has no axis -3", [&] { ops::log_softmax(stream, x, x, {.axis = -3}); });
  refused("takes floats, not i32", [&] { ops::softmax(stream, stream.empty(i32, {4, 4}), x); });
  refused("cannot be written to f32 [16]", [&] { ops::softmax(stream, x, x.reshape({16})); });
  refused("cannot be written to i32", [&] { ops::softmax(stream, x, stream.empty(i32, {4, 4})); });
  refused("overlaps its input", [&] { ops::softmax(stream, x, x.transpose()); });
  refused("overlaps itself",
          [&] { ops::softmax(stream, input(f32, {4, 4}), x.view({4, 4}, {0, 1})); });
  refused("has the shape [4], not [5]",
          [&] { ops::layer_norm(stream, x, {}, input(f32, {5}), x); });
  refused("overlaps an input", [&] { ops::rms_norm(stream, x, x.view({4}, {1}), x); });
  refused("from 0 up, and not -1", [&] { ops::rms_norm(stream, x, {}, x, {.eps = -1}); });
  for (const auto& [strategy, message] :
       std::vector<std::pair<std::string, std::string>>{{"fast", "softmax has no strategy"},
                                                        {"held,units=3", "powers of two"},
                                                        {"held,units=2048", "the limit is 1024"},
                                                        {"held,width=2", "the width must be 1"},
                                                        {"held,cubes=32", "cluster"},
                                                        {"passes,units=8", "takes no knobs"},
                                                        {"reread,vectors=1000", "no registers"}}) {
    refused(message, [&] { ops::softmax(stream, x, x, {.strategy = strategy}); });
  }
  check(x, before);
}

TEST_CASE("a long row is kept by a cluster where there are clusters, and else read twice") {
  const auto plan = [](const char* name, std::int64_t length, const std::string& strategy = "") {
    const Device device = Device::open(name);
    return plan_of(device, "softmax", {device.stream().empty(bf16, {40000, length})},
                   {.strategy = strategy});
  };
  CHECK(plan("dry:sm_90a", 131072).starts_with("staged"));
  CHECK_FALSE(contains(plan("dry:sm_90a", 131072), "cubes=1,"));
  CHECK(plan("dry:sm_90a", 1 << 24).starts_with("reread"));
  CHECK(plan("dry:sm_80", 32768).starts_with("staged"));
  CHECK(plan("dry:sm_80", 4096).starts_with("held"));
  CHECK(plan("dry:sm_80", 131072).starts_with("reread"));
  check_error(ErrorKind::InvalidArgument, "no room for",
              [&] { plan("dry:sm_80", 131072, "staged"); });
  check_error(ErrorKind::InvalidArgument, "does not fit",
              [&] { plan("dry:sm_80", 131072, "held"); });
}

TEST_CASE("a cluster that the device cannot form is refused with the device's rule") {
  const auto refused = [](const char* name, const std::string& message) {
    const Device device = Device::open(name);
    check_error(ErrorKind::InvalidArgument, message, [&] {
      plan_of(device, "softmax", {device.stream().empty(f32, {64})}, {.strategy = "held,cubes=3"});
    });
  };
  refused("dry:sm_80", "sm_80 has no clusters, so only split");
  refused("dry:sm_90a", "a cluster must be a power of two up to 16");
}

TEST_CASE("a softmax down a tall, narrow matrix has a plan at every height") {
  for (const char* name : {"dry:sm_75", "dry:sm_80", "dry:sm_86", "dry:sm_90a"}) {
    const Device device = Device::open(name);
    for (const StorageType dtype : float_dtypes) {
      for (std::int64_t height = 1 << 12; height <= 1 << 24; height *= 4) {
        for (const std::int64_t width : {3, 16, 64, 128}) {
          const Tensor x = device.stream().empty(dtype, {height, width});
          CHECK_NOTHROW(plan_of(device, "softmax", {x}, {.options = {{"axis", 0}}}));
        }
      }
    }
  }
}

TEST_CASE_FIXTURE(Normalizing, "the cubes of a split are not limited by shared memory") {
  // The summaries of 170 cubes, each with 128 teams, would take 255 KiB.
  check_softmax(input(f32, {170, 3}), {.axis = 0, .strategy = "split,units=1,vectors=1,cubes=170"});
}

TEST_CASE_FIXTURE(Normalizing, "a softmax reaches beyond 2^32 elements" *
                                   doctest::test_suite("harsh_huge") * doctest::skip()) {
  REQUIRE(is_gpu());
  const std::int64_t rows = (1 << 20) + 3;
  const Tensor x = stream.zeros(f16, {rows, 4099});
  const Tensor last = x.slice(0, rows - 2, rows);
  ops::rms_norm(stream, input(f16, {2, 4099}), {}, last);
  const Values expected = by_row(download(last), last.shape(), 1, softmax_of);
  ops::softmax(stream, x, x);
  check(last, expected, tolerance_of(x, 0));
}

} // namespace
} // namespace kiln::test
