// The library's reductions against plain loops: operations, dtypes, layouts and routines.
#include "tests/kernels/reduce_oracle.hpp"

#include <cmath>

namespace kiln::test {
namespace {

/// Tolerant enough of f32's rounding, and of the sign of a zero.
constexpr Tolerance rounding{.relative = 4e-6, .absolute = 1e-6};

struct Reducing : OnDevice {
  /// Holds a reduction of any view against the loop.
  void check_reduction(ReduceOp op, const Tensor& x, const ReduceOptions& options,
                       Tolerance tolerance = rounding) const {
    INFO("operation ", static_cast<int>(op), " of ", name(x.dtype()), to_string(x.shape()),
         " with strides ", to_string(x.strides()), " over ", to_string(options.axes), ", ",
         options.strategy.text());
    check(ops::reduce(stream, op, x, options), reduced(op, download(x), x.shape(), options.axes),
          tolerance);
  }

  [[nodiscard]] Tensor scattered_tensor(StorageType dtype, const Dims& shape) const {
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) {
      count *= extent;
    }
    return upload(scattered(count), dtype).reshape(shape);
  }
};

/// For a product that stays in range, and for `any` and `all` to give both answers.
Values suited_to(ReduceOp op, std::int64_t count) {
  switch (op) {
  case ReduceOp::Prod:
    return tabulate(count, [](auto i) { return (i % 97 == 0 ? 2 : 1) * (i % 13 == 0 ? -1 : 1); });
  case ReduceOp::Any: return tabulate(count, [](auto i) { return i % 1999 == 1300 ? 3 : 0; });
  case ReduceOp::All: return tabulate(count, [](auto i) { return i % 1999 == 1300 ? 0 : 3; });
  default: return scattered(count);
  }
}

TEST_CASE_FIXTURE(Reducing, "every reduction is right under every routine, along and across") {
  for (const ReduceOp op : all_reduce_ops) {
    const Tensor x = upload(suited_to(op, 4408), f32);
    for (const KernelReduceStrategy& strategy : all_routines()) {
      check_reduction(op, x.view({4, 1101}, {1101, 1}, 1), {.axes = {1}, .strategy = strategy});
      check_reduction(op, x.reshape({551, 8}), {.axes = {0}, .strategy = strategy});
    }
  }
}

TEST_CASE_FIXTURE(Reducing, "every dtype reduces to NumPy's dtype") {
  for (const StorageType dtype : all_dtypes) {
    const bool is_float = kind_of(dtype) == Kind::Float;
    const Values values = tabulate(144, [&](auto i) {
      return converted(((i * i / 5) % 6) - (has_sign(dtype) ? 4 : 0), i64, dtype);
    });
    const Tensor x = upload(values, dtype).reshape({3, 48});
    const StorageType fraction = is_float ? dtype : f64;
    const StorageType magnitude = kind_of(dtype) == Kind::Int
                                      ? integer_dtypes.at(4 + std::countr_zero(size_of(dtype)))
                                      : dtype;
    for (const auto& [op, result] :
         std::vector<std::pair<ReduceOp, StorageType>>{{ReduceOp::Mean, fraction},
                                                       {ReduceOp::Min, dtype},
                                                       {ReduceOp::MaxAbs, magnitude},
                                                       {ReduceOp::ArgMax, i64},
                                                       {ReduceOp::All, boolean}}) {
      INFO(name(dtype));
      const ReduceOptions options{.axes = {1},
                                  .strategy = KernelReduceStrategy::parse("split,units=32")};
      CHECK(ops::reduce(stream, op, x, options).dtype() == result);
      check_reduction(op, x, options, {.relative = op == ReduceOp::Mean ? epsilon(fraction) : 0});
    }
  }
}

TEST_CASE_FIXTURE(Reducing, "each named function is its own reduction") {
  const Tensor x = upload({1, -4, 2, 0}, i32);
  check(ops::prod(stream, x.slice(0, 0, 3)), {-8});
  check(ops::mean(stream, x), {-0.25});
  check(ops::min(stream, x), {-4});
  check(ops::max(stream, x), {2});
  check(ops::maxabs(stream, x), {4});
  check(ops::argmin(stream, x), {1});
  check(ops::argmax(stream, x), {2});
  check(ops::any(stream, x), {1});
  check(ops::all(stream, x), {0});
  check(ops::var(stream, x), {5.1875}, {.relative = 1e-15});
  check(ops::logsumexp(stream, x),
        {std::log(std::numbers::e_v<Real> + std::exp(-4.0L) + std::exp(2.0L) + 1)},
        {.relative = 1e-15});
}

TEST_CASE_FIXTURE(Reducing, "integers keep all their bits, and wrap") {
  check(ops::max(stream, upload({highest(u64) - 1, highest(u64), 5}, u64)), {highest(u64)});
  check(ops::min(stream, upload({highest(i64), highest(i64) - 1}, i64)), {highest(i64) - 1});
  check(ops::max(stream, upload({lowest(i32), lowest(i32)}, i32)), {lowest(i32)});
  check(ops::maxabs(stream, upload({lowest(i32), 7}, i32), {.out_dtype = i64}), {-lowest(i32)});
  check(ops::prod(stream, upload({0x1p62, 6}, i64)), {lowest(i64)});
}

TEST_CASE_FIXTURE(Reducing, "any set of axes reduces, with or without keepdims") {
  const Tensor x = scattered_tensor(f32, {3, 4, 5, 8});
  for (const Dims& axes : std::vector<Dims>{{0}, {1}, {-2}, {-1}, {0, 2}, {3, 1}, {0, 1, 3}, {}}) {
    check_reduction(ReduceOp::Sum, x, {.axes = axes});
    check_reduction(ReduceOp::ArgMax, x, {.axes = axes, .keepdims = true});
  }
  CHECK(ops::sum(stream, x, {.axes = {3, 1}}).shape() == Dims{3, 5});
  CHECK(ops::sum(stream, x, {.axes = {3, 1}, .keepdims = true}).shape() == Dims{3, 1, 5, 1});
  CHECK(ops::max(stream, x, {.keepdims = true}).shape() == Dims{1, 1, 1, 1});
  check_reduction(ReduceOp::ArgMin, x.reshape({1, 480, 1}), {.axes = {0, 2}});
  check_reduction(ReduceOp::ArgMin, x.slice(0, 0, 1).view({}, {}), {});
}

TEST_CASE_FIXTURE(Reducing, "a tensor of rank 8 reduces, with none of its axes merged") {
  const Tensor x = scattered_tensor(f32, {6561})
                       .view({2, 2, 2, 2, 2, 2, 2, 2}, {3, 2187, 1, 729, 27, 9, 243, 81});
  check_reduction(ReduceOp::Sum, x, {.axes = {0, 3, 4, 6}});
  check_reduction(ReduceOp::ArgMax, x, {});
  check_reduction(ReduceOp::Max, x, {.axes = {7}});
}

TEST_CASE_FIXTURE(Reducing, "permuted, gapped, broadcast and reversed views reduce on each axis") {
  const Tensor x = scattered_tensor(f32, {32768});
  for (const Tensor& view :
       {x.view({16, 16, 16}, {1, 256, 16}), x.view({1, 64, 256}, {0, 512, 1}),
        x.view({3, 9, 67}, {1000, 70, 1}, 3), x.view({7, 9, 12}, {0, 12, 1}),
        x.view({7, 9, 11}, {11, 1, 0}, 5), x.view({3, 40, 8}, {-2000, 24, -2}, 5000),
        x.view({2, 5, 64}, {320, -64, -1}, 319)}) {
    for (int axis = 0; axis < 3; ++axis) {
      check_reduction(ReduceOp::Sum, view, {.axes = {axis}});
      check_reduction(ReduceOp::ArgMax, view, {.axes = {axis}});
    }
    check_reduction(ReduceOp::ArgMin, view, {});
  }
}

TEST_CASE_FIXTURE(Reducing, "rows of every alignment and length get their edges") {
  const Tensor x = scattered_tensor(bf16, {2000});
  for (const int length : {64, 65, 71, 127}) {
    for (const int offset : {0, 1, 7}) {
      const Tensor rows = x.view({9, length}, {length + 2, 1}, offset);
      const ReduceOptions options{.axes = {1},
                                  .strategy = KernelReduceStrategy::parse("plane,team=4,batch=2")};
      check_reduction(ReduceOp::ArgMax, rows, options);
      check(ops::sum(stream, rows, {.axes = {1}, .out_dtype = f32, .strategy = options.strategy}),
            reduced(ReduceOp::Sum, download(rows), rows.shape(), {1}), rounding);
    }
  }
}

TEST_CASE_FIXTURE(Reducing, "so do several rows of one output") {
  const Tensor x = scattered_tensor(f32, {6000});
  for (const int offset : {0, 1, 3}) {
    for (const char* text : {"heuristic", "split,units=32,depth=1"}) {
      const Tensor rows = x.view({2, 3, 5, 38}, {3000, 800, 44, 1}, offset);
      const ReduceOptions options{.axes = {1, 2, 3}, .strategy = KernelReduceStrategy::parse(text)};
      check_reduction(ReduceOp::Sum, rows, options);
      check_reduction(ReduceOp::ArgMin, rows, options);
    }
  }
}

TEST_CASE_FIXTURE(Reducing, "short rows and few columns reduce") {
  for (const int width : {1, 3, 4, 8, 33, 100}) {
    const Tensor x = scattered_tensor(f32, {260, width});
    check_reduction(ReduceOp::Sum, x, {.axes = {0}});
    check_reduction(ReduceOp::ArgMin, x, {.axes = {1}});
  }
}

TEST_CASE_FIXTURE(Reducing, "columns reduce where the last plane and the last batch are short") {
  for (const Dims& shape : std::vector<Dims>{{7, 128}, {8, 132}, {19, 65}, {17, 4100}}) {
    const Tensor x = scattered_tensor(f32, shape);
    check_reduction(ReduceOp::Sum, x, {.axes = {0}});
    check_reduction(ReduceOp::ArgMax, x, {.axes = {0}});
  }
}

TEST_CASE_FIXTURE(Reducing, "every knob may be forced") {
  const Tensor x = scattered_tensor(f32, {3, 200, 24});
  for (const char* text :
       {"plane,team=4,pitch=2", "cube,units=1024", "cube,team=8,pitch=5,batch=3",
        "split,depth=1,team=2", "split,splits=7,units=64", "heuristic,depth=1000"}) {
    const KernelReduceStrategy strategy = KernelReduceStrategy::parse(text);
    check_reduction(ReduceOp::Var, x, {.axes = {1}, .strategy = strategy});
    check_reduction(ReduceOp::ArgMax, x, {.axes = {1, 2}, .strategy = strategy});
  }
}

TEST_CASE_FIXTURE(Reducing, "a reversed outer axis reverses the results") {
  const Tensor x = upload(tabulate(32768, [](auto i) { return 1 + (i / 16384); }), f32);
  for (const KernelReduceStrategy& strategy : all_routines()) {
    check(ops::sum(stream, x.reshape({2, 1024, 16}).flip(0), {.axes = {1}, .strategy = strategy}),
          tabulate(32, [](auto i) { return i < 16 ? 2048 : 1024; }));
  }
}

TEST_CASE_FIXTURE(Reducing, "a given output may be column-major, gapped or reversed") {
  const Tensor x = scattered_tensor(f32, {6, 10, 8});
  const Tensor memory = stream.zeros(f64, {200});
  for (const Tensor& out : {memory.view({6, 8}, {1, 6}), memory.view({6, 8}, {24, 3}),
                            memory.view({6, 1, 8}, {-8, 0, -1}, 47)}) {
    ops::sum(stream, x, out, {.axes = {1}});
    check(out, reduced(ReduceOp::Sum, download(x), x.shape(), {1}), rounding);
  }
}

TEST_CASE_FIXTURE(Reducing, "NaN wins, and so does the first of a tie") {
  constexpr Real nan = not_a_number;
  for (const KernelReduceStrategy& strategy : all_routines()) {
    const auto check_best = [&](const Values& values, Real greatest, Real position) {
      const Tensor x = upload(values, f32);
      check(ops::max(stream, x, {.strategy = strategy}), {greatest});
      check(ops::argmax(stream, x, {.strategy = strategy}), {position});
    };
    check_best({2, nan, 9, nan}, nan, 1);
    check_best({-infinity, -infinity}, -infinity, 0);
    check_best({3, 7, 7}, 7, 1);
    check_best(tabulate(5000, [&](auto i) { return i % 1500 == 1499 ? nan : i; }), nan, 1499);
  }
  const Tensor x = upload({2, nan, -9, nan}, f32);
  check(ops::min(stream, x), {nan});
  check(ops::argmin(stream, x), {1});
  check(ops::maxabs(stream, x), {nan});
  check(ops::all(stream, x), {1});
}

TEST_CASE_FIXTURE(Reducing, "an empty axis gives the identity, NaN or an error") {
  const Tensor x = stream.empty(f32, {3, 0});
  for (const KernelReduceStrategy& strategy : all_routines()) {
    check(ops::sum(stream, x, {.axes = {1}, .strategy = strategy}), {0, 0, 0});
  }
  check(ops::prod(stream, x, {.axes = {1}}), {1, 1, 1});
  check(ops::mean(stream, x, {.axes = {1}}), Values(3, not_a_number));
  check(ops::var(stream, x), {not_a_number});
  check(ops::logsumexp(stream, x), {-infinity});
  check(ops::all(stream, x), {1});
  CHECK(ops::max(stream, x, {.axes = {0}}).shape() == Dims{0});
  check_error(ErrorKind::InvalidArgument, "max of no elements",
              [&] { return ops::max(stream, x, {.axes = {1}}); });
}

TEST_CASE_FIXTURE(Reducing, "a mean of narrow floats neither overflows nor stalls") {
  check(ops::mean(stream, upload(Values(4096, 100), f16)), {100});
}

TEST_CASE_FIXTURE(Reducing, "a variance survives a large mean, and logsumexp large elements") {
  const Tensor offset = upload(tabulate(4000, [](auto i) { return 10000 + (i % 3); }), f32);
  check_reduction(ReduceOp::Var, offset, {}, {.relative = 1e-3});
  check(ops::var(stream, upload(Values(5, 0x1p100), f32)), {0});
  check(ops::var(stream, upload({infinity}, f32)), {not_a_number});
  const auto logsumexp = [&](const Values& values) {
    return ops::logsumexp(stream, upload(values, f32));
  };
  check(logsumexp({1000, 1000, -infinity}), {1000 + std::numbers::ln2}, rounding);
  check(logsumexp({-infinity, -infinity}), {-infinity});
  check(logsumexp({infinity, 1, infinity}), {infinity});
  check(logsumexp({1, not_a_number, infinity}), {not_a_number});
}

TEST_CASE_FIXTURE(Reducing, "an f64 result accumulates in f64") {
  check(ops::sum(stream, upload({0x1p30, 1, 1, 1, -0x1p30}, f32), {.out_dtype = f64}), {3});
}

TEST_CASE_FIXTURE(Reducing, "accumulating reduces the output's old elements too") {
  const Tensor x = upload({1, 2, 3, 4, 5, 6, 7, 8}, i8).reshape({2, 4});
  const Tensor out = upload({0.5, 0.5, 100, 0.5}, f32);
  ops::sum(stream, x, out, {.axes = {0}, .accumulate = true});
  check(out, {6.5, 8.5, 110, 12.5});
  ops::min(stream, x.slice(0, 1, 2), out, {.axes = {0}, .accumulate = true});
  check(out, {5, 6, 7, 8});
  const Tensor total = upload({77}, i64);
  ops::sum(stream, x, total, {.accumulate = true});
  check(total, {113});
}

TEST_CASE_FIXTURE(Reducing, "an output that would lose results is refused") {
  const auto refuses = [&](ReduceOp op, StorageType input, StorageType output) {
    check_error(ErrorKind::InvalidArgument, "results into " + name(output), [&] {
      ops::reduce(stream, op, upload({1, 1}, input), upload({1}, output), {.accumulate = true});
    });
  };
  refuses(ReduceOp::Min, i32, i8);
  refuses(ReduceOp::Max, i32, u64);
  refuses(ReduceOp::Prod, f32, i32);
  const Tensor out = upload({-5}, i64);
  ops::max(stream, upload({highest(u32), 1}, u32), out, {.accumulate = true});
  check(out, {highest(u32)});

  const Tensor x = upload(iota(129), f32);
  check(ops::argmax(stream, x, {.out_dtype = u8}), {128});
  check_error(ErrorKind::InvalidArgument, "integers up to 128, so they cannot be i8",
              [&] { return ops::argmax(stream, x, {.out_dtype = i8}); });
}

TEST_CASE_FIXTURE(Reducing, "integers do not wrap on their way to a float") {
  check(ops::prod(stream, upload(Values(3, 0x1p30), i32), {.out_dtype = f32}), {0x1p90});
  const Tensor total = stream.empty(f64, {});
  ops::sum(stream, upload(Values(2048, 0x1p62), i64), total, SumStrategy::Chained());
  check(total, {0x1p73});
}

TEST_CASE_FIXTURE(Reducing, "some columns of a matrix may be reduced into another") {
  const Tensor matrix = upload({1, 2, 0, 3, 4, 0}, f32).reshape({2, 3});
  ops::sum(stream, matrix.slice(1, 0, 2), matrix.slice(1, 2, 3), {.axes = {1}});
  check(matrix, {1, 2, 3, 3, 4, 7});
}

TEST_CASE_FIXTURE(OnDry, "a printed plan forces the same plan") {
  const ops::Operation& var = ops::find_operation("var");
  for (const Dims& shape : std::vector<Dims>{{3, 3000}, {1, 512}, {70000, 9}, {9, 1 << 24}}) {
    const std::array x{stream.empty(f32, shape)};
    for (const char* strategy : {"heuristic", "plane", "split", "split,splits=5"}) {
      for (const int axis : {0, 1}) {
        if (shape[axis] > 9) {
          const std::string plan =
              var.describe(device, x, {.strategy = strategy, .options = {{"axis", axis}}});
          CHECK(var.describe(device, x,
                             {.strategy = plan.substr(0, plan.find(' ')),
                              .options = {{"axis", axis}}}) == plan);
        }
      }
    }
  }
}

TEST_CASE("a plan that needs too much shared memory does not fit") {
  const Stream stream = Device::open("dry:sm_75").stream();
  const auto strategy = KernelReduceStrategy::parse("cube,units=1024,team=4,pitch=32");
  check_error(ErrorKind::InvalidArgument, "more shared memory than a cube has", [&] {
    return ops::logsumexp(stream, stream.empty(i16, {64, 1 << 20}),
                          {.axes = {0}, .strategy = strategy});
  });
}

TEST_CASE_FIXTURE(Reducing, "a plan gives the same bits on every run") {
  const Values values =
      tabulate(6000, [](auto i) { return std::exp(5 * std::sin(static_cast<double>(i))); });
  const Tensor x = upload(values, f32).reshape({750, 8});
  for (const KernelReduceStrategy& strategy : all_routines()) {
    const ReduceOptions options{.axes = {0}, .strategy = strategy};
    const Values first = download(ops::var(stream, x, options));
    for (int run = 0; run < 3; ++run) {
      check(ops::var(stream, x, options), first);
    }
  }
}

TEST_CASE_FIXTURE(Reducing,
                  "bad axes, outputs and strategies are refused, and nothing is written") {
  const Tensor x = upload(Values(24, 77), f32).reshape({4, 6});
  const Tensor out = upload(Values(4, 77), f32);
  const auto refuses = [&](const std::string& part, const Tensor& to,
                           const ReduceOptions& options) {
    check_error(ErrorKind::InvalidArgument, part, [&] { ops::mean(stream, x, to, options); });
  };
  const auto forced = [](const char* text) {
    return ReduceOptions{.axes = {1}, .strategy = KernelReduceStrategy::parse(text)};
  };
  refuses("mean cannot take axis 2: the shape [4, 6] has 2 axes", out, {.axes = {2}});
  refuses("cannot take axis -3", out, {.axes = {-3}});
  refuses("name axis 1 twice", out, {.axes = {1, -1}});
  refuses("cannot be written to the shape [4]; give it [6] or [1, 6]", out, {.axes = {0}});
  refuses("overlaps an input", x.slice(1, 0, 1), {.axes = {1}});
  refuses("overlaps itself", out.slice(0, 0, 1).broadcast_to({4}), {.axes = {1}});
  refuses("out_dtype is f64, but the given output is f32", out, {.axes = {1}, .out_dtype = f64});
  refuses("mean cannot accumulate", out, {.axes = {1}, .accumulate = true});
  refuses("does not fit 4 outputs of 6 f32 each: a team is a power of two", out,
          forced("cube,team=3"));
  refuses("within a plane", out, forced("plane,team=64"));
  refuses("one unit is a team of 1", out, forced("unit,team=2"));
  refuses("the device's limit", out, forced("cube,units=2048"));
  refuses("only split takes splits", out, forced("cube,splits=2"));
  refuses("more splits than steps", out, forced("split,splits=1000000"));
  check_error(ErrorKind::InvalidArgument, "write autotune alone",
              [&] { forced("autotune,team=2"); });
  check_error(ErrorKind::InvalidArgument, "no strategy \"warp\"", [&] { forced("warp"); });
  check_error(ErrorKind::InvalidArgument, "cannot take \"team=0\"", [&] { forced("cube,team=0"); });
  check_error(ErrorKind::InvalidArgument, "no output to accumulate into",
              [&] { return ops::sum(stream, x, {.accumulate = true}); });
  check(x, Values(24, 77));
  check(out, Values(4, 77));
}

} // namespace
} // namespace kiln::test
