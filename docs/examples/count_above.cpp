// An operation with an option, two strategies and scratch memory, as a library for the command:
//
//   kiln --load libcount_above.so bench count_above f32:16777216 --threshold 0.5
#include <kiln/kiln.hpp>

using namespace kiln;

struct CountOptions {
  double threshold = 0;
};
using CountCall = ops::Call<CountOptions>;

/// With a tally, each cube adds its count to the high bits, and 1 to the low 16.
void count_kernel(Scope& s, In<Float> x, Float threshold, std::optional<Out<Int>> tally,
                  Out<Int> result) {
  Var own = s.constant(0, u64);
  for (Int i : s.range(s.absolute_pos(), x.len(), s.cube_count() * s.cube_dim().x)) {
    own += cast(cast(x[i], f64) > threshold, u64);
  }
  const Int count = cube_sum(own);
  s.if_(s.unit_pos() == 0, [&] {
    if (!tally) {
      result[0] = count;
      return;
    }
    const Int earlier = atomic_add((*tally)[0], (count << 16) + 1);
    s.if_((earlier & 0xffff) + 1 == cast(s.cube_count(), u64), [&] {
      result[0] = (earlier >> 16) + count;
      atomic_store((*tally)[0], 0); // The last cube leaves the scratch as it was found.
    });
  });
}

std::vector<Tensor> infer_count(const CountCall& call) {
  if (kind_of(call.operands[0].dtype()) != Kind::Float) {
    throw Error(ErrorKind::InvalidArgument, "count_above takes floats");
  }
  return {Tensor::placeholder(u64, {})};
}

void plan_count(const Stream& stream, const CountCall& call) {
  static const Kernel kernel{"count_above", count_kernel};
  const Tensor& given = call.operands[0];
  const Tensor x =
      (given.is_contiguous() ? given : ops::copy(stream, given)).reshape({given.size()});
  const bool splits = call.strategy == "split" || (call.strategy != "one_cube" && x.size() > 8192);
  kernel.launch(stream, Grid(splits ? 8 * call.target.multiprocessors : 1, 256), x,
                call.options.threshold, splits ? std::optional(stream.scratch(1)) : std::nullopt,
                call.output());
}

const ops::TypedOperation<CountOptions> count_above({
    .name = "count_above",
    .summary = "how many elements exceed a threshold",
    .options = {{"threshold", &CountOptions::threshold, "What an element must exceed (0)"}},
    .strategies = {"one_cube", "split"},
    .infer = infer_count,
    .plan = plan_count,
});
const ops::Registration registration(count_above);
