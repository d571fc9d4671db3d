// Finite inputs whose true result is finite give it, however large, small, alike or many they are.
#include "tests/kernels/by_row.hpp"
#include "tests/kernels/row_formulas.hpp"

#include <numbers>

namespace kiln::test {
namespace {

constexpr std::array<StorageType, 3> long_range_dtypes{bf16, f32, f64};

Values alternating(std::int64_t count, Real size) {
  return tabulate(count, [&](auto i) { return i % 2 == 0 ? size : -size; });
}

/// Small integers, times `unit`.
Values uneven(std::int64_t count, Real unit) {
  return tabulate(count, [&](auto i) { return static_cast<Real>((i * i % 7) - 3) * unit; });
}

Values joined_rows(const std::vector<Values>& rows) {
  Values all;
  for (const Values& row : rows) {
    all.insert(all.end(), row.begin(), row.end());
  }
  return all;
}

struct AtExtremes : OnDevice {
  /// The same rows, as they lie along memory and across it.
  [[nodiscard]] std::array<Tensor, 2> layouts_of(const std::vector<Values>& rows,
                                                 StorageType dtype) const {
    const Tensor x =
        upload(joined_rows(rows), dtype).reshape({std::ssize(rows), std::ssize(rows[0])});
    return {x, ops::transpose(stream, x).transpose()};
  }

  /// Rows of every scale, with ordinary ones between them.
  static std::vector<Values> extreme_rows(StorageType dtype, std::int64_t length) {
    const Real top = highest(dtype);
    const Real gap = 2 / epsilon(dtype);
    Values one_huge = uneven(length, 1);
    one_huge[length - 2] = top;
    Values one_tiny(length, 0);
    one_tiny[1] = 8 * tiniest(dtype);
    return {alternating(length, top),
            uneven(length, 1),
            uneven(length, std::sqrt(top)),
            uneven(length, std::sqrt(tiniest(dtype)) / 1024),
            uneven(length, tiniest(dtype)),
            one_huge,
            one_tiny,
            tabulate(length, [&](auto i) { return gap + (i % 2 * 2); })};
  }

  static Tolerance of_a_norm(StorageType dtype) {
    const Real computed = 16 * epsilon(dtype == f64 ? f64 : f32);
    return {.relative = (epsilon(dtype) / 2) + computed, .absolute = computed};
  }

  /// So many terms that a plain running sum of f32 would be off by over 1e-5.
  [[nodiscard]] std::int64_t long_length() const { return is_native() ? 1 << 22 : 1 << 14; }

  /// Strategies that give a unit a long run of terms. The simulator is too slow for the defaults.
  [[nodiscard]] std::vector<std::string> long_plans(const std::string& narrow) const {
    return is_native() ? std::vector<std::string>{"", "general", narrow} : std::vector{narrow};
  }

