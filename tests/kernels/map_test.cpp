// ops::map: its functions, its operands, and what it refuses. map_layouts_test.cpp has the plans.
#include "tests/support/fixtures.hpp"

namespace kiln::test {
namespace {

Float add_floats(Float a, Float b) { return a + b; }

TEST_CASE_FIXTURE(OnDevice, "a map broadcasts operands of mixed dtypes, in one kernel") {
  const Tensor column = upload({10, 20, 30}, i8).reshape({3, 1});
  const Tensor row = upload({1, 2, 3, 4}, bf16);
  const Tensor keep = upload({1, 0}, boolean).reshape({2, 1, 1});
  const std::size_t before = device.kernels().size();
  const Tensor y = ops::map(
      stream, [](Int a, Float b, Bool c, Float d) { return select(c, cast(a, f32) + widen(b), d); },
      {column, row, keep, -1.0F});
  CHECK(device.kernels().size() == before + 1);
  CHECK(y.dtype() == f32);
  CHECK(y.shape() == Dims{2, 3, 4});
  check(y, tabulate(24, [](auto i) { return i < 12 ? (10 * ((i / 4) + 1)) + (i % 4) + 1 : -1; }));
}

TEST_CASE_FIXTURE(OnDevice, "a function gives several results as a struct, a tuple or a vector") {
  struct Parts {
    Int half;
    Bool is_odd;
  };
  const Tensor x = upload({4, 7, 9, 10, 13}, i32);
  const std::vector<Elementwise> functions{
      [](Int n) { return Parts{n / 2, n % 2 == 1}; },
      [](const Int& n) { return std::tuple{n / 2, n % 2 == 1}; },
      [](Scope& s, Int n) { return std::vector<Number>{n / s.constant(2, i32), n % 2 == 1}; }};
  for (const Elementwise& function : functions) {
    const std::vector<Tensor> results = ops::map_all(stream, function, {x});
    REQUIRE(results.size() == 2);
    CHECK(results[1].dtype() == boolean);
    check(results[0], {2, 3, 4, 5, 6});
    check(results[1], {0, 1, 1, 0, 1});
  }
}

TEST_CASE_FIXTURE(OnDevice, "a function can be put together at run time") {
  const Tensor x = upload({1, 2, 3}, f32);
  std::string program;
  const Elementwise function = [&](Scope& /*s*/, const std::vector<Number>& operands) {
    std::vector<Number> values{operands[0]};
    for (const char step : program) {
      values.push_back(step == '+' ? values.back() + operands[1] : values.back() * operands[1]);
    }
    return std::vector{values.back()};
  };
  program = "+*";
  check(ops::map(stream, function, {x, 2.0F}), {6, 8, 10});
  program = "*+";
  check(ops::map(stream, function, {x, 2.0F}), {4, 6, 8});
}

TEST_CASE_FIXTURE(OnDevice, "a captured value is in the key, and an operand's value is not") {
  const Tensor x = upload({1, 2, 3, 4}, f64);
  const std::size_t before = device.kernels().size();
  for (const double factor : {3.0, 5.0, 3.0, 0.0, -0.0}) {
    check(ops::map(stream, [&](Float v) { return v * factor; }, {x}),
          {factor, 2 * factor, 3 * factor, 4 * factor});
  }
  CHECK(device.kernels().size() == before + 4);
  for (const double term : {3.0, 5.0}) {
    check(ops::map(stream, add_floats, {x, term}), {1 + term, 2 + term, 3 + term, 4 + term});
  }
  CHECK(device.kernels().size() == before + 5);
}

TEST_CASE_FIXTURE(OnDevice, "a function is keyed at the vector size that its kernel has") {
  const Tensor x = upload(iota(8), f32);
  for (const int term : {1, 2}) {
    // The f64 result narrows the vectors from the 4 lanes that the operand allows.
    const auto function = [&](Float v) { return cast(v, f64) + (v.vector_size() == 2 ? term : 0); };
    check(ops::map(stream, function, {x}), tabulate(8, [&](auto i) { return i + term; }));
  }
}

TEST_CASE_FIXTURE(OnDevice, "a function with a branch runs on single lanes") {
  const auto steps = [](Scope& s, Int n) {
    Var rest = n;
    Var count = s.constant(0, i32);
    s.while_([&] { return rest > 1; },
             [&] {
               rest /= 2;
               count += 1;
             });
    return count.get();
  };
  check(ops::map(stream, steps, {upload({1, 2, 9, 64, 1000}, i32)}, {"heuristic,vector=1"}),
        {0, 1, 3, 6, 9});
}

TEST_CASE_FIXTURE(OnDevice, "no lane divides by anything but its own element") {
  const Tensor x = upload(Values(1001, 7), i32);
  check(ops::map(stream, [](Int n) { return 21 / n; }, {x}, {"flat,unroll=4"}), Values(1001, 3));
}

TEST_CASE_FIXTURE(OnDevice, "a map takes no axes, no elements and no tensors") {
  const Tensor one = upload({5}, f32).reshape({});
  CHECK(ops::map(stream, add_floats, {one, one}).rank() == 0);
  check(ops::map(stream, add_floats, {one, 2.0F}), {7});
  check(ops::map(stream, add_floats, {1.0F, 2.0F}), {3});
  CHECK(ops::map(stream, add_floats, {stream.empty(f32, {3, 0}), one}).shape() == Dims{3, 0});
  CHECK(ops::map(stream, add_floats, {stream.empty(f32, {0, 1}), upload({1, 2}, f32)}).shape() ==
        Dims{0, 2});

  const Tensor out = stream.empty(f32, {3, 7});
  ops::map(stream, [](Scope& s) { return s.constant(9, f32); }, {}, {out});
  check(out, Values(21, 9));
}

TEST_CASE_FIXTURE(OnDevice, "a map works in place, and between the columns of one matrix") {
  const Tensor a = upload(iota(1001), f32);
  const Tensor b = upload(Values(1001, 1), f32);
  ops::map(stream, [](Float x, Float y) { return std::tuple{y, x + y}; }, {a, b}, {a, b},
           {"flat,unroll=2"});
  check(a, Values(1001, 1));
  check(b, tabulate(1001, [](auto i) { return i + 1; }));

  const Tensor matrix = upload(iota(12), f32).reshape({2, 6});
  ops::map(stream, [](Float x) { return std::tuple{-x, x * 10}; }, {matrix.slice(1, 2, 4)},
           {matrix.slice(1, 0, 2).flip(1), matrix.slice(1, 4, 6)});
  check(matrix, {-3, -2, 2, 3, 20, 30, -9, -8, 8, 9, 80, 90});
}

TEST_CASE_FIXTURE(OnDevice, "A + transpose(A) is right in a new tensor, and refused in A") {
  const Tensor a = upload(iota(1600), f32).reshape({40, 40});
  check_error(ErrorKind::InvalidArgument, "overlaps its input f32 [40, 40] with strides [1, 40]",
              [&] { ops::map(stream, add_floats, {a, a.transpose()}, {a}); });
  check(a, iota(1600));
  check(ops::map(stream, add_floats, {a, a.transpose()}),
        tabulate(1600, [](auto i) { return 41 * ((i / 40) + (i % 40)); }));
}

const Elementwise total_of_operands = [](Scope& /*s*/, const auto& operands) {
  Var total = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) {
    total += operands[i];
  }
  return std::vector{total.get()};
};

TEST_CASE_FIXTURE(OnDevice, "one expression takes 600 tensors, and far more get a clear limit") {
  const Tensor memory = upload(iota(605), f64);
  std::vector<TensorOrScalar> terms;
  terms.reserve(600);
  for (int i = 0; i < 600; ++i) {
    terms.emplace_back(memory.slice(0, i, i + 5));
  }
  check(ops::map(stream, total_of_operands, terms, {"flat,vector=1"}),
        tabulate(5, [](auto i) { return (599 * 300) + (600 * i); }));
  terms.resize(4200, terms[0]);
  check_error(ErrorKind::InvalidLaunch, "the limit is 32764; pass fewer",
              [&] { return ops::map(stream, total_of_operands, terms, {"flat,vector=1"}); });
}

TEST_CASE_FIXTURE(OnDevice, "a map refuses what it cannot do before it writes") {
  const Tensor x = upload(iota(16), f32).reshape({4, 4});
  const Tensor out = upload(Values(16, 77), f32).reshape({4, 4});
  const auto both = [](Float v) { return std::tuple{v, v}; };
  const auto refused = [&](const std::string& message, const Elementwise& function,
                           const std::vector<TensorOrScalar>& operands,
                           const std::vector<Tensor>& outputs, const std::string& strategy = {}) {
    check_error(ErrorKind::InvalidArgument, message,
                [&] { ops::map(stream, function, operands, outputs, {strategy}); });
  };
  refused("cannot broadcast f32 [3] with the shape [4, 4]", add_floats, {x, stream.empty(f32, {3})},
          {out});
  refused("f32 [4, 4], cannot be written to f32 [16]", add_floats, {x, x}, {out.reshape({16})});
  refused("cannot be written to f32 [4, 4]", add_floats, {x.slice(0, 0, 1), 1.0F}, {out});
  refused("cannot be written to f64 [4, 4]", add_floats, {x, x}, {stream.empty(f64, {4, 4})});
  refused("has 2 results; give an output for each, and not 1", both, {x}, {out});
  refused("overlaps itself", add_floats, {x, x}, {out.view({4, 4}, {1, 1})});
  refused("overlaps another output", both, {x}, {out, out});
  refused("overlaps its input", add_floats, {x, out.slice(0, 0, 1)}, {out});
  refused("overlaps its input", add_floats, {out.slice(1, 0, 2), 1.0F}, {out.slice(1, 1, 3)});
  refused("overlaps its input", add_floats, {out.view({2, 2}, {4, 1}, 3), 1.0F},
          {out.view({2, 2}, {4, 1})});
  refused("takes 2 operands, and is given 1", add_floats, {x}, {out});
  refused("operand 2 is i32, and the function takes a Float", add_floats, {x, 1}, {out});
  refused("gives no result", [](Float) { return std::tuple{}; }, {x}, {});
  refused("no strategy \"fast\"", add_floats, {x, x}, {out}, "fast");
  refused("no input is contiguous along another axis", add_floats, {x, x}, {out}, "tiles");
  for (const char* strategy : {"flat,vector=17", "flat,units=48", "flat,unroll=65", "flat,rows=8",
                               "tiles,rows=3", "tiles,vector=3", "tiles,rows=4096,columns=4096"}) {
    refused("does not fit", add_floats, {x, x.transpose()}, {out}, strategy);
  }
  check_error(ErrorKind::InvalidArgument, "transpose has no strategy",
              [&] { return ops::transpose(stream, x, {"fast"}); });
  check_error(ErrorKind::InvalidArgument, "cast has no strategy",
              [&] { return ops::cast(stream, x, f16, {"fast"}); });
  check_error(ErrorKind::InvalidArgument, "call map_all",
              [&] { return ops::map(stream, both, {x}); });
  check_error(ErrorKind::InvalidKernel, "depends on the size of a cube", [&] {
    return ops::map(stream, [](Scope& s, Float v) { return v + (s.cube_dim().x / 32); }, {x});
  });
  check_error(ErrorKind::InvalidKernel, "lane by lane",
              [&] { return ops::map(stream, [](Float v) { return lane_slice(v, 0, 2); }, {x}); });
  check(out, Values(16, 77));
}

TEST_CASE_FIXTURE(OnDevice, "a tuned map in place has the result of one call") {
  const Tensor a = upload(iota(4096), f32).reshape({64, 64});
  ops::map(stream, add_floats, {a, upload(iota(4096), f32).reshape({64, 64}).transpose()}, {a},
           {"autotune"});
  check(a, tabulate(4096, [](auto i) { return 65 * ((i / 64) + (i % 64)); }));
  for (const TuningReport& report : tuning_reports(device)) {
    CHECK(std::ranges::count(report.trials, Trial::Outcome::Wrong, &Trial::outcome) == 0);
  }
}

} // namespace
} // namespace kiln::test
