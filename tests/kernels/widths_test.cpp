// No result narrows, wraps or saturates on its way to an output that could hold it.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

struct Widening : OnDevice {
  [[nodiscard]] Tensor filled(const Dims& shape, Real value, StorageType dtype) const {
    return ops::copy(stream, upload({value}, dtype).broadcast_to(shape));
  }

  void gives(const Tensor& result, StorageType dtype, const Values& values,
             Location at = Location::current()) const {
    CHECK(name(result.dtype()) == name(dtype));
    check(result, values, {}, at);
  }
};

TEST_CASE_FIXTURE(Widening, "sums, products, variances and running sums of fp8 are f32") {
  for (const StorageType dtype : {e4m3, e5m2}) {
    const Tensor ones = filled({1000}, 1, dtype);
    gives(ops::sum(stream, ones), f32, {1000});
    gives(ops::sum(stream, ones, SumStrategy::Chained()), f32, {1000});
    gives(ops::reduce(stream, ReduceOp::Sum,
                      FusedArgs{.inputs = {ones}, .read = [](const Float& x) { return x; }}),
          f32, {1000});
    gives(ops::cumsum(stream, ones), f32, tabulate(1000, [](auto i) { return i + 1; }));
    gives(ops::prod(stream, filled({20}, 2, dtype)), f32, {0x1p20});
    gives(ops::var(stream, upload({-256, 256}, dtype)), f32, {0x1p16});
  }
}

TEST_CASE_FIXTURE(Widening, "the greatest magnitude of signed integers is unsigned") {
  gives(ops::maxabs(stream, upload({-128, 7}, i8)), u8, {128});
  gives(ops::maxabs(stream, upload({lowest(i64), 7}, i64)), u64, {0x1p63});
}

TEST_CASE_FIXTURE(Widening, "sums and running sums are as wide as their output") {
  const auto check_sums = [&](const Tensor& x, StorageType dtype, const Values& sums) {
    for (const char* strategy : {"", "general"}) {
      const Tensor out = stream.empty(dtype, {2});
      ops::cumsum(stream, x, out, {.strategy = strategy});
      check(out, sums);
      check(ops::sum(stream, x,
                     {.out_dtype = dtype, .strategy = KernelReduceStrategy::parse(strategy)}),
            {sums.back()});
    }
  };
  check_sums(upload({9e18, 9e18}, i64), f64, {9e18, 1.8e19});
  check_sums(upload({0x1p63, 0x1p63}, u64), f32, {0x1p63, 0x1p64});
  check_sums(upload({0x1p127, 0x1p127}, f32), f64, {0x1p127, 0x1p128});
  check_sums(upload({0x1p30, 1}, f32), i64, {0x1p30, 0x1p30 + 1});
}

TEST_CASE_FIXTURE(Widening,
                  "a matmul of integers is as wide as its bias, its addend and its output") {
  const Tensor x = filled({1, 3}, 1, i8);
  const Tensor y = filled({3, 1}, 3, i8);
  const Tensor large = upload({5e9}, i64);
  for (const std::string& strategy :
       available({"", "general", "fma,splits=2", "wgmma", "panels"})) {
    INFO(strategy);
    gives(ops::matmul(stream, x, y, {.bias = large, .strategy = strategy}), i64, {5e9 + 9});
  }
  const Tensor out = stream.empty(i64, {1, 1});
  ops::matmul(stream, x, y, out, {.bias = large});
  check(out, {5e9 + 9});
  ops::matmul(stream, x, y, out, {.alpha = 1e9, .bias = upload({2e9}, i32)});
  check(out, {11e9});
  ops::matmul(stream, x, y, out, {.scales = {upload({2}, f32)}, .bias = large});
  check(out, {5e9 + 18});
  gives(
      ops::matmul(stream, x, y, {.bias = upload({3e9}, u32), .activation = ops::Activation::Relu}),
      i64, {3e9 + 9});
  gives(ops::matmul(stream, x, y, {.beta = 4, .addend = upload({0x1p62}, i64), .out_dtype = f64}),
        f64, {0x1p64});
  gives(ops::matmul(stream, x, y, {.bias = large, .function = [](const Int& v) { return v + 1; }}),
        i64, {5e9 + 10});
  check_error(ErrorKind::InvalidArgument, "cannot take u64 [1] as the bias",
              [&] { return ops::matmul(stream, x, y, {.bias = upload({1}, u64)}); });
}

TEST_CASE_FIXTURE(Widening,
                  "a long sum of bytes' products does not wrap on its way to a wide output") {
  const Tensor x = filled({40000}, 255, u8);
  gives(ops::matmul(stream, x, x, {.out_dtype = i64}), i64, {40000.0L * 255 * 255});
  check(ops::matmul(stream, x, x, {.scales = {filled({1}, 0.5, f32).reshape({})}}),
        {20000.0L * 255 * 255}, {.relative = epsilon(f32)});
}

TEST_CASE_FIXTURE(Widening, "a matmul of integers that could outgrow i32 gives i64") {
  const Tensor longest = filled({33025}, 255, u8);
  gives(ops::matmul(stream, longest, longest), i32, {33025.0L * 255 * 255});
  const Tensor x = filled({33026}, 255, u8);
  const Real sum = 33026.0L * 255 * 255;
  gives(ops::matmul(stream, x, x), i64, {sum});
  gives(ops::matmul(stream, x, x, {.activation = ops::Activation::Relu}), i64, {sum});
  gives(ops::matmul(stream, x, x, {.function = [](const Int& v) { return v / 255; }}), i64,
        {sum / 255});
  gives(ops::matmul(stream, x, x, {.out_dtype = i32}), i32, {sum - 0x1p32});

  const Tensor few = filled({3}, -128, i8);
  gives(ops::matmul(stream, few, few, {.alpha = -1e5}), i64, {-3e5 * 128 * 128});
  const Tensor addend = upload({2e9}, i32).reshape({});
  gives(ops::matmul(stream, few, few, {.beta = 2, .addend = addend}), i64, {4e9 + (3 * 128 * 128)});
}