  [[nodiscard]] Tensor filled(const Dims& shape, Real value) const {
    return ops::copy(stream, upload({value}, f32).broadcast_to(shape));
  }
};

TEST_CASE_FIXTURE(AtExtremes, "layer_norm of a constant row is 0") {
  for (const char* strategy : {"", "general", "staged", "reread", "split", "passes"}) {
    for (const auto& [length, value] :
         {std::pair<int, Real>{384, 15644.1}, {5120, 11194.1}, {2, 2e38}, {77, -3.4e38}}) {
      INFO(std::string(strategy));
      const Tensor y =
          ops::layer_norm(stream, filled({length}, value), {}, {}, {.strategy = strategy});
      check(y, Values(length, 0), {.absolute = tiniest(f32)});
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "the norms of plus and minus 1e20 are plus and minus 1") {
  const Tensor x = upload(alternating(4, 1e20), f32);
  check(ops::layer_norm(stream, x, {}, {}), alternating(4, 1), {.relative = 1e-6});
  check(ops::rms_norm(stream, x, {}), alternating(4, 1), {.relative = 1e-6});
}

TEST_CASE_FIXTURE(AtExtremes, "the norms take rows of any scale under every routine") {
  const auto check_norms = [&](const Tensor& x, const std::string& strategy) {
    for (const double eps : {1e-5, 0.0}) {
      INFO(name(x.dtype()), " under ", strategy, " with an eps of ", eps);
      const auto expected = [&](Values (*formula)(const Values&, Real)) {
        return by_row(download(x), x.shape(), -1,
                      [&](const Values& row) { return formula(row, eps); });
      };
      const ops::NormOptions options{.eps = eps, .strategy = strategy};
      check(ops::layer_norm(stream, x, {}, {}, options), expected(layer_norm_of),
            of_a_norm(x.dtype()));
      check(ops::rms_norm(stream, x, {}, options), expected(rms_norm_of), of_a_norm(x.dtype()));
    }
  };
  for (const StorageType dtype : long_range_dtypes) {
    for (const Tensor& x : layouts_of(extreme_rows(dtype, 200), dtype)) {
      check_norms(x, "");
    }
  }
  for (const Tensor& x : layouts_of(extreme_rows(f32, 600), f32)) {
    for (const char* strategy : {"general", "held,units=64", "staged,units=16,vectors=2",
                                 "reread,units=4", "split,units=32,vectors=2,cubes=3"}) {
      check_norms(x, strategy);
    }
    if (device.target().has(Feature::Clusters)) {
      check_norms(x, "held,cubes=4");
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "a norm keeps an eps or a weight that f32 cannot hold") {
  const Tensor x = upload(alternating(2, 0x1p-100), f32);
  const Real root = 0x1p-100L / std::sqrt(0x1p-200L + 0x1p-200L);
  check(ops::rms_norm(stream, x, {}, {.eps = 0x1p-200}), alternating(2, root), {.relative = 1e-6});
  check(ops::rms_norm(stream, x, upload({0x1p150, 0x1p150}, f64), {.eps = 1}),
        alternating(2, 0x1p50), {.relative = 1e-6});
}

TEST_CASE_FIXTURE(AtExtremes, "a softmax gives subnormal results") {
  check(ops::softmax(stream, upload({0, -95}, f32)), {1, std::exp(-95.0L)},
        {.relative = 1e-5, .absolute = tiniest(f32)});
}

TEST_CASE_FIXTURE(AtExtremes, "var and mean are finite wherever their true values are") {
  check(ops::var(stream, filled({768}, 0x1p126)), {0});
  check(ops::var(stream, upload(alternating(4096, 1e18), f32)), {1e36}, {.relative = 1e-6});
  for (const StorageType dtype : long_range_dtypes) {
    const Real top = highest(dtype);
    const Real root = std::sqrt(top);
    Values one_far(300, 0);
    one_far[123] = 8 * root;
    const std::vector<Values> rows{
        Values(300, top),
        alternating(300, root / 2),
        one_far,
        tabulate(300, [&](auto i) { return (2 / epsilon(dtype)) + (i % 2 * 2); }),
        uneven(300, 16 / root),
        Values(300, 3 * tiniest(dtype)),
        alternating(300, top),
        Values(300, -top / 3)};
    for (const Tensor& x : layouts_of(rows, dtype)) {
      const Values stored = download(x);
      Values means;
      Values variances;
      for (auto first = stored.begin(); first != stored.end(); first += 300) {
        const Values offsets = mapped({first, first + 300}, [&](Real v) { return v - *first; });
        const Real shift = mean_of(offsets);
        means.push_back(*first + shift);
        variances.push_back(
            mean_of(mapped(offsets, [&](Real v) { return (v - shift) * (v - shift); })));
      }
      variances[6] = infinity;
      for (const char* strategy : {"", "general", "unit", "split"}) {
        if (dtype != f32 && *strategy != 0) {
          continue;
        }
        INFO(name(dtype), " under ", std::string(strategy));
        const ReduceOptions options{.axes = {1}, .strategy = KernelReduceStrategy::parse(strategy)};
        const Tolerance tolerance{.relative = of_a_norm(dtype).relative};
        check(ops::mean(stream, x, options), means, tolerance);
        check(ops::var(stream, x, options), variances, tolerance);
      }
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "layer_norm's bias brings a huge weighted value back into range") {
  const Real huge = 0x1.cp127;
  const Real rest = (std::sqrt(1.5L) - 1) * huge;
  check(ops::layer_norm(stream, upload({1, 2, 3}, f32), filled({3}, huge),
                        upload({huge, 0, -huge}, f32), {.eps = 0}),
        {-rest, 0, rest}, {.absolute = 4 * epsilon(f32) * huge});
}

TEST_CASE_FIXTURE(AtExtremes, "a running sum is finite wherever its true value is") {
  constexpr int length = 1200;
  for (const StorageType dtype : long_range_dtypes) {
    const Real big = std::exp2(std::floor(std::log2(highest(dtype) / 1.5L)));
    const auto repeating = [&](const Values& period) {
      return tabulate(length, [&](auto i) { return period[i % period.size()] * big; });
    };
    Values tiny_then_huge(length, 0);
    tiny_then_huge[0] = tiniest(dtype);
    tiny_then_huge[2] = big;
    Values far_apart(length, 0);
    far_apart[1] = far_apart[2] = big;
    far_apart[length - 9] = -big;
    Values ends_infinite(length, 0);
    ends_infinite[5] = -infinity;
    const std::vector<Values> rows{repeating({1, -1}), repeating({-1, 1, 1, -1}),
                                   uneven(length, 0),  tiny_then_huge,
                                   far_apart,          repeating({1, 1, 1, -1, -1, -1}),
                                   ends_infinite,      alternating(length, 1)};
    const Values sums = by_row(joined_rows(rows), {8, length}, 1, [&](Values row) {
      std::partial_sum(row.begin(), row.end(), row.begin());
      return mapped(
          row, [&](Real sum) { return std::abs(sum) > highest(dtype) ? sum * infinity : sum; });
    });
    for (const Tensor& x : layouts_of(rows, dtype)) {
      for (const char* strategy : {"", "general", "serial,units=64,vectors=2", "serial,units=4",
                                   "tree,units=64,vectors=1,stages=2"}) {
        if (dtype != f32 && *strategy != 0 && *strategy != 't') {
          continue;
        }
        INFO(name(dtype), " under ", std::string(strategy));
        check(ops::cumsum(stream, x, {.axis = 1, .strategy = strategy}), sums,
              {.relative = epsilon(dtype)});
      }
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "a running sum keeps its ordinary terms through an overflow") {
  constexpr int length = 4400; // The tree has two levels.
  for (const StorageType dtype : {StorageType{f32}, StorageType{f64}}) {
    const Real big = std::exp2(std::floor(std::log2(highest(dtype))));
    const Real unit = big * 0x1p-20;
    Values overflows(length, 0);
    overflows[300] = overflows[301] = big;
    overflows[2000] = unit;
    overflows[4200] = -big;
    Values cancels(length, 1);
    std::fill_n(cancels.begin(), 300, 0);
    cancels[0] = big;
    cancels[1] = -big;
    const std::vector<Values> rows{overflows, cancels};
    const Values sums = by_row(joined_rows(rows), {2, length}, 1, [&](Values row) {
      std::partial_sum(row.begin(), row.end(), row.begin());
      return mapped(row, [&](Real sum) { return sum > highest(dtype) ? infinity : sum; });
    });
    for (const Tensor& x : layouts_of(rows, dtype)) {
      for (const char* strategy : {"serial,units=32,vectors=1", "serial,units=32,vectors=1,cubes=3",
                                   "tree,units=32,vectors=1,stages=1"}) {
        INFO(name(dtype), " under ", std::string(strategy));
        check(ops::cumsum(stream, x, {.axis = 1, .strategy = strategy}), sums);
      }
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "the error of a running sum does not grow with its length") {
  const std::int64_t length = long_length();
  const Real tenth = 0.1F;
  const std::int64_t step = length / 16;
  const Values marks = tabulate(16, [&](auto i) { return tenth * (i + 1) * step; });
  const Tensor x = filled({length, 2}, tenth);
  for (const std::string& strategy : long_plans("serial,units=1,vectors=1")) {
    INFO(strategy);
    const Tensor along =
        ops::cumsum(stream, x.reshape({2, length}), {.axis = 1, .strategy = strategy});
    check(along.view({16}, {length / 16}, (length / 16) - 1), marks, {.relative = 3e-6});
    const Tensor across = ops::cumsum(stream, x, {.axis = 0, .strategy = strategy});
    check(across.view({16}, {length / 8}, (length / 8) - 1), marks, {.relative = 3e-6});
  }
}

TEST_CASE_FIXTURE(AtExtremes, "a running sum of 10^8 tenths ends in 10^7") {
  if (!is_native()) {
    skip(Needs::MachineCode); // The simulator is too slow for 10^8 elements.
    return;
  }
  constexpr std::int64_t length = 100'000'000;
  const Tensor x = filled({length}, 0.1);
  ops::cumsum(stream, x, x);
  check(x.slice(0, length - 1, length), {1e7}, {.relative = 1e-5});
}

TEST_CASE_FIXTURE(AtExtremes, "the error of a reduction does not grow with its length") {
  const std::int64_t length = long_length();
  const Real tenth = 0.1F;
  const Tensor x =
      ops::copy(stream, upload({0, 0, tenth, tenth}, f32).broadcast_to({length / 2, 4}))
          .reshape({length, 2});
  const ReduceSteps<Float> own_sum{
      .identity = [](Scope& s, const ReduceDType&) { return s.constant(0, f32); },
      .combine = [](const Float& a, const Float& b) { return a + b; }};
  for (const std::string& strategy : long_plans("unit,batch=1")) {
    for (const Dims& axes : {Dims{0}, Dims{}}) {
      INFO(strategy, " over ", axes.size(), " axes");
      const ReduceOptions options{.axes = axes, .strategy = KernelReduceStrategy::parse(strategy)};
      const Real count = axes.empty() ? 2 * length : length;
      const auto gives = [&](const Reduction& reduction, Real value) {
        check(ops::reduce(stream, reduction, x, options), Values(axes.empty() ? 1 : 2, value),
              {.relative = 3e-6});
      };
      gives(ReduceOp::Sum, tenth * count / 2);
      gives(own_sum, tenth * count / 2);
      gives(ReduceOp::Mean, tenth / 2);
      gives(ReduceOp::Var, tenth * tenth / 4);
      gives(ReduceOp::LogSumExp, std::log((1 + std::exp(tenth)) * count / 2));
    }
  }
}

TEST_CASE_FIXTURE(AtExtremes, "the error of a softmax or a norm does not grow with its length") {
  const std::int64_t length = long_length();
  const Values period{0.1F, 0.7F, -0.3F, 0.9F};
  const Tensor x =
      ops::copy(stream, upload(period, f32).broadcast_to({length / 4, 4})).reshape({length});
  for (const std::string& strategy : long_plans("reread,units=1,vectors=1,cubes=1")) {
    INFO(strategy);
    const auto starts_with = [&](const Tensor& y, const Values& values) {
      check(y.slice(0, 0, 4), values, {.relative = 3e-6});
    };
    starts_with(ops::softmax(stream, x, {.strategy = strategy}),
                mapped(softmax_of(period), [&](Real p) { return p * 4 / length; }));
    starts_with(ops::layer_norm(stream, x, {}, {}, {.strategy = strategy}),
                layer_norm_of(period, 1e-5));
    starts_with(ops::rms_norm(stream, x, {}, {.strategy = strategy}), rms_norm_of(period, 1e-5));
  }
}

Real activation_of(ops::Activation activation, Real x) {
  if (activation == ops::Activation::Gelu) {
    return x * std::erfc(-x / std::numbers::sqrt2_v<Real>) / 2;
  }
  const Real inner = 2 * std::sqrt(2 / std::numbers::pi_v<Real>) * (x + (0.044715L * x * x * x));
  return x / (1 + std::exp(activation == ops::Activation::Silu ? -x : -inner));
}

/// Through the tails of every activation, and out to the ends of the dtype.
Values activation_inputs(StorageType dtype) {
  Values x = tabulate(2000, [](auto i) { return (i - 1500) * 0.0101L; });
  for (Real size = 1; size < highest(dtype); size *= size < 1000 ? 1.03L : 1000) {
    x.insert(x.end(), {size, -size, 1 / size, -1 / size});
  }
  x.insert(x.end(), {-5.5, highest(dtype), lowest(dtype), 4 * tiniest(dtype)});
  return x;
}

TEST_CASE_FIXTURE(AtExtremes, "gelu keeps its digits where it is small") {
  check(ops::gelu(stream, upload({-5.5}, f32)), {-1.0444259356e-7L}, {.relative = 1e-6});
  // In f64, the rounding of x / sqrt(2) costs up to x^2 ulps.
  for (const auto& [dtype, ulps] :
       {std::pair<StorageType, Real>{f16, 0.6}, {bf16, 0.6}, {f32, 8}, {f64, 1500}}) {
    const Tensor x = upload(activation_inputs(dtype), dtype);

    check(
        ops::gelu(stream, x),
        mapped(download(x), std::bind_front(activation_of, ops::Activation::Gelu)),
        {.relative = ulps * epsilon(dtype), .absolute = (dtype == f64 ? 100 : 1) * tiniest(dtype)});
  }
}

TEST_CASE_FIXTURE(AtExtremes,
                  "the activations of an epilogue keep their digits where they are small") {
  using enum ops::Activation;
  const Tensor x = upload(activation_inputs(f32), f32);
  const Tensor one = filled({1, 1}, 1);
  for (const ops::Activation activation : {Gelu, GeluTanh, Silu}) {
    const Values expected = mapped(download(x), std::bind_front(activation_of, activation));
    // The rounding of an exponent of up to 100 costs as many ulps.
    const Tolerance precise{.relative = 200 * epsilon(f32), .absolute = tiniest(f32)};
    check(ops::matmul(stream, one, x.reshape({1, x.size()}), {.activation = activation}), expected,
          precise);
    check(ops::conv(stream, x.reshape({1, 1, x.size()}), one.reshape({1, 1, 1}),
                    {.activation = activation}),
          expected, precise);
    const Tensor inside = x.slice(0, 0, x.size() - 4).reshape({1, x.size() - 4});
    check(ops::matmul(stream, one, inside, {.activation = activation, .out_dtype = bf16}),
          {expected.begin(), expected.end() - 4},
          {.relative = 0.6 * epsilon(bf16), .absolute = tiniest(bf16)});
  }
}

} // namespace
} // namespace kiln::test
