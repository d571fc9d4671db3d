// A function that is traced once, and then inlined, printed, parsed and fused.
#include "tests/support/fixtures.hpp"
#include "tests/support/heap.hpp"

namespace kiln::test {
namespace {

Float polynomial(const Float& x, const Float& c) {
  Var sum = c;
  for (int k = 0; k < 2; ++k) {
    sum = (sum * x) + 1;
  }
  return sum;
}

/// The steps to 1, and the greatest number on the way.
std::tuple<Int, Int> collatz(Scope& s, const Int& start) {
  Var n = start;
  Var steps = s.constant(0, i32);
  Var peak = start;
  s.while_([&] { return n > 1; },
           [&] {
             s.if_(n % 2 == 0, [&] { n /= 2; }).else_([&] { n = (3 * n) + 1; });
             steps += 1;
             peak = max(peak, n);
           });
  return {steps, peak};
}

constexpr std::string_view quotient_text = R"(kir 1
function "quotient" target=sm_90a strict {
  %0 = parameter rank=0 : i32
  %1 = parameter rank=0 : i32
  %2 = divide %0, %1 : i32
  %3 = remainder %0, %1 : i32
  yield %2, %3
}
)";

TEST_CASE_FIXTURE(OnDevice,
                  "a function is traced once, and a kernel inlines it at any vector size") {
  int runs = 0;
  const TracedFunction kept = trace(
      [&](const Float& x, const Float& c) {
        ++runs;
        return polynomial(x, c);
      },
      {f32, f32});
  const Kernel kernel{"apply", [&](Scope& s, In<Float> x, Out<Number> y, Float c) {
                        const Int i = s.unit_pos();
                        y[i] = inline_call(s, kept, {x[i], c}).front();
                      }};
  const Tensor x = upload({0, 1, 2, 3}, f32);
  for (const int lanes : {1, 2, 4}) {
    const Tensor y = stream.empty_like(x);
    kernel.launch(stream, Grid(1, 4 / lanes), x.vectorized(lanes), y.vectorized(lanes), 2.0F);
    check(y, {1, 4, 11, 22});
  }
  check(ops::map(stream, kept, {x, 3.0F}), {1, 5, 15, 31});
  CHECK(runs == 1);
}

TEST_CASE_FIXTURE(OnDry, "a kept function of straight-line arithmetic gives its lambda's code") {
  const Tensor x = stream.empty(f16, {4096});
  const auto code_of = [&](const Elementwise& function) {
    const Device fresh = Device::open("dry");
    const Tensor y = fresh.stream().empty_like(x);
    static_cast<void>(ops::map(fresh.stream(), function, {y, y}));
    return fresh.kernels().back().cuda();
  };
  CHECK(code_of(trace(polynomial, {f16, f16})) == code_of(polynomial));
}

TEST_CASE_FIXTURE(OnDevice, "a kept function may branch and loop under any plan") {
  const TracedFunction kept = trace(collatz, {i32});
  const Tensor x = upload({1, 2, 3, 4, 5, 6, 7, 8, 9}, i32);
  for (const char* strategy : {"", "heuristic,vector=1", "general"}) {
    const std::vector<Tensor> results = ops::map_all(stream, kept, {x}, {strategy});
    check(results[0], {0, 1, 7, 2, 5, 8, 16, 3, 19});
    check(results[1], {1, 2, 16, 4, 16, 16, 52, 8, 52});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a kept function is a fused load, a fused store and an epilogue") {
  const TracedFunction square = trace([](const Float& x) { return x * x; }, {f32}, {"square"});
  const Tensor x = upload({1, 2, 3, 4}, f32).reshape({2, 2});
  check(ops::reduce(stream, ReduceOp::Sum, FusedArgs{{x}, square, {}, square}), {30 * 30});
  CHECK(device.kernels().back().name() == "sum_square");
  check(ops::matmul(stream, x, x, {.function = square}), {49, 100, 225, 484});
  CHECK(device.kernels().back().name().ends_with("_square"));
}

TEST_CASE_FIXTURE(OnDevice, "a strict function makes its kernel round twice") {
  const auto residue = [](const Float& a, const Float& c) { return (a * a) + c; };
  const std::vector<TensorOrScalar> operands{upload({1 + 0x1p-13}, f32), upload({-1}, f32)};
  for (const Elementwise& function :
       {Elementwise(residue, {.name = "lambda", .strict = true}),
        Elementwise(trace(residue, {f32, f32}, {.name = "kept", .strict = true}))}) {
    check(ops::map(stream, function, operands), {0x1p-12});
    CHECK(contains(device.kernels().back().ir(), " strict"));
    CHECK(device.kernels().back().name() == (function.kept() ? "map_kept" : "map_lambda"));
  }
  static_cast<void>(ops::map(stream, residue, operands));
  CHECK_FALSE(contains(device.kernels().back().ir(), " strict"));

  const ReduceSteps<Float> steps{.identity =
                                     [](Scope& s, const ReduceDType&) {
                                       s.builder().make_strict();
                                       return s.constant(0, f32);
                                     },
                                 .combine = [](const Float& a, const Float& b) { return a + b; }};
  check(ops::reduce(stream, steps, upload({1, 2}, f32)), {3});
  CHECK(contains(device.kernels().back().ir(), " strict"));
}

TEST_CASE("making and copying an Elementwise of a kept function allocates nothing") {
  const TracedFunction kept = trace(polynomial, {f32, f32}, {.name = std::string(100, 'f')});
  const int before = heap_use().made;
  const Elementwise function = kept;
  const std::optional<Elementwise> copy = function;
  const int made = heap_use().made - before;
  CHECK(made == 0);
  CHECK(copy->kept()->fingerprint() == kept.fingerprint());
  CHECK(Elementwise(polynomial).kept() == nullptr);
}

TEST_CASE("a fingerprint follows a function's code, results, name and strictness") {
  const auto of = [](double k, const FunctionOptions& options = {}, bool is_swapped = false) {
    const auto function = [&](const Float& x) {
      const Float y = x * k;
      return is_swapped ? std::tuple{x, y} : std::tuple{y, x};
    };
    return trace(function, {f32}, options).fingerprint();
  };
  CHECK(of(2) == of(2));
  for (const Fingerprint& other : {of(3), of(2, {"f"}), of(2, {.strict = true}), of(2, {}, true)}) {
    CHECK(other != of(2));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a function is parsed from text, and its faults name that text") {
  const TracedFunction parsed = TracedFunction::parse(quotient_text, "quotient.kir");
  CHECK(parsed.text() == quotient_text);
  CHECK(parsed.is_strict());
  const Tensor a = upload({7, 8, 9}, i32);
  check(ops::map_all(stream, parsed, {a, 4})[1], {3, 0, 1});
  check_error(ErrorKind::KernelFault, "quotient.kir:5",
              [&] { static_cast<void>(download(ops::map_all(stream, parsed, {a, 0})[0])); });

  const TracedFunction looping = TracedFunction::parse(trace(collatz, {i32}).text());
  check(ops::map_all(stream, looping, {a})[0], {16, 3, 19});
}

TEST_CASE("text that is no function is refused") {
  const auto refused = [](const std::string& part, const std::string& rest) {
    check_error(ErrorKind::InvalidKernel, part, [&] { TracedFunction::parse("kir 1\n" + rest); });
  };
  const std::string start = "function \"f\" {\n%x = parameter rank=0 : f32\n";
  refused("'function'", "kernel \"k\" {\n}");
  refused("no field 'cube'", "function \"f\" cube=32 {\n}");
  refused("'yield'", start + "}");
  refused("results", start + "yield\n}");
  refused("a yield ends the function", start + "yield %x\nyield %x\n}");
  refused("gives values", start + "%v = var %x : var<f32>\nyield %v\n}");
  refused("cannot leave a function", start + "return\nyield %x\n}");
  refused("has no loop to leave", start + "break\nyield %x\n}");
  refused("one vector size", start + "%t = parameter rank=1 : in<f32>\nyield %x\n}");
  refused("one vector size", start + "%w = splat %x : f32x2\nyield %w\n}");
  check_error(ErrorKind::InvalidKernel, "'kernel'", [] { IrKernel::parse(quotient_text); });
}

TEST_CASE_FIXTURE(OnDevice, "a kept function refuses other operands, and a map refuses a shuffle") {
  const TracedFunction kept = trace(polynomial, {f32, f32});
  const Tensor x = upload({1, 2}, f32);
  check_error(ErrorKind::InvalidArgument, "takes 2 operands, and is given 1",
              [&] { static_cast<void>(ops::map(stream, kept, {x})); });
  check_error(ErrorKind::InvalidArgument, "operand 2 is f64, and the function was traced for f32",
              [&] { static_cast<void>(ops::map(stream, kept, {x, 1.0})); });
  const TracedFunction swap = trace([](const Float& v) { return plane_shuffle_xor(v, 1); }, {f32});
  check_error(ErrorKind::InvalidKernel, "uses shuffle_xor",
              [&] { static_cast<void>(ops::map(stream, swap, {x})); });
}

TEST_CASE_FIXTURE(OnDevice, "an erased kernel takes as many tensors as its caller has") {
  const ErasedKernel kernel("add_all");
  const Tensor y = stream.empty(i32, {2});
  const auto add_all = [&](const std::vector<Tensor>& added, const std::vector<Tensor>& declared) {
    KernelArguments arguments;
    arguments.add<Out<Int>>(y);
    arguments.add<std::vector<In<Int>>>(added);
    kernel.launch(stream, Grid(1, 2), std::move(arguments), [&](Declarer& declarer) {
      const auto out = declarer.declare<Out<Int>>(y);
      const auto inputs = declarer.declare<std::vector<In<Int>>>(declared);
      Scope s(declarer.builder());
      Var sum = s.constant(0, i32);
      for (const In<Int>& input : inputs) {
        sum += cast(input[s.unit_pos()], i32);
      }
      out[s.unit_pos()] = sum;
    });
  };
  const Tensor a = upload({1, 2}, i32);
  const Tensor b = upload({10, 20}, i8);
  add_all({a, b, b}, {a, b, b});
  check(y, {21, 42});
  add_all({b}, {b});
  check(y, {10, 20});
  check_error(ErrorKind::InvalidLaunch, "in the same order", [&] { add_all({a, b}, {b, a}); });
  check_error(ErrorKind::InvalidLaunch, "no parameter", [&] { add_all({a, b}, {a}); });
  check_error(ErrorKind::InvalidKernel, "no argument", [&] { add_all({a}, {a, b}); });
}

TEST_CASE_FIXTURE(OnDry, "a helper's errors name its caller's line") {
  const auto doubled = [](Scope& s, const Number& x, Location at = Location::current()) {
    const Attribution attribution(s.builder(), at);
    return x + x;
  };
  const std::string line = next_line();
  const auto function = [&](Scope& s, const Number& x) { return doubled(s, x); };
  check_error(ErrorKind::InvalidKernel, line,
              [&] { static_cast<void>(trace(function, {boolean})); });
}

} // namespace
} // namespace kiln::test
