// The matmul's shapes, epilogue and refusals. Small integers make every result exact.
#include "tests/support/fixtures.hpp"
#include "tests/support/matrices.hpp"

#include <cmath>
#include <numbers>

namespace kiln::test {
namespace {

struct Multiplying : OnDevice {
  [[nodiscard]] Tensor tensor_of(const Matrix& x, StorageType dtype) const {
    return upload(x.values, dtype).reshape({x.rows, x.columns});
  }

  [[nodiscard]] Tensor filled(const Dims& shape, Real value = 1, StorageType dtype = f32) const {
    return ops::copy(stream, upload({value}, dtype).broadcast_to(shape));
  }

  /// One for each kind of kernel that has an epilogue, for f16.
  [[nodiscard]] std::vector<std::string> routines() const {
    return available({"mma", "fma", "thin", "mma,splits=2", "general", "wgmma,m=128,n=64",
                      "wgmma,n=48", "panels", "panels,m=48,n=64,splits=2"});
  }

  void refuses(const std::string& part, const Tensor& a, const Tensor& b,
               const ops::MatmulOptions& options = {}, Location at = Location::current()) const {
    check_error(
        ErrorKind::InvalidArgument, part,
        [&] { static_cast<void>(ops::matmul(stream, a, b, options)); }, at);
  }
};

TEST_CASE_FIXTURE(Multiplying, "matmul reads a transposed view") {
  const Tensor a = upload({1, 2, 3, 4, 5, 6}, f32).reshape({2, 3}).transpose();
  check(ops::matmul(stream, a, upload({1, 0, 1, 2}, f32).reshape({2, 2})), {5, 8, 7, 10, 9, 12});
}

TEST_CASE_FIXTURE(Multiplying, "matmul keeps every bit of f32 unless tf32 is asked for") {
  const Tensor x = filled({128, 128}, 1 + 0x1p-20);
  const Tensor identity =
      upload(tabulate(x.size(), [](auto i) { return i % 129 == 0; }), f32).reshape({128, 128});
  check(ops::matmul(stream, x, identity), Values(x.size(), 1 + 0x1p-20));
  if (!lacks(Feature::AsyncCopies)) {
    check(ops::matmul(stream, x, identity, {.tf32 = true}), Values(x.size(), 1));
  }
}

TEST_CASE_FIXTURE(Multiplying, "tf32x3 keeps f32's low bits, its infinities and its NaN") {
  constexpr std::int64_t side = 192;
  constexpr std::int64_t k = 64;
  const Real largest = std::numeric_limits<float>::max();
  // Each row and each column has one number that is not 1 or 0, at the first k.
  const Values firsts{1 + 0x1p-20, -infinity, not_a_number, 0, 0x1p-149, largest, 1, -1};
  const auto factor = [&](Real others) {
    const auto element = [&](std::int64_t i) { return i % k == 0 ? firsts[i / k % 8] : others; };
    return upload(tabulate(side * k, element), f32).reshape({side, k});
  };
  const Values got = download(
      ops::matmul(stream, factor(1), factor(0).transpose(), {.precision = ops::Precision::Tf32x3}));
  int wrong = 0;
  for (std::int64_t i = 0; i < side * side; ++i) {
    const Real x = firsts[i / side % 8];
    const Real y = firsts[i % side % 8];
    const Real product = x * y;
    if (std::isnan(product)) {
      wrong += std::isnan(got[i]) ? 0 : 1;
    } else if (std::abs(product) > 2 * largest) {
      wrong += got[i] == product * infinity ? 0 : 1;
    } else if (std::abs(product) < 2 && x != 0x1p-149 && y != 0x1p-149) {
      wrong += std::abs(got[i] - product) <= 0x1p-23 ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
  refuses("both tf32 and a precision of tf32x3", factor(1), factor(1).transpose(),
          {.tf32 = true, .precision = ops::Precision::Tf32x3});
}

TEST_CASE_FIXTURE(Multiplying, "the largest tiles take a result and an addend of 64 bits" *
                                   doctest::test_suite("by architecture")) {
  const Tensor ones = filled({130, 32}, 1, f16);
  for (const std::string& strategy :
       available({"wgmma,m=128,n=256", "mma,m=128,n=128", "fma,m=128,n=128"})) {
    const Tensor c = filled({130, 130}, 0x1p-40, f64);
    check(ops::matmul(stream, ones, ones.transpose(),
                      {.addend = c, .out_dtype = f64, .strategy = strategy}),
          Values(c.size(), 32 + 0x1p-40));
  }
}

TEST_CASE_FIXTURE(Multiplying, "TMA overwrites no stage that units still read") {
  if (!is_gpu()) { // It takes a GPU's own timing, and a product that keeps shared memory busy.
    return skip(Needs::Gpu);
  }
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  constexpr std::int64_t side = 4096;
  const Tensor steps = upload(tabulate(side, [](auto i) { return i / 16 % 7; }), f64);
  const Tensor b = ops::copy(stream, steps.reshape({side, 1}).broadcast_to({side, side}));
  const Real sum = 16 * ((36 * 21) + 6); // 256 steps are 36 rounds of 0 to 6, and then 0 to 3.
  for (int round = 0; round < 20; ++round) {
    const Tensor c = ops::matmul(stream, filled({side, side}, 1, f64).transpose(), b,
                                 {.strategy = "tma_mma,m=64,n=64,stages=2"});
    check(ops::reduce(stream, ReduceOp::Min, c), {sum});
    check(ops::reduce(stream, ReduceOp::Max, c), {sum});
  }
}

TEST_CASE_FIXTURE(Multiplying, "matmul takes more batches than a grid's second axis could") {
  if (!is_native()) {
    skip(Needs::MachineCode); // Too large for the simulator.
    return;
  }
  for (const std::int64_t batches : {65535, 65536, 70001}) {
    const Tensor ones = filled({batches, 2, 2}, 1, f16);
    for (const std::string& strategy : routines()) {
      check(ops::matmul(stream, ones, ones, {.strategy = strategy}), Values(ones.size(), 2));
    }
  }
}

TEST_CASE_FIXTURE(Multiplying, "matmul's shapes are NumPy's") {
  const auto has_shape = [&](const Dims& a, const Dims& b, const Dims& shape) {
    const Tensor product = ops::matmul(stream, filled(a), filled(b));
    CHECK(product.shape() == shape);
    check(product, Values(product.size(), static_cast<Real>(a[-1])));
  };
  has_shape({5}, {5}, {});
  has_shape({5}, {2, 5, 3}, {2, 3});
  has_shape({2, 20, 5}, {5}, {2, 20});
  has_shape({2, 1, 4, 5}, {3, 5, 1}, {2, 3, 4, 1});
  has_shape({2, 1, 2, 1, 2, 1, 1, 3}, {2, 1, 2, 1, 2, 3, 2}, {2, 2, 2, 2, 2, 2, 1, 2});
  has_shape({0, 5}, {5, 3}, {0, 3});
  has_shape({0, 4, 5}, {5, 0}, {0, 4, 0});
  has_shape({3, 0}, {0, 4}, {3, 4});
  check(ops::matmul(stream, filled({70, 0}, 1, f16), filled({0, 40}, 1, f16),
                    {.bias = filled({40}, 3)}),
        Values(2800, 3));
}

TEST_CASE_FIXTURE(Multiplying, "a bias of one element reaches every row") {
  const Tensor rows = upload(tabulate(32, [](auto i) { return i / 4; }), f32).reshape({8, 4});
  check(ops::matmul(stream, rows, filled({4, 1}),
                    {.bias = filled({1}), .activation = ops::Activation::Relu}),
        {1, 5, 9, 13, 17, 21, 25, 29});
}

TEST_CASE_FIXTURE(Multiplying, "every routine applies the whole epilogue, in order and once") {
  const Matrix a = Matrix::random(70, 72, f16);
  const Matrix b = Matrix::random(72, 72, f16);
  const Matrix addend = Matrix::random(70, 72, f16);
  const Matrix by_row = Matrix::random(70, 1, f16);
  const Matrix by_column = Matrix::random(2, 72, f16);
  const Values sums = product(a, b).values;
  const Values expected = tabulate(std::ssize(sums), [&](auto i) {
    const Real scaled = 0.5 * 3 * by_row.values[i / 72] * by_column.values[i % 72] * sums[i];
    const Real shifted = scaled + (2 * addend.values[i]) + by_column.values[72 + (i % 72)];
    return converted(std::max<Real>(shifted, 0) - (7 * addend.values[i]), f64, f16);
  });
  const Tensor columns = tensor_of(by_column, f16);
  for (const std::string& strategy : routines()) {
    INFO(strategy);
    const Tensor out = tensor_of(addend, f16);
    ops::matmul(stream, tensor_of(a, f16), tensor_of(b, f16).transpose(), out,
                {.alpha = 0.5,
                 .scales = {filled({1}, 3), tensor_of(by_row, f32), columns.slice(0, 0, 1)},
                 .beta = 2,
                 .addend = out,
                 .bias = columns.slice(0, 1, 2),
                 .activation = ops::Activation::Relu,
                 .function = [](const Float& x, const Float& old,
                                const Float& weight) { return x - (widen(old) * weight); },
                 .operands = {out, 7.0F},
                 .strategy = strategy});
    check(out, expected, {.absolute = 0.1});
  }
}

TEST_CASE_FIXTURE(Multiplying, "a matmul's function never sees the padding of a tile") {
  for (const std::int64_t n : {5, 8}) {
    for (const std::string& strategy : routines()) {
      INFO(strategy, " with ", n, " columns");
      check(ops::matmul(
                stream, filled({3, 72}, 1, f16), filled({n, 72}, 1, f16).transpose(),
                {.function = [](const Float& x, const Int& y) { return 720 / cast(x, i32) / y; },
                 .operands = {filled({3, n}, 2, i32)},
                 .strategy = strategy}),
            Values(3 * n, 5));
    }
  }
}

TEST_CASE_FIXTURE(Multiplying, "transposed sums meet the inputs of their own row and column") {
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  const Values by_row = tabulate(19, [](auto i) { return i + 1; });
  const Values by_column = tabulate(72, [](auto i) { return i % 5; });
  // Each sum is 8, so the function would divide by zero in the padding.
  const auto function = [](const Float& x, const Float& shift) {
    return cast((cast(x, i32) * cast(x, i32) / cast(x, i32)) + cast(shift, i32), f16);
  };
  check(ops::matmul(stream, filled({19, 8}, 1, f16), filled({8, 72}, 1, f16),
                    {.scales = {upload(by_row, f32).reshape({19, 1})},
                     .function = function,
                     .operands = {upload(by_column, f16)},
                     .strategy = "wgmma,m=32,n=128"}),
        tabulate(19L * 72, [&](auto i) { return (8 * by_row[i / 72]) + by_column[i % 72]; }));
}

TEST_CASE_FIXTURE(Multiplying, "the epilogue of integers wraps in an i32 that was asked for") {
  const Tensor x = filled({2, 2}, 1, i8);
  const Tensor large = filled({1}, INT32_MAX, i32);
  check(ops::matmul(
            stream, x, x,
            {.alpha = INT32_MAX, .beta = 2, .addend = large, .bias = large, .out_dtype = i32}),
        Values(4, INT32_MAX - 4));
}

TEST_CASE_FIXTURE(Multiplying, "the units' sums of a matrix by a vector wrap where they meet") {
  constexpr std::int64_t k = 3 << 16; // Each product is 2^14.
  const Tensor x = filled({2, k}, -128, i8);
  check(ops::matmul(stream, x, filled({k}, -128, i8),
                    {.out_dtype = i32, .strategy = "thin,splits=1"}),
        Values(2, -(1 << 30)));
}

TEST_CASE_FIXTURE(Multiplying, "small products of fp8 behind a large one stay within the bound") {
  constexpr int k = 1024;
  const Values line = tabulate(k, [](auto i) { return i == 0 ? 256 : 1.875L; });
  const Tensor x = ops::copy(stream, upload(line, e4m3).broadcast_to({64, k}));
  const Real sum = (256 * 256) + ((k - 1) * 1.875L * 1.875L);
  for (const std::string& strategy : available({"heuristic", "mma"})) {
    if (!lacks(Feature::Fp8Instructions)) {
      check(ops::matmul(stream, x, x.transpose(), {.out_dtype = f32, .strategy = strategy}),
            Values(4096, sum), {.absolute = sum * 0x1p-6});
    }
  }
}

TEST_CASE_FIXTURE(Multiplying, "a cube that takes several tiles starts each afresh") {
  Target small = device.target();
  small.multiprocessors = 2;
  small.max_cubes.x = 4;
  if (lacks(Feature::Warpgroups)) {
    return;
  }
  const Fixture few(Device::open(is_gpu() ? device.name() : "sim",
                                 {.target = is_gpu() ? std::nullopt : std::optional(small)}));
  const Matrix a = Matrix::random(is_gpu() ? 4500 : 300, 72, f16);
  const Matrix b = Matrix::random(is_gpu() ? 328 : 72, 72, f16);
  const Values sums = product(a, b).values;
  for (const char* strategy :
       {"wgmma,m=128,n=64,cluster=2", "wgmma,m=64,n=64,stages=3", "mma", "fma", "thin"}) {
    few.check(ops::matmul(few.stream, few.upload(a.values, f16).reshape({a.rows, 72}),
                          few.upload(b.values, f16).reshape({b.rows, 72}).transpose(),
                          {.bias = few.upload(iota(b.rows), f16), .strategy = strategy}),
              tabulate(std::ssize(sums), [&](auto i) { return sums[i] + (i % b.rows); }),
              {.absolute = 0.1});
  }
}

TEST_CASE_FIXTURE(Multiplying, "the gelu activation keeps its bound at every size") {
  Values x = tabulate(2048, [](auto i) { return static_cast<Real>(i - 1024) / 128; });
  for (int power = -100; power <= 127; ++power) {
    x.insert(x.end(), {std::ldexp(1.0L, power), std::ldexp(-1.0L, power)});
  }
  const Values got = download(ops::matmul(stream, filled({1, 1}, 1, f32),
                                          upload(x, f32).reshape({1, std::ssize(x)}),
                                          {.activation = ops::Activation::Gelu}));
  for (std::size_t i = 0; i < x.size(); ++i) {
    const Real share = std::erfc(-x[i] / std::numbers::sqrt2_v<Real>) / 2;
    REQUIRE_MESSAGE(std::abs(got[i] - (x[i] * share)) <= 3e-7 * std::abs(x[i]), x[i]);
  }
}

TEST_CASE_FIXTURE(Multiplying, "each activation is its formula") {
  using enum ops::Activation;
  Values x = tabulate(81, [](auto i) { return static_cast<Real>(i - 40) / 4; });
  x.insert(x.end(), {-200, 200, not_a_number});
  const auto is = [&](ops::Activation activation, Real (*formula)(Real)) {
    for (const StorageType dtype : std::array<StorageType, 2>{f32, f64}) {
      check(ops::matmul(stream, filled({1, 1}, 1, dtype), upload(x, dtype).reshape({1, 84}),
                        {.activation = activation}),
            tabulate(84, [&](auto i) { return formula(x[i]); }),
            {8 * epsilon(dtype), 8 * epsilon(dtype)});
    }
  };
  is(Relu, [](Real v) { return v < 0 ? 0 : v; });
  is(Gelu, [](Real v) { return v * (1 + std::erf(v / std::numbers::sqrt2_v<Real>)) / 2; });
  is(GeluTanh, [](Real v) {
    return v *
           (1 +
            std::tanh(std::sqrt(2 / std::numbers::pi_v<Real>) * (v + (0.044715L * v * v * v)))) /
           2;
  });
  is(Silu, [](Real v) { return v / (1 + std::exp(-v)); });
}

TEST_CASE_FIXTURE(Multiplying,
                  "a result's dtype follows the operands, the scales and the function") {
  const Tensor bytes = filled({2, 3}, 100, i8);
  const Tensor unsigned_bytes = filled({3, 2}, 200, u8);
  const auto gives = [&](const Tensor& result, StorageType dtype, Real value) {
    CHECK(result.dtype() == dtype);
    check(result, Values(4, value));
  };
  gives(ops::matmul(stream, bytes, unsigned_bytes), i32, 60000);
  gives(ops::matmul(stream, bytes, unsigned_bytes, {.scales = {filled({1}, 0x1p-6)}}), f32, 937.5);
  gives(ops::matmul(stream, filled({2, 3}, 2, e4m3), filled({3, 2}, 4, e5m2)), bf16, 24);
  gives(
      ops::matmul(stream, bytes, unsigned_bytes, {.function = [](const Int& x) { return x > 0; }}),
      boolean, 1);
  gives(ops::matmul(stream, filled({2, 3}), filled({3, 2}), {.out_dtype = f16}), f16, 3);
  gives(ops::matmul(stream, filled({2, 3}), filled({3, 2}),
                    {.beta = 0, .addend = filled({1}, not_a_number)}),
        f32, 3);
}

TEST_CASE_FIXTURE(Multiplying, "matmul refuses operands that do not suit each other") {
  const Tensor x = filled({4, 4});
  const Tensor bytes = filled({4, 4}, 1, i8);
  refuses("the first has 4 columns, and the second 5 rows", x, filled({5, 4}));
  refuses("batches of 2 and 3 do not broadcast", filled({2, 4, 4}), filled({3, 4, 4}));
  refuses("each needs an axis", x, stream.zeros(f32, {}));
  refuses("cannot multiply f32 [4, 4] by f16 [4, 4]; give both one of", x, filled({4, 4}, 1, f16));
  refuses("give both one of", filled({4}, 1, i32), filled({4}, 1, i32));
  refuses("the bias of matmul, f32 [3], does not broadcast to the result's [4, 4]", x, x,
          {.bias = filled({3})});
  refuses("a beta of 2 and no addend", x, x, {.beta = 2});
  refuses("a beta of 1 and no addend", x, x, {.beta = 1});
  refuses("and no function", x, x, {.operands = {x}});
  refuses("gives 2 results", x, x, {.function = [](const Float& v) { return std::tuple{v, v}; }});
  refuses("cannot take 0.5 for alpha", bytes, bytes, {.alpha = 0.5});
  refuses("cannot take f32 [4, 4] as the bias", bytes, bytes, {.bias = x});
  refuses("an activation other than relu", bytes, bytes, {.activation = ops::Activation::Silu});
}

TEST_CASE_FIXTURE(Multiplying, "matmul refuses an output that it could not write correctly") {
  const Tensor x = filled({4, 4});
  const Tensor out = filled({4, 4});
  const auto refused = [&](const std::string& part, const Tensor& to,
                           const ops::MatmulOptions& options = {}) {
    check_error(ErrorKind::InvalidArgument, part, [&] { ops::matmul(stream, x, x, to, options); });
  };
  refused("overlaps its factor", x);
  refused("overlaps itself", filled({4}).broadcast_to({4, 4}));
  refused("overlaps its input", out, {.addend = out.transpose()});
  refused("cannot be written to f32 [16]", out.reshape({16}));
  refused("cannot write f16 to f32 [4, 4]", out, {.out_dtype = f16});
  check(out, Values(16, 1));
}

} // namespace
} // namespace kiln::test
