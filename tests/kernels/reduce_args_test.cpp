// Users' own ReduceArgs and steps.
#include "tests/kernels/reduce_oracle.hpp"

#include <cmath>

namespace kiln::test {
namespace {

struct PickedRows {
  In<Float> table;
  In<Int> picks;
};

struct GatherArgs : TensorArgsOf<PickedRows> {
  Int expand_shape_input(Scope& /*s*/, const State& state, int axis) const override {
    return axis == 0 ? state.input.picks.len() : state.input.table.shape(axis);
  }
  Number expand_read_input(Scope& /*s*/, const State& state, const Int& at) const override {
    const auto& [table, picks] = state.input;
    const Int pitch = table.stride(0) / table.vector_size();
    return table[cast(picks[at / pitch], index_type) * pitch + at % pitch];
  }
};

/// Multiplies by a number that is no launch argument.
struct ScaledArgs : TensorArgs {
  explicit ScaledArgs(double given) : factor(given) {}
  Number expand_read_input(Scope& s, const State& state, const Int& at) const override {
    return TensorArgs::expand_read_input(s, state, at) * factor;
  }
  double factor;
};

/// Has no input tensor: it reads 0, 1, 2 and so on.
struct CountingState {
  Int count;
  Out<Int> out;
};

struct CountingArgs : ReduceArgs<Int, Out<Int>, CountingState> {
  State expand_init_state(Scope& /*s*/, const Int& count, const Out<Int>& out) const override {
    return {cast(count, index_type), out};
  }
  Number expand_read_input(Scope& /*s*/, const State& /*state*/, const Int& at) const override {
    return cast(at, i64);
  }
  Number expand_read_output(Scope& /*s*/, const State& state, const Int& at) const override {
    return state.out[at];
  }
  void expand_write_output(Scope& /*s*/, const State& state, const Int& at,
                           const Number& value) const override {
    state.out[at] = value.as<Int>();
  }
  Int expand_len_input(Scope& /*s*/, const State& state) const override { return state.count; }
  Int expand_len_output(Scope& /*s*/, const State& state) const override { return state.out.len(); }
  Int expand_buffer_len_input(Scope& /*s*/, const State& state) const override {
    return state.count;
  }
  Int expand_buffer_len_output(Scope& /*s*/, const State& state) const override {
    return state.out.buffer_len();
  }
  Int expand_rank_input(Scope& s, const State& /*state*/) const override {
    return s.constant(1, i32);
  }
  Int expand_rank_output(Scope& s, const State& /*state*/) const override {
    return s.constant(0, i32);
  }
  Int expand_shape_input(Scope& /*s*/, const State& state, int /*axis*/) const override {
    return state.count;
  }
  Int expand_shape_output(Scope& /*s*/, const State& state, int axis) const override {
    return state.out.shape(axis);
  }
  Int expand_stride_input(Scope& s, const State& /*state*/, int /*axis*/) const override {
    return s.constant(1, i32);
  }
  Int expand_stride_output(Scope& /*s*/, const State& state, int axis) const override {
    return state.out.stride(axis);
  }
  int expand_vector_size_input(Scope& /*s*/, const State& /*state*/) const override { return 1; }
  int expand_vector_size_output(Scope& /*s*/, const State& /*state*/) const override { return 1; }
};

TEST_CASE_FIXTURE(OnDevice, "a gather overrides two hooks, and is one kernel under every routine") {
  const Values table = scattered(60);
  const Values picks = tabulate(300, [](auto i) { return i * i % 5; });
  const Values gathered = tabulate(
      3600, [&](auto i) { return table[(static_cast<int>(picks[i / 12]) * 12) + (i % 12)]; });
  const Tensor from = upload(table, f32).reshape({5, 12}).vectorized(4);
  for (const KernelReduceStrategy& strategy : all_routines()) {
    for (const int axis : {0, 1}) {
      const Tensor out = stream.empty(f32, {axis == 0 ? 12 : 300});
      const std::size_t before = device.kernels().size();
      ops::reduce(stream, ReduceOp::Sum, GatherArgs{}, {from, upload(picks, i32)}, out,
                  {.axes = {axis}, .strategy = strategy});
      CHECK(device.kernels().size() == before + 1);
      check(out, reduced(ReduceOp::Sum, gathered, {300, 12}, {axis}), {.absolute = 1e-9});
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "a hook's stray subscript is a fault with the hook's line") {
  const Location at = check_error(ErrorKind::KernelFault, "", [&] {
    ops::reduce(stream, ReduceOp::Sum, GatherArgs{},
                {stream.zeros(f32, {5, 4}), upload({1, 5}, i32)}, stream.empty(f32, {4}),
                {.axes = {0}});
    stream.synchronize();
  });
  CHECK(contains(to_string(at), "reduce_args_test.cpp"));
}

TEST_CASE_FIXTURE(OnDevice, "the dtypes and vector sizes of the two sides may all differ") {
  const Values values = scattered(1152);
  const Tensor x = upload(values, f16).reshape({24, 48});
  for (const auto [reads, writes] :
       std::vector<std::array<int, 2>>{{8, 2}, {2, 4}, {3, 4}, {1, 3}}) {
    for (const int axis : {0, 1}) {
      INFO(reads, " to ", writes, " on axis ", axis);
      const Tensor out = upload(Values(axis == 0 ? 48 : 24, 1000), f64);
      ops::reduce(stream, ReduceOp::Sum, TensorArgs{}, x.vectorized(reads), out.vectorized(writes),
                  {.axes = {axis}, .accumulate = true});
      const Values sums = reduced(ReduceOp::Sum, values, x.shape(), {axis});
      check(out, tabulate(out.size(), [&](auto i) { return sums[i] + 1000; }));
    }
  }
}

TEST_CASE_FIXTURE(OnDevice, "TensorArgs takes any view as it is given") {
  const Tensor x = upload(scattered(600), f32).view({4, 5, 6}, {-100, 1, 7}, 400);
  const Tensor out = stream.empty(i64, {5, 1, 1}).permute({1, 0, 2}).flip(1);
  ops::reduce(stream, ReduceOp::ArgMax, TensorArgs{}, x, out, {.axes = {0, 2}});
  check(out, reduced(ReduceOp::ArgMax, download(x), x.shape(), {0, 2}));
}

TEST_CASE_FIXTURE(OnDevice, "an implementation of all sixteen hooks needs no input tensor") {
  const Tensor out = stream.empty(i64, {});
  ops::reduce(stream, ReduceOp::Sum, CountingArgs{}, 20001, out);
  check(out, {20001.0L * 20000 / 2});
}

TEST_CASE_FIXTURE(OnDevice, "hooks and steps are keyed by what they compute") {
  const Tensor x = upload({1, 2, 3}, f32);
  const Tensor out = stream.empty(f32, {});
  const std::size_t before = device.kernels().size();
  for (const double factor : {2, 3, 2}) {
    ops::reduce(stream, ReduceOp::Sum, ScaledArgs{factor}, x, out);
    check(out, {6 * factor});
    const ReduceSteps<Float> at_least{
        .identity = [&](Scope& s, const ReduceDType&) { return s.constant(2 * factor, f32); },
        .combine = [](const Float& a, const Float& b) { return max(a, b); }};
    check(ops::reduce(stream, at_least, x), {2 * factor});
  }
  CHECK(device.kernels().size() == before + 4);
}

struct Spread {
  Float least;
  Float greatest;
  Bool has_negative;
};

TEST_CASE_FIXTURE(OnDevice, "a user's own reduction may have a struct, under every routine") {
  const ReduceSteps<Spread> signed_range{
      .identity =
          [](Scope& s, const ReduceDType&) {
            return Spread{s.constant(1000, f16), s.constant(-1000, f64),
                          s.constant(false, boolean)};
          },
      .prepare = [](const Number& x,
                    const Int&) { return Spread{cast(x, f16), cast(x, f64), x < 0}; },
      .combine =
          [](const Spread& a, const Spread& b) {
            return Spread{min(a.least, b.least), max(a.greatest, b.greatest),
                          a.has_negative | b.has_negative};
          },
      .finish =
          [](const Spread& all, const Int& count) {
            return cast(select(all.has_negative, cast(all.least, f64), all.greatest), i32) *
                   cast(count, i32);
          }};
  const Tensor x =
      upload(tabulate(1400, [](auto i) { return i < 700 ? i % 50 : 5 - (i % 30); }), i16);
  for (const KernelReduceStrategy& strategy : all_routines()) {
    const Tensor result =
        ops::reduce(stream, signed_range, x.reshape({2, 700}), {.axes = {1}, .strategy = strategy});
    CHECK(result.dtype() == i32);
    check(result, {49 * 700, -24 * 700});
  }
}

TEST_CASE_FIXTURE(OnDry, "steps that lack a part, or change a type, are refused") {
  const Tensor x = stream.empty(f32, {8});
  const auto zero = [](Scope& s, const ReduceDType&) { return s.constant(0, f32); };
  check_error(ErrorKind::InvalidArgument, "need an identity and a combine", [&] {
    return ops::reduce(stream, ReduceSteps<Float>{.identity = zero, .combine = {}}, x);
  });
  check_error(ErrorKind::InvalidKernel, "combine gives f64, and must give f32", [&] {
    const auto widening = [](const Float& a, const Float& b) { return cast(a + b, f64); };
    return ops::reduce(stream, ReduceSteps<Float>{.identity = zero, .combine = widening}, x);
  });
  check_error(ErrorKind::InvalidKernel, "depends on the size of a cube", [&] {
    const auto units = [](Scope& s, const ReduceDType&) { return s.constant(s.cube_dim().x, f32); };
    return ops::reduce(stream, ReduceSteps<Float>{.identity = units, .combine = std::plus{}}, x);
  });
  check_error(ErrorKind::InvalidArgument, "f32 results into f64", [&] {
    ops::reduce(stream, ReduceSteps<Float>{.identity = zero, .combine = std::plus{}}, x,
                stream.empty(f64, {}), {.accumulate = true});
  });
  check_error(ErrorKind::InvalidArgument, "needs a prepare and a finish", [&] {
    const auto identity = [&](Scope& s, const ReduceDType& dtype) {
      return Spread{zero(s, dtype), zero(s, dtype), s.constant(false, boolean)};
    };
    const auto first = [](const Spread& a, const Spread&) { return a; };
    return ops::reduce(stream, ReduceSteps<Spread>{.identity = identity, .combine = first}, x);
  });
}

/// Gets one hook wrong.
struct FaultyArgs : TensorArgs {
  explicit FaultyArgs(std::string_view given) : hook(given) {}

  Int expand_shape_input(Scope& s, const State& state, int axis) const override {
    return hook == "shape" ? cast(state.input[0], index_type)
                           : TensorArgs::expand_shape_input(s, state, axis);
  }
  Int expand_stride_input(Scope& s, const State& state, int axis) const override {
    return TensorArgs::expand_stride_input(s, state, axis) * (hook == "stride" ? 2 : 1);
  }
  Int expand_len_input(Scope& s, const State& state) const override {
    return TensorArgs::expand_len_input(s, state) + (hook == "len" ? 1 : 0);
  }
  Int expand_buffer_len_input(Scope& s, const State& state) const override {
    return TensorArgs::expand_buffer_len_input(s, state) - (hook == "buffer_len" ? 1 : 0);
  }
  int expand_vector_size_input(Scope& /*s*/, const State& /*state*/) const override {
    return hook == "vector_size" ? 4 : 2;
  }

  std::string_view hook;
};

TEST_CASE_FIXTURE(OnDry, "hooks that contradict each other are refused by name") {
  const Tensor x = stream.empty(f32, {8});
  const auto refuses = [&](std::string_view hook, ErrorKind kind, const std::string& part) {
    check_error(kind, part, [&] {
      ops::reduce(stream, ReduceOp::Sum, FaultyArgs{hook}, x.vectorized(2), stream.empty(f32, {}));
    });
  };
  refuses("shape", ErrorKind::InvalidKernel, "cannot compute what expand_shape_input gives");
  refuses("vector_size", ErrorKind::InvalidKernel,
          "gives f32x2, but expand_vector_size_input gives 4");
  refuses("stride", ErrorKind::InvalidArgument, "cannot move in vectors of 2");
  refuses("len", ErrorKind::InvalidArgument, "expand_len_input gives 5, but the shape [8] holds 4");
  refuses("buffer_len", ErrorKind::InvalidArgument, "reach beyond the 3 vectors");
  check_error(ErrorKind::InvalidArgument, "overlaps an input",
              [&] { ops::reduce(stream, ReduceOp::Sum, TensorArgs{}, x, x.slice(0, 0, 1)); });
  CHECK(device.kernels().empty());
}

} // namespace
} // namespace kiln::test
