// Reductions that compute as they read and as they write.
#include "tests/kernels/reduce_oracle.hpp"

#include <cmath>

namespace kiln::test {
namespace {

constexpr Tolerance any_zero{.absolute = 1e-9};

Float squared_distance(const Float& a, const Float& b) {
  const Float distance = widen(a) - widen(b);
  return distance * distance;
}

/// `function` of each pair of elements, in row-major order.
Values pairwise(const Values& a, const Values& b, const std::function<Real(Real, Real)>& function) {
  return tabulate(std::ssize(a), [&](auto i) { return function(a[i], b[i]); });
}

Real host_distance(Real a, Real b) { return (a - b) * (a - b); }

TEST_CASE_FIXTURE(OnDevice, "a fused sum is one kernel, at any length and under every routine") {
  const Tensor x = upload(scattered(3000), f32);
  const Tensor y = upload(scattered(3100), bf16).slice(0, 96, 3096);
  for (const int count : {0, 1, 30, 2048, 2999}) {
    for (const KernelReduceStrategy& strategy : all_routines()) {
      INFO(count, " elements, ", strategy.text());
      const Tensor a = x.slice(0, 0, count);
      const Tensor b = y.slice(0, 0, count);
      const std::size_t before = device.kernels().size();
      const Tensor total =
          ops::reduce(stream, ReduceOp::Sum, {.inputs = {a, b}, .read = squared_distance},
                      {.strategy = strategy});
      CHECK(device.kernels().size() <= before + 1);
      check(total, {reduced(ReduceOp::Sum, pairwise(download(a), download(b), host_distance))});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "fused inputs broadcast, with any strides, over any axes") {
  const Tensor memory = upload(scattered(4000), f32);
  for (const std::int64_t width : {40, 43}) {
    const Dims shape{3, 6, width};
    const Tensor a = memory.view(shape, {6 * width, width, 1});
    for (const Tensor& b : {memory.view({width}, {1}, 8), memory.view({6, 1}, {7, 0}),
                            memory.view(shape, {1, 3, 18}), a.flip(2)}) {
      const Values terms = pairwise(download(a), download(b.broadcast_to(shape)), host_distance);
      for (const Dims& axes : std::vector<Dims>{{2}, {0}, {0, 2}}) {
        INFO(to_string(b.shape()), " with strides ", to_string(b.strides()), " over ",
             to_string(axes));
        const ReduceOp op = axes.size() == 1 ? ReduceOp::Sum : ReduceOp::ArgMax;
        check(ops::reduce(stream, op, {.inputs = {b, a}, .read = squared_distance}, {.axes = axes}),
              reduced(op, terms, shape, axes));
      }
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a write function gets the wide result, extras and scalars") {
  const Tensor x = upload(Values(8000, 100), f16).reshape({2, 1000, 4});
  const Tensor bias = upload({1, 2, 3, 4}, i32);
  const FusedArgs args{
      .inputs = {x},
      .read = [](const Float& element) { return element; },
      .extras = {bias, 0.001F},
      .write = [](const Float& total, const Int& offset,
                  const Float& scale) { return cast(round(total * scale), i32) + offset; }};
  const Tensor result = ops::reduce(stream, ReduceOp::Sum, args, {.axes = {1}});
  CHECK(result.dtype() == i32);
  check(result, {101, 102, 103, 104, 101, 102, 103, 104}); // No f16 holds 100,000.

  const Tensor column_major = stream.empty(f64, {4, 1, 2}).transpose();
  ops::reduce(stream, ReduceOp::Sum, args, column_major, {.axes = {1}});
  check(column_major, {101, 102, 103, 104, 101, 102, 103, 104});
}

TEST_CASE_FIXTURE(OnDevice, "a fused reduction may accumulate, or take its output as an extra") {
  const Tensor x = upload(iota(32), f32).reshape({8, 4});
  const auto twice = [](const Float& element) { return 2 * element; };
  for (const Tensor& out :
       {upload(Values(4, 77), f32), upload(Values(8, 77), f32).slice(0, 0, 8, 2)}) {
    ops::reduce(stream, ReduceOp::Sum, {.inputs = {x}, .read = twice}, out,
                {.axes = {0}, .accumulate = true});
    check(out, {301, 317, 333, 349});
    const auto subtract = [](const Float& greatest, const Float& old) { return old - greatest; };
    ops::reduce(stream, ReduceOp::Max,
                {.inputs = {x}, .read = twice, .extras = {out}, .write = subtract}, out,
                {.axes = {0}, .strategy = KernelReduceStrategy::Autotune()});
    check(out, {245, 259, 273, 287});
  }
}

TEST_CASE_FIXTURE(OnDevice, "what a fused function captures is never stale, and a scalar is free") {
  const Tensor x = upload({1, 2, 3, 4}, f32);
  const std::size_t before = device.kernels().size();
  for (const float number : {2.0F, 3.0F, 2.0F}) {
    const auto scale = [&](const Float& element) { return element * number; };
    const auto shift = [&](const Float& total) { return total + number; };
    check(ops::reduce(stream, ReduceOp::Sum, {.inputs = {x}, .read = scale, .write = shift}),
          {11 * number});
    const auto exceeds = [](const Float& element, const Float& limit) { return element > limit; };
    check(ops::reduce(stream, ReduceOp::Sum, {.inputs = {x, number}, .read = exceeds}),
          {4 - number}, any_zero);
  }
  CHECK(device.kernels().size() == before + 3);
}

TEST_CASE_FIXTURE(OnDevice, "a fused sum takes 600 tensors") {
  const Tensor x = upload(iota(604), f32);
  FusedArgs args{.inputs = {}, .read = [](Scope& /*s*/, const std::vector<Number>& terms) {
                   Var total = terms[0];
                   for (const Number& term : std::span(terms).subspan(1)) {
                     total += term;
                   }
                   return std::vector<Number>{total};
                 }};
  for (int i = 0; i < 600; ++i) {
    args.inputs.emplace_back(x.slice(0, i, i + 1));
  }
  check(ops::reduce(stream, ReduceOp::Sum, args), {599 * 300});
}

TEST_CASE_FIXTURE(OnDry, "bad fused arguments are refused before any kernel") {
  const Tensor x = stream.empty(f32, {4, 6});
  const Tensor out = stream.empty(f32, {4});
  const auto same = [](const Float& element) { return element; };
  const auto refuses = [&](const std::string& part, const FusedArgs& args, const Tensor& to) {
    check_error(ErrorKind::InvalidArgument, part,
                [&] { ops::reduce(stream, ReduceOp::Sum, args, to, {.axes = {1}}); });
  };
  refuses("cannot broadcast f32 [4]", {.inputs = {x, out}, .read = squared_distance}, out);
  refuses("needs a tensor", {.inputs = {1.0F}, .read = same}, out);
  refuses("gives 2 results",
          {.inputs = {x}, .read = [](const Float& a) { return std::tuple{a, a}; }}, out);
  refuses("extras only with a write", {.inputs = {x}, .read = same, .extras = {1.0F}}, out);
  refuses("does not broadcast to [4]",
          {.inputs = {x}, .read = same, .extras = {x}, .write = squared_distance}, out);
  refuses("overlaps an input", {.inputs = {x}, .read = same}, x.slice(1, 0, 1));
  refuses("overlaps",
          {.inputs = {x}, .read = same, .extras = {out.flip(0)}, .write = squared_distance}, out);
  CHECK(device.kernels().empty());
}

} // namespace
} // namespace kiln::test
