// A kernel depends on how its tensors lie and are aligned, and not on their sizes.

#include "kernels/src/matmul/launch.hpp"

namespace kiln::detail::matmul {
namespace {

/// A dense tensor with the order of `like`'s last two axes, and two matrices along each other axis
/// that has more than one. Where `like` is broadcast, so is it.
Tensor resized_like(const Stream& stream, const Tensor& like, std::array<std::int64_t, 2> extents,
                    std::array<bool, 2> varies = {true, true}) {
  Dims shape = like.shape();
  for (int axis = 0; axis < shape.size() - 2; ++axis) {
    shape[axis] = std::min<std::int64_t>(shape[axis], 2);
  }
  Dims own = shape;
  shape[-2] = extents[0];
  shape[-1] = extents[1];
  const bool is_turned = like.strides()[-2] == 1 && like.strides()[-1] > 1 && like.shape(-2) > 1;
  own[is_turned ? -1 : -2] = varies[0] ? extents[0] : 1;
  own[is_turned ? -2 : -1] = varies[1] ? extents[1] : 1;
  const Tensor memory = stream.empty(like.dtype(), own);
  return (is_turned ? swapped(memory) : memory).broadcast_to(shape);
}

} // namespace

Problem resized(const Stream& stream, const Problem& problem, std::int64_t m, std::int64_t n,
                std::int64_t k) {
  Problem other = problem;
  other.a = resized_like(stream, problem.a, {m, k});
  other.b = resized_like(stream, problem.b, {n, k});
  other.out = resized_like(stream, problem.out, {m, n});
  for (EpilogueOperand& operand : other.epilogue_operands) {
    if (auto* const tensor = std::get_if<Tensor>(&operand.value)) {
      const VariesWith with = problem.variation_of(operand);
      const bool is_whole = with == VariesWith::Elements;
      *tensor = may_share_elements(*tensor, problem.out)
                    ? other.out
                    : resized_like(stream, *tensor, {m, n},
                                   {is_whole || with == VariesWith::Rows,
                                    is_whole || with == VariesWith::Columns});
    }
  }
  return other;
}

std::vector<std::int64_t> menu_heights(const Extents& extents) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 27;
  const std::int64_t most = most_elements / std::max({extents.n, extents.k, std::int64_t{1}});
  std::vector<std::int64_t> heights;
  for (std::int64_t m = 1; m <= most; m += std::max(std::min<std::int64_t>(m, 16), m / 4)) {
    heights.push_back(m);
  }
  return heights;
}

void launch_menu(const Stream& stream, const Problem& problem, const EpilogueSpec& spec) {
  const Target& target = stream.device().target();
  const Extents extents = problem.extents();
  if (extents.k == 0) {
    return;
  }
  for (const std::int64_t m : menu_heights(extents)) {
    const Problem other = resized(stream, problem, m, extents.n, extents.k);
    const Plan plan = plan_for(target, other, heuristic);
    if (!plan.tiling.has_tma) {
      launch_plan(stream, plan, other, spec);
    }
  }
  // Every tile with TMA, with rows that are aligned as these are, and with rows that all are.
  constexpr std::int64_t side = 512;
  for (const auto& [n, k] :
       {std::pair{side + (extents.n % 16), side + (extents.k % 16)}, {side, side}}) {
    const Problem other = resized(stream, problem, side, n, k);
    for (const Plan& plan : menu_for(target, other)) {
      launch_plan(stream, plan, other, spec);
    }
  }
}

} // namespace kiln::detail::matmul
