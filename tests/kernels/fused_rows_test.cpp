// The softmaxes, the norms and cumsum with a user's functions around them, against plain loops.
#include "tests/kernels/by_row.hpp"
#include "tests/kernels/row_formulas.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::test {
namespace {

constexpr Tolerance of_fused_rows{.relative = 4e-6, .absolute = 4e-6};

struct FusingRows : OnDevice {
  /// The elements of `a * 0.5 + b`, where `b` broadcasts.
  [[nodiscard]] Values half_plus(const Tensor& a, const Tensor& b) const {
    const Values first = download(a);
    const Values second = download(b.broadcast_to(a.shape()));
    return tabulate(a.size(), [&](auto i) { return (first[i] / 2) + second[i]; });
  }

  static FusedArgs fused_half_plus(const Tensor& a, const Tensor& b) {
    return {.inputs = {a, b, 0.5F}, .read = [](const Float& x, const Float& y, const Float& k) {
              return (x * k) + cast(y, f32);
            }};
  }
};

TEST_CASE_FIXTURE(FusingRows, "fused rows take broadcast inputs, at any length and strategy") {
  for (const std::int64_t length : {1, 7, 64, 517}) {
    const Tensor x = scattered(stream, f32, {2, 3, length}, 1.0 / 16);
    const Tensor bias = scattered(stream, f16, {3, length}, 1.0 / 8);
    const Values sums = half_plus(x, bias);
    for (const char* strategy :
         {"heuristic", "general", "staged", "reread", "split,units=32,cubes=2"}) {
      INFO(length, " ", strategy);
      check(ops::softmax(stream, fused_half_plus(x, bias), {.strategy = strategy}).front(),
            by_row(sums, x.shape(), -1, softmax_of), of_fused_rows);
    }
    for (const char* strategy : {"general", "serial", "tree,units=32,vectors=1,stages=2"}) {
      INFO(length, " ", strategy);
      check(ops::cumsum(stream, fused_half_plus(x, bias), {-1, strategy}).front(),
            by_row(sums, x.shape(), -1, running_sums));
    }
  }
}

TEST_CASE_FIXTURE(FusingRows, "fused rows lie along any axis of any views, or along all of them") {
  const Tensor x = scattered(stream, f32, {8, 5, 3}, 1.0 / 16).transpose();
  const Tensor bias = scattered(stream, f32, {5, 1}, 1.0 / 8);
  const FusedArgs args = fused_half_plus(x, bias);
  const Values sums = half_plus(x, bias);
  for (const Tensor& out :
       {stream.empty(f32, {3, 5, 8}), stream.empty(f32, {8, 3, 5}).permute({1, 2, 0}).flip(1)}) {
    for (const int axis : {0, 1, 2}) {
      for (const char* strategy : {"heuristic", "general"}) {
        INFO(describe(out), " axis ", axis, " ", strategy);
        ops::log_softmax(stream, args, {out}, {axis, strategy});
        check(out, by_row(sums, x.shape(), axis, log_softmax_of), of_fused_rows);
        ops::cumsum(stream, args, {out}, {axis, strategy});
        check(out, by_row(sums, x.shape(), axis, running_sums));
      }
    }
  }
  const Tensor flat = ops::cumsum(stream, args).front();
  CHECK(flat.shape() == Dims{120});
  check(flat, running_sums(sums));
  CHECK(ops::softmax(stream, {.inputs = {stream.empty(f32, {3, 0})}}).front().shape() ==
        Dims{3, 0});
  check(ops::softmax(stream, {.inputs = {stream.zeros(f32, {})}}).front(), {1});
}

TEST_CASE_FIXTURE(FusingRows, "a fused norm adds a residual in place, and gives two results") {
  const Tensor x = scattered(stream, bf16, {5, 264}, 1.0 / 16);
  const Tensor weight = scattered(stream, f32, {264}, 1.0 / 32);
  const Values w = download(weight);
  const Values twice = mapped(download(x), [](Real value) { return 2 * value; });
  const auto expected = [&](Values (*formula)(const Values&, Real)) {
    const Values plain =
        by_row(twice, x.shape(), -1, [&](const Values& row) { return formula(row, 1e-5); });
    return tabulate(x.size(), [&](auto i) { return plain[i] * w[i % 264]; });
  };
  for (const char* strategy : {"held", "staged", "reread", "split", "passes"}) {
    INFO(strategy);
    const Tensor residual = ops::copy(stream, x);
    const FusedArgs args{.inputs = {x, residual},
                         .read = [](const Float& a, const Float& b) { return a + b; },
                         .extras = {x, residual},
                         .write = [](const Float& y, const Float& a,
                                     const Float& b) { return std::tuple{y, a + b}; }};
    const std::vector<Tensor> results =
        ops::layer_norm(stream, args, weight, {}, {.strategy = strategy});
    CHECK((results.at(0).dtype() == f32 && results.at(1).dtype() == bf16));
    check(results[0], expected(layer_norm_of), of_fused_rows);
    ops::rms_norm(stream, args, weight, {results[0], residual}, {.strategy = strategy});
    check(results[0], expected(rms_norm_of), of_fused_rows);
    check(residual, twice);
  }
}

TEST_CASE_FIXTURE(FusingRows, "fused functions never see padding, so they may divide integers") {
  const Values divisors = tabulate(301, [](auto i) { return (i % 7) + 1; });
  const Tensor d = upload(divisors, i32);
  const FusedArgs args{.inputs = {d},
                       .read = [](const Int& n) { return -420 / n; },
                       .extras = {d},
                       .write = [](const Int& sum, const Int& n) { return sum % cast(n, i64); }};
  const Values sums = running_sums(mapped(divisors, [](Real n) { return -420 / n; }));
  check(ops::cumsum(stream, args).front(),
        tabulate(301, [&](auto i) { return std::fmod(sums[i], divisors[i]) + 0; }));
}

TEST_CASE_FIXTURE(FusingRows, "a kept function of fused rows is told apart from another") {
  const Tensor x = upload({1, 2, 3}, f32);
  for (const int factor : {2, 3, 2}) {
    const TracedFunction times = trace([=](const Float& a) { return a * factor; }, {f32});
    check(ops::cumsum(stream, {.inputs = {x}, .read = times}, {.strategy = "autotune"}).front(),
          tabulate(3, [&](auto i) { return factor * (i + 1) * (i + 2) / 2; }));
  }
}

TEST_CASE_FIXTURE(OnDry, "bad fused rows are refused before any kernel") {
  const Tensor x = stream.empty(f32, {4, 6});
  const Tensor out = stream.empty(f32, {4, 6});
  const auto add = [](const Float& a, const Float& b) { return a + b; };
  const auto refuses = [&](const std::string& part, const FusedArgs& args,
                           const std::vector<Tensor>& to) {
    check_error(ErrorKind::InvalidArgument, part, [&] { ops::softmax(stream, args, to); });
  };
  refuses("of 2 inputs needs a read", {.inputs = {x, x}}, {out});
  refuses("needs a tensor", {.inputs = {1.0F}}, {out});
  refuses("takes floats", {.inputs = {x}, .read = [](const Float& a) { return a > 0; }}, {out});
  refuses("extras only with a write", {.inputs = {x}, .extras = {x}}, {out});
  refuses("must broadcast to its output", {.inputs = {x}, .extras = {x.transpose()}, .write = add},
          {out});
  refuses("overlaps", {.inputs = {x, out.select(0, 0)}, .read = add}, {out});
  refuses("overlaps", {.inputs = {x}, .extras = {out.flip(0)}, .write = add}, {out});
  refuses("f32 [6, 4]", {.inputs = {x}}, {out.transpose()});
  refuses("output", {.inputs = {x}}, {});
  refuses("output", {.inputs = {x}}, {out, stream.empty_like(x)});
  CHECK(device.kernels().empty());
}

} // namespace
} // namespace kiln::test
