// Reductions: of a tensor, with steps of your own, fused, and through hooks of your own.
#include "lesson.hpp"

using namespace kiln;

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

struct Quantised {
  In<Int> codes;
  In<Float> scales; // One for each 32 codes.
};

struct DequantiseArgs : TensorArgsOf<Quantised> {
  Number expand_read_input(Scope& /*s*/, const State& state, const Int& at) const override {
    const auto& [codes, scales] = state.input;
    return cast(codes[at], f32) * widen(scales[at * codes.vector_size() / 32]);
  }
};

bool holds(const Stream& stream, std::string_view subject, const Tensor& result,
           const std::vector<double>& expected) {
  const Tensor wanted = stream.upload_as(expected, result.dtype(), result.shape());
  return lesson::expect(subject, testing::all_close(stream, result, wanted, {.relative = 1e-6}));
}

bool plain(const Stream& stream, const Tensor& x) {
  Tensor sums = ops::sum(stream, x, {.axes = {1}});
  Tensor best = ops::argmax(stream, x, {.axes = {0}, .keepdims = true});
  ops::sum(stream, x, sums, {.axes = {1}, .accumulate = true});
  return holds(stream, "twice the sums", sums, {14, 32}) &&
         holds(stream, "argmax", best, {1, 0, 1, 1});
}

bool own_steps(const Stream& stream, const Tensor& x) {
  const ReduceSteps<Float> geometric_mean{
      .identity = [](Scope& s, const ReduceDType&) { return s.constant(0, f32); },
      .prepare = [](const Number& element, const Int&) { return log2(cast(element, f32)); },
      .combine = [](const Float& a, const Float& b) { return a + b; },
      .finish = [](const Float& total, const Int& n) { return exp2(total / cast(n, f32)); },
  };
  Tensor means = ops::reduce(stream, geometric_mean, x, {.axes = {1}});
  return holds(stream, "geometric means", means, {0, 3});
}

bool fused(const Stream& stream, const Tensor& points, const Tensor& centre) {
  const FusedArgs distance{
      .inputs = {points, centre},
      .read = [](Float a, Float b) { return (a - b) * (a - b); },
      .write = [](Float total) { return sqrt(total); },
  };
  Tensor distances = ops::reduce(stream, ReduceOp::Sum, distance, {.axes = {-1}});
  return holds(stream, "distances", distances, {0, std::sqrt(53.0)});
}

bool own_hooks(const Stream& stream, const Tensor& table) {
  const Tensor picks = stream.upload(std::vector{1, 1, 0});
  const Tensor bag = stream.empty(f32, {4});
  ops::reduce(stream, ReduceOp::Sum, GatherArgs{}, {table.vectorized(4), picks}, bag.vectorized(4),
              {.axes = {0}});

  const Tensor codes = stream.upload(std::vector<std::int8_t>(64, -3));
  const Tensor scales = stream.upload_as(std::vector{0.5, 2.0}, f16, {2});
  const Tensor total = stream.empty(f32, {});
  ops::reduce(stream, ReduceOp::Sum, DequantiseArgs{}, {codes.vectorized(16), scales}, total);
  return holds(stream, "gathered", bag, {7, 5, 6, 21}) &&
         holds(stream, "dequantised", total, {-240});
}

bool passes(const Stream& stream) {
  const Tensor x = stream.upload(std::vector<float>{1, 3, 0, 3, 3, 1, 3, 9}, {2, 4});
  return plain(stream, x) && own_steps(stream, x) && fused(stream, x, x.slice(0, 0, 1)) &&
         own_hooks(stream, x);
}

int main() { return lesson::run(passes); }
