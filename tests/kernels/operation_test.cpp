// A user's own operation, and the driver that it shares with the library's.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"

#include <kiln/runtime/background.hpp>

namespace kiln::test {
namespace {

enum class ShiftSign : std::uint8_t { Plus, Minus };

struct ShiftOptions {
  double amount = 1;
  ShiftSign sign = ShiftSign::Plus;
  std::optional<Tensor> extra{};
  /// It is in no table.
  int factor = 1;
};
using ShiftCall = ops::Call<ShiftOptions>;

void shift_kernel(Scope& s, In<Float> x, std::optional<In<Float>> extra, Float amount,
                  Out<Float> y) {
  const Int i = s.absolute_pos();
  s.if_(i < x.len(), [&] {
    y[i] = x[i] + cast(amount, f32) + (extra ? Float((*extra)[i]) : s.constant(0, f32).as<Float>());
  });
}

void plan_shift(const Stream& stream, const ShiftCall& call) {
  static const Kernel kernel{"shift", shift_kernel};
  const auto& [amount, sign, extra, factor] = call.options;
  kernel.launch(stream,
                Grid::covering(call.operands[0].size(), call.strategy == "narrow" ? 32 : 256),
                call.operands[0], extra, (sign == ShiftSign::Plus ? amount : -amount) * factor,
                call.output());
}

ops::Definition<ShiftOptions> shift_definition() {
  return {.name = "shift",
          .options = {{"amount", &ShiftOptions::amount, ""},
                      {"sign", &ShiftOptions::sign, "", {"plus", "minus"}},
                      {"extra", &ShiftOptions::extra, ""}},
          .strategies = {"narrow", "wide"},
          .infer = [](const ShiftCall& call) { return std::vector{call.operands[0]}; },
          .plan = plan_shift};
}

TEST_CASE_FIXTURE(OnDevice, "an operation is planned once for each key, and each field is in it") {
  int plans = 0;
  ops::Definition<ShiftOptions> definition = shift_definition();
  definition.plan = [&](const Stream& on, const ShiftCall& call) {
    ++plans;
    plan_shift(on, call);
  };
  const ops::TypedOperation<ShiftOptions> shift(definition);
  for (const Real first : {1, 5}) {
    const std::array x{upload({first, 2}, f32)};
    check(shift(stream, x, {})[0], {first + 1, 3});
    check(shift(stream, x, {.amount = 2})[0], {first + 2, 4});
    check(shift(stream, x, {.factor = 3})[0], {first + 3, 5});
    check(shift(stream, x, {.sign = ShiftSign::Minus, .extra = upload({first, 0}, f32)})[0],
          {(2 * first) - 1, 1});
    CHECK(plans == 4);
  }
}

TEST_CASE_FIXTURE(OnDevice, "an operation takes its options by name, as values or as text") {
  const ops::TypedOperation<ShiftOptions> shift(shift_definition());
  const std::array x{upload({1, 2}, f32)};
  check(shift.run(stream, x, {.options = {{"amount", 4}, {"sign", "minus"}}}), {-3, -2});
  check(shift.run(stream, x, {.options = {{"amount", " 0.5"}, {"extra", x[0]}}}), {2.5, 4.5});
  CHECK(shift.describe(device, x, {.strategy = "narrow"}) == "narrow: shift");

  const auto refuses = [&](const char* part, const ops::Choices& choices) {
    check_error(ErrorKind::InvalidArgument, part, [&] { return shift.run(stream, x, choices); });
  };
  refuses("shift takes no \"amout\"; it takes amount, sign, extra", {.options = {{"amout", 1}}});
  refuses("the amount of shift takes a number, and not \"much\"",
          {.options = {{"amount", "much"}}});
  refuses("takes one of plus, minus, and not 1", {.options = {{"sign", 1}}});
  refuses("takes a tensor, and not 2.5", {.options = {{"extra", 2.5}}});
  refuses("is given twice", {.options = {{"amount", 1}, {"amount", 2}}});
  refuses("write autotune, heuristic, general or one of narrow, wide", {.strategy = "narrow,x=1"});
}

TEST_CASE_FIXTURE(OnDevice, "by default, a given output is like the result and overlaps nothing") {
  const ops::TypedOperation<ShiftOptions> shift(shift_definition());
  const std::array x{upload({1, 2}, f32)};
  const std::array out{stream.zeros(f32, {2})};
  const auto refuses = [&](const char* part, const Tensor& y, const ShiftOptions& options = {}) {
    check_error(ErrorKind::InvalidArgument, part, [&] { shift.into(stream, x, {&y, 1}, options); });
  };
  refuses("cannot be written to f32 [3]", stream.zeros(f32, {3}));
  refuses("overlaps an input", x[0]);
  refuses("overlaps an input", out[0], {.extra = out[0]});
  shift.into(stream, x, out, {});
  check(out[0], {2, 3});
}

TEST_CASE_FIXTURE(OnDevice, "a plan that disagrees with its infer is refused, and runs nothing") {
  const std::array x{upload({1, 2}, f32)};
  const auto refuses = [&](const char* part, const auto& plan) {
    ops::Definition<ShiftOptions> definition = shift_definition();
    definition.plan = plan;
    check_error(ErrorKind::InvalidArgument, part,
                [&] { return ops::TypedOperation(definition).run(stream, x); });
  };
  refuses("the plan of shift disagrees with its infer: it does not write all of result 1, f32 [2]",
          [](const Stream& on, const ShiftCall& call) { return ops::gelu(on, call.operands[0]); });
  refuses("does not write all of result 1", [](const Stream& on, const ShiftCall& call) {
    ops::gelu(on, call.operands[0].slice(0, 0, 1), call.output().slice(0, 0, 1));
  });
  refuses("writes to an input", [](const Stream& on, const ShiftCall& call) {
    ops::gelu(on, call.operands[0], call.operands[0]);
    ops::copy(on, call.operands[0], call.output());
  });
  check(x[0], {1, 2});
}

TEST_CASE_FIXTURE(OnDevice, "an option's range holds for a C++ caller too") {
  ops::Definition<ShiftOptions> definition = shift_definition();
  definition.options[0] = definition.options[0].within(0, 2);
  const ops::TypedOperation<ShiftOptions> shift(definition);
  const std::array x{upload({1}, f32)};
  check(shift(stream, x, {.amount = 2})[0], {3});
  check_error(ErrorKind::InvalidArgument, "the amount of shift takes a finite number from 0 to 2",
              [&] { return shift(stream, x, {.amount = 7}); });
}

TEST_CASE_FIXTURE(OnDevice, "a plan that maps a lambda is planned again at each call") {
  double factor = 0;
  ops::Definition<ShiftOptions> definition = shift_definition();
  definition.plan = [&](const Stream& on, const ShiftCall& call) {
    ops::copy(on, ops::map(on, [&](Float a) { return a * factor; }, {call.operands[0]}),
              call.output());
  };
  const ops::TypedOperation<ShiftOptions> scale(definition);
  const std::array x{upload({1}, f32)};
  for (const double next : {2, 3}) {
    factor = next;
    check(scale(stream, x, {})[0], {next});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a plan that writes only the ends of a result is refused") {
  ops::Definition<ShiftOptions> definition = shift_definition();
  definition.plan = [](const Stream& on, const ShiftCall& call) {
    ops::copy(on, call.operands[0].slice(0, 0, 2), call.output().view({2}, {7}, 0));
  };
  const ops::TypedOperation<ShiftOptions> ends(definition);
  const std::array x{stream.zeros(f32, {8})};
  check_error(ErrorKind::InvalidArgument, "does not write all",
              [&] { return ends(stream, x, {}); });
}

TEST_CASE("infer needs no device") {
  const auto result = [](const char* name, const std::vector<Dims>& shapes,
                         const std::vector<ops::NamedOption>& options) {
    std::vector<Tensor> operands;
    operands.reserve(shapes.size());
    for (const Dims& shape : shapes) {
      operands.push_back(Tensor::placeholder(f16, shape));
    }
    const Tensor made = ops::find_operation(name).infer(operands, {.options = options}).at(0);
    return std::pair(made.dtype(), made.shape());
  };
  CHECK(result("argmax", {{5, 7}}, {{"axis", 0}}) == std::pair(StorageType(i64), Dims{7}));
  CHECK(result("matmul", {{3, 5, 7}, {7, 2}}, {{"out_dtype", "f32"}}) ==
        std::pair(StorageType(f32), Dims{3, 5, 2}));
  CHECK(result("conv", {{1, 3, 9, 9}, {4, 3, 3, 3}}, {{"stride", "2,1"}}).second ==
        Dims{1, 4, 4, 7});
}

TEST_CASE_FIXTURE(OnDry, "a repeated call with a given output allocates nothing on the host") {
  const Tensor x = stream.empty(f16, {2, 8, 16, 4096});
  const Tensor y = stream.empty_like(x);
  const Tensor row = stream.empty(f16, {4096});
  const Tensor sums = stream.empty(f16, {2, 8, 16});
  const Tensor total = stream.empty(f16, {});
  const Tensor filter = stream.empty(f16, {8, 8, 3, 3});
  const Tensor wide = stream.empty(f16, {4096, 4096});
  const auto chain = [](const Float& v) {
    std::vector<Float> steps{v};
    for (int i = 0; i < 100; ++i) {
      steps.push_back((steps.back() * v) + 1);
    }
    return steps.back();
  };
  const Elementwise kept = trace(chain, {f16});
  const FusedArgs fused{.inputs = {x}, .read = kept};
  const ops::MatmulOptions plain{.scales = {row}, .bias = row, .strategy = "mma,splits=4"};
  const std::vector<std::function<void()>> calls{
      [&] { ops::gelu(stream, x, y); },
      [&] { ops::map(stream, kept, {x}, {y}); },
      [&] { ops::sum(stream, x, total); },
      [&] { ops::sum(stream, x, total, SumStrategy::Chained()); },
      [&] { ops::var(stream, x, sums, {.axes = {3}}); },
      [&] { ops::reduce(stream, ReduceOp::Max, fused, sums, {.axes = {3}}); },
      [&] { ops::softmax(stream, x, y, {.strategy = "split"}); },
      [&] { ops::layer_norm(stream, x, row, row, y); },
      [&] { ops::cumsum(stream, x, y, {.axis = 3}); },
      [&] { ops::matmul(stream, x, wide, y, plain); },
      [&] { ops::conv(stream, x, filter, y, {.padding = {1}}); }};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    calls[i]();
    const int before = heap_use().made;
    calls[i]();
    const int made = heap_use().made - before;
    CHECK_MESSAGE(made == 0, "call ", i);
  }
}

TEST_CASE_FIXTURE(OnDevice, "a warm-up compiles each strategy of a user's operation") {
  const ops::TypedOperation<ShiftOptions> shift(shift_definition());
  compile_in_background(device, [&](const Stream& on) {
    return shift(on, std::array{on.empty(f32, {4})}, {});
  }).get();
  const std::size_t known = device.kernels().size();
  check(shift(stream, std::array{upload({1}, f32)}, {}, {"narrow"})[0], {2});
  CHECK(device.kernels().size() == known);
}

} // namespace
} // namespace kiln::test