TEST_CASE_FIXTURE(Widening, "a matmul of integers is as wide as its terms need together") {
  const Tensor longest = filled({33025}, 255, u8);
  const auto number = [&](Real value, StorageType dtype) {
    return upload({value}, dtype).reshape({});
  };
  gives(ops::matmul(stream, longest, longest, {.bias = number(65535, u16)}), i64,
        {(33025.0L * 255 * 255) + 65535});
  const Tensor one = filled({1}, 127, i8);
  gives(ops::matmul(stream, one, one, {.alpha = 1e5, .beta = 3e4, .addend = number(3e4, i16)}), i64,
        {(1e5 * 127 * 127) + 9e8});

  const Tensor x = filled({80000}, 255, u8);
  check_error(ErrorKind::InvalidArgument, "could overflow i64",
              [&] { static_cast<void>(ops::matmul(stream, x, x, {.alpha = 2e9})); });
  check(ops::matmul(stream, x, x, {.alpha = 2e9, .out_dtype = f64}), {2e9L * 80000 * 255 * 255},
        {.relative = epsilon(f64)});
}

TEST_CASE_FIXTURE(Widening,
                  "an i32 bias or addend keeps a matmul in i32, and overflow is a fault") {
  const Tensor x = filled({3, 3}, 100, i8);
  const Tensor most = filled({3}, INT32_MAX, i32);
  const auto faults = [&](const ops::MatmulOptions& options) {
    check_error(ErrorKind::KernelFault, "fits i32",
                [&] { static_cast<void>(download(ops::matmul(stream, x, x, options))); });
  };
  faults({.bias = most});
  faults({.bias = most, .activation = ops::Activation::Relu});
  faults({.bias = most, .function = [](const Int& v) { return cast(v, i64); }});
  faults({.beta = -1, .addend = filled({3}, INT32_MIN, i32)});

  // The padding has sums of 0, which these two sides would overflow.
  gives(ops::matmul(stream, x, x, {.alpha = -1, .addend = filled({1}, 3e4, i32), .bias = most}),
        i32, Values(9, INT32_MAX));
  gives(ops::matmul(stream, x, x, {.bias = most, .out_dtype = i64}), i64,
        Values(9, INT32_MAX + 3e4L));
  gives(ops::matmul(stream, x, x, {.bias = most, .out_dtype = i32}), i32,
        Values(9, INT32_MAX + 3e4L - 0x1p32));
}

TEST_CASE_FIXTURE(Widening, "a product of floats is as wide as its scales and its output") {
  for (const StorageType dtype : {bf16, f32}) {
    const Tensor x = upload({0x1p100, 0x1p80}, dtype);
    const Tensor out = stream.empty(f64, {1, 1, 1});
    gives(ops::matmul(stream, x, x, {.out_dtype = f64}), f64, {0x1p200L + 0x1p160L});
    ops::conv(stream, x.reshape({1, 2, 1}), x.reshape({1, 2, 1}), out);
    check(out, {0x1p200L + 0x1p160L});
  }
  const Tensor x = upload({0x1p60}, f32);
  const Tensor cube = x.reshape({1, 1, 1});
  const Tensor tiny = upload({0x1p-200}, f64);
  gives(ops::matmul(stream, x, x, {.alpha = 0x1p-200}), f32, {0x1p-80});
  gives(ops::conv(stream, cube, cube, {.scales = {tiny}}), f32, {0x1p-80});
  const Tensor half = upload({3}, f16);
  gives(ops::matmul(stream, half, half,
                    {.bias = upload({0x1p40}, f64).reshape({}), .out_dtype = f64}),
        f64, {0x1p40 + 9});
  const auto doubled = [](Scope& s, const Float& v) { return v * s.constant(2, f32); };
  gives(ops::matmul(stream, x, x, {.scales = {tiny.reshape({})}, .function = doubled}), f32,
        {0x1p-79});
}

TEST_CASE_FIXTURE(Widening, "a tensor with no axes is reduced or scanned along axis 0 or -1") {
  const Tensor x = upload({-3}, f32).reshape({});
  for (const int axis : {0, -1}) {
    for (const auto& [op, value] : {std::pair{ReduceOp::Sum, -3},
                                    {ReduceOp::Max, -3},
                                    {ReduceOp::ArgMax, 0},
                                    {ReduceOp::Any, 1}}) {
      const Tensor y = ops::reduce(stream, op, x, {.axes = {axis}, .keepdims = true});
      CHECK(y.rank() == 0);
      check(y, {static_cast<Real>(value)});
    }
    const Tensor sums = ops::cumsum(stream, x, {.axis = axis});
    CHECK(sums.shape() == Dims{1});
    check(sums, {-3});
    check(ops::softmax(stream, x, {.axis = axis}), {1});
  }
  check_error(ErrorKind::InvalidArgument, "cannot take axis 1",
              [&] { return ops::max(stream, x, {.axes = {1}}); });
  check_error(ErrorKind::InvalidArgument, "has no axis -2",
              [&] { return ops::cumsum(stream, x, {.axis = -2}); });
}

} // namespace
} // namespace kiln::test
