// The pinned calls that the command cannot spell: those with a user's function or a strided view.
#include <kiln/kiln.hpp>

#include <list>

using namespace kiln;

namespace {

using Operands = std::span<const Tensor>;
using Call = Tensor (*)(const Stream&, Operands, const std::string& strategy);

/// Registers a call as NAME, and as NAME.general with the general plan forced.
void add(std::list<ops::Registration>& all, const std::string& name, std::size_t operand_count,
         Call call) {
  for (const std::string strategy : {"", "general"}) {
    all.emplace_back(strategy.empty() ? name : name + ".general", "a pinned call", operand_count,
                     [=](const Stream& stream, Operands x, int /*vector_size*/) {
                       return std::vector{call(stream, x, strategy)};
                     });
  }
}

/// Leaves out the first element of each row, so that no row is aligned.
Tensor shifted(const Tensor& x) { return x.slice(1, 1, x.shape()[1]); }

Tensor axpy(const Stream& stream, Operands x, const std::string& strategy) {
  const auto function = [](const Float& a, const Float& b, const Float& factor) {
    return cast(widen(a) * factor + widen(b), a.dtype());
  };
  return ops::map(stream, function, {x[0], x[1], 2.0F}, {strategy});
}

Tensor add_transposed(const Stream& stream, Operands x, const std::string& strategy) {
  const auto function = [](const Float& a, const Float& b) { return a + b; };
  return ops::map(stream, function, {x[0], x[1].permute({1, 0})}, {strategy});
}

Tensor sum_and_product(const Stream& stream, Operands x, const std::string& strategy) {
  const auto function = [](const Float& a, const Float& b) { return std::tuple{a + b, a * b}; };
  return ops::map_all(stream, function, {x[0], x[1]}, {strategy}).front();
}

Tensor cast_shifted(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::cast(stream, shifted(x[0]), bf16, {strategy});
}

ReduceOptions along_rows(const std::string& strategy) {
  return {.axes = {-1}, .strategy = KernelReduceStrategy::parse(strategy)};
}

Tensor distance(const Stream& stream, Operands x, const std::string& strategy) {
  const FusedArgs args{.inputs = {x[0], x[1]},
                       .read = [](const Float& a, const Float& b) { return (a - b) * (a - b); },
                       .write = [](const Float& total) { return sqrt(total); }};
  return ops::reduce(stream, ReduceOp::Sum, args, along_rows(strategy));
}

Tensor own_steps(const Stream& stream, Operands x, const std::string& strategy) {
  const ReduceSteps<Float> steps{
      .identity = [](Scope& s, const ReduceDType& /*dtype*/) { return s.constant(0, f32); },
      .combine = [](const Float& a, const Float& b) { return a + b; }};
  return ops::reduce(stream, steps, x[0], along_rows(strategy));
}

Tensor max_shifted(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::max(stream, shifted(x[0]), along_rows(strategy));
}

Tensor softmax_shifted(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::softmax(stream, shifted(x[0]), {.strategy = strategy});
}

Tensor cumsum_shifted(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::cumsum(stream, shifted(x[0]), {.axis = -1, .strategy = strategy});
}

Tensor biased_softmax(const Stream& stream, Operands x, const std::string& strategy) {
  const FusedArgs args{.inputs = {x[0], x[1]},
                       .read = [](const Float& a, const Float& b) { return a + b; }};
  return ops::softmax(stream, args, {.strategy = strategy}).front();
}

Tensor add_rms_norm(const Stream& stream, Operands x, const std::string& strategy) {
  const FusedArgs args{
      .inputs = {x[0], x[1]},
      .read = [](const Float& a, const Float& b) { return a + b; },
      .extras = {x[0], x[1]},
      .write = [](const Float& y, const Float& a,
                  const Float& b) { return std::tuple{cast(y, a.dtype()), a + b}; }};
  return ops::rms_norm(stream, args, x[2], {.strategy = strategy}).front();
}

Tensor positives_so_far(const Stream& stream, Operands x, const std::string& strategy) {
  const FusedArgs args{.inputs = {x[0]}, .read = [](const Float& a) { return a > 0; }};
  return ops::cumsum(stream, args, {.strategy = strategy}).front();
}

Tensor linear(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::matmul(stream, x[0], x[1].permute({1, 0}), {.strategy = strategy});
}

Tensor scaled_linear(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::matmul(stream, x[0], x[1].permute({1, 0}),
                     {.alpha = 0.5, .scales = {x[2]}, .addend = x[3], .strategy = strategy});
}

Tensor transposed_matmul(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::matmul(stream, x[0].permute({1, 0}), x[1], {.strategy = strategy});
}

Float gate(const Float& sum, const Float& by) { return cast(sum * widen(by), by.dtype()); }

Tensor gated_matmul(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::matmul(stream, x[0], x[1],
                     {.function = gate, .operands = {x[2]}, .strategy = strategy});
}

Tensor gated_conv(const Stream& stream, Operands x, const std::string& strategy) {
  return ops::conv(stream, x[0], x[1],
                   {.padding = {1},
                    .layout = ops::ConvLayout::ChannelsLast,
                    .function = gate,
                    .operands = {x[2]},
                    .strategy = strategy});
}

const std::list<ops::Registration> registrations = [] {
  std::list<ops::Registration> all;
  add(all, "axpy", 2, axpy);
  add(all, "add_transposed", 2, add_transposed);
  add(all, "sum_and_product", 2, sum_and_product);
  add(all, "cast_shifted", 1, cast_shifted);
  add(all, "distance", 2, distance);
  add(all, "own_steps", 1, own_steps);
  add(all, "max_shifted", 1, max_shifted);
  add(all, "softmax_shifted", 1, softmax_shifted);
  add(all, "cumsum_shifted", 1, cumsum_shifted);
  add(all, "biased_softmax", 2, biased_softmax);
  add(all, "add_rms_norm", 3, add_rms_norm);
  add(all, "positives_so_far", 1, positives_so_far);
  add(all, "linear", 2, linear);
  add(all, "scaled_linear", 4, scaled_linear);
  add(all, "transposed_matmul", 2, transposed_matmul);
  add(all, "gated_matmul", 3, gated_matmul);
  add(all, "gated_conv", 3, gated_conv);
  return all;
}();

} // namespace
