// The random fills. An element's number follows from its position in row-major order, so it does
// not depend on the layout.
#include "kernels/src/common/randomness.hpp"
#include "kernels/src/common/throw_error.hpp"

#include <kiln/kernels/map.hpp>

namespace kiln {
namespace detail {
namespace {

using RandomCall = ops::Call<ops::RandomOptions>;

enum class Distribution : std::uint8_t { Uniform, Normal };

/// What one call of Philox gives.
constexpr int numbers_per_unit = 4;

void fill_kernel(Scope& s, const Randomness& randomness, Out<Float> out,
                 Distribution distribution) {
  const Int unit = s.absolute_pos();
  const auto draw = [&]() -> Float {
    if (distribution == Distribution::Normal) {
      return random_normal(randomness.seed(), unit, randomness.counter());
    }
    // A narrow float drops the bits that it has no room for, since rounding could give 1.
    const Float numbers = random_uniform(randomness.seed(), unit, randomness.counter());
    const float steps = out.dtype() == f16 ? 0x1p11F : 0x1p8F;
    return out.dtype() == f32 ? numbers : floor(numbers * steps) * (1 / steps);
  };
  View(out).write_vector({unit * numbers_per_unit}, cast(draw(), out.dtype()));
}

std::vector<Tensor> infer_fill(const RandomCall& call) {
  const Tensor& like = call.operands[0];
  if (like.dtype() != f16 && like.dtype() != bf16 && like.dtype() != f32) {
    throw_error(ErrorKind::InvalidArgument, "{} takes f16, bf16 or f32, and not {}", call.operation,
                describe(like));
  }
  check_randomness(call.operation, call.options);
  return {Tensor::placeholder(like.dtype(), like.shape())};
}

/// The operand is never read, so the output may overlap it.
void check_fill(const RandomCall& call) {
  ops::check_like_results(call.operation, infer_fill(call), call.outputs);
  const std::optional<Tensor>& state = call.options.state;
  ops::check_overlap(call.operation, state ? std::span(&*state, 1) : std::span<const Tensor>(),
                     call.outputs, ops::InPlace::Refused);
}

void plan_fill(Distribution distribution, const Stream& stream, const RandomCall& call) {
  static const Kernel kernel{"random_fill", fill_kernel,
                             library_options({"randomness", "out", "distribution"})};
  const Tensor& out = call.output();
  with_randomness(stream, call.options, [&](const auto& randomness) {
    const Tensor dense = out.is_contiguous() ? out : stream.empty_like(out);
    kernel.launch(stream, Grid::covering(ceil_div(out.size(), numbers_per_unit)), randomness,
                  dense.reshape({out.size()}), distribution);
    if (!out.is_contiguous()) {
      ops::copy(stream, dense, out);
    }
  });
}

const ops::TypedOperation<ops::RandomOptions>& fill_operation(Distribution distribution) {
  const auto define = [](Distribution own, const char* name, const char* summary) {
    return ops::TypedOperation<ops::RandomOptions>(
        {.name = name,
         .summary = summary,
         .options = {seed_option<ops::RandomOptions>(), state_option<ops::RandomOptions>()},
         .infer = infer_fill,
         .plan = std::bind_front(plan_fill, own),
         .check = check_fill});
  };
  static const auto& both = *new std::array{
      define(Distribution::Uniform, "uniform",
             "random numbers in [0, 1), with the operand's shape and dtype"),
      define(Distribution::Normal, "normal",
             "random numbers of mean 0 and variance 1, with the operand's shape and dtype")};
  return both.at(static_cast<std::size_t>(distribution));
}

} // namespace
} // namespace detail

using detail::Distribution;
using detail::fill_operation;

std::vector<ops::Operation> detail::random_operations() {
  return {fill_operation(Distribution::Uniform), fill_operation(Distribution::Normal)};
}

void ops::uniform(const Stream& stream, const Tensor& out, const RandomOptions& options) {
  fill_operation(Distribution::Uniform).into(stream, {&out, 1}, {&out, 1}, options);
}

void ops::normal(const Stream& stream, const Tensor& out, const RandomOptions& options) {
  fill_operation(Distribution::Normal).into(stream, {&out, 1}, {&out, 1}, options);
}

} // namespace kiln
