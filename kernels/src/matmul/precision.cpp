// The split is a map with three results.
#include "kernels/src/matmul/precision.hpp"

#include "kernels/src/common/library.hpp"

#include <kiln/kernels/map.hpp>

#include <fmt/core.h>

namespace kiln::detail::matmul {
namespace {

/// The bits of an f32 that the tensor cores ignore.
constexpr std::uint32_t dropped_bits = 0x1fff;

/// Gives the low half, and the high half for the small terms and for the large one. Only the last
/// has an infinity or a NaN, which would else meet the other factor's low half of 0.
std::vector<Number> split_in_halves(Scope& /*s*/, const std::vector<Number>& operands) {
  const auto x = operands.front().as<Float>();
  const Int bits = reinterpret(x, u32);
  const Float high = reinterpret(bits & ~dropped_bits, f32);
  const Bool is_number = abs(x) <= std::numeric_limits<float>::max();
  // A NaN stays one, and a tiny number that meets an infinity is no zero.
  const Bool would_vanish = is_nan(x) | ((high == 0) & (x != 0));
  const Float kept = select(would_vanish, reinterpret(bits | (dropped_bits + 1), f32), high);
  return {select(is_number, x - high, 0), select(is_number, high, 0), kept};
}

} // namespace

bool takes_three_products(const Target& target, StorageType dtype, const Extents& extents,
                          const PlanConstraints& constraints, std::string_view strategy) {
  // The split loses up to 12 * 2^-23 of each term, which the bound allows only for a long sum.
  constexpr std::int64_t least_k = 64;
  const auto names = [&](std::initializer_list<std::string_view> routines) {
    return std::ranges::count(routines, strategy.substr(0, strategy.find(','))) > 0;
  };
  if (constraints.precision != ops::Precision::Tf32x3 || dtype != f32 ||
      !has_tensor_cores(target, f32, {.tf32 = true}) ||
      names({"tma_fma", "fma", "thin", "direct"})) {
    return false;
  }
  const bool is_forced = names({"wgmma", "mma", "im2col", "gather", "stem"});
  if (is_forced && extents.k < least_k) {
    refuse_strategy(strategy, fmt::format("a product of tf32x3 with k={}", extents.k),
                    "on the tensor cores, it keeps its error bound only with a k of 64 or more");
  }
  return is_forced || (extents.batches > 0 && extents.k >= least_k &&
                       std::min(extents.m, extents.n) >= least_split_uses);
}

Tensor in_three_parts(const Stream* stream, const Tensor& factor, Side side, std::int64_t groups) {
  const Tensor own = without_repeats(factor, 2);
  const std::int64_t length = own.shape(-1) / groups;
  Dims shape = own.shape();
  // Padding aligns the rows. It would not align groups, whose parts must keep to one period.
  const std::int64_t multiple = groups == 1 ? lanes_in_piece(f32) : 1;
  shape[-1] = ceil_div(3 * own.shape(-1), multiple) * multiple;
  const Tensor memory =
      stream != nullptr ? stream->empty(f32, shape) : Tensor::placeholder(f32, shape);
  const Tensor tripled = memory.slice(-1, 0, 3 * own.shape(-1));
  if (stream != nullptr) {
    const auto by_group = [&](const Tensor& tensor, std::int64_t each) {
      Dims extents = tensor.shape();
      extents[-1] = groups;
      extents.push_back(each);
      return groups == 1 ? tensor : tensor.reshape(extents);
    };
    const auto part = [&](int i) {
      return by_group(tripled, 3 * length).slice(-1, i * length, (i + 1) * length);
    };
    const int low = side == Side::Left ? 0 : 1;
    ops::map(*stream, Elementwise(split_in_halves), {by_group(own, length)},
             {part(low), part(1 - low), part(2)});
  }
  shape = factor.shape();
  shape[-1] *= 3;
  return tripled.broadcast_to(shape);
}

} // namespace kiln::detail::matmul
