// Lists a product's menu by planning it again at other sizes. A kernel depends on how its tensors
// lie and are aligned, and not on their sizes.
#include "kernels/src/matmul/launch.hpp"

namespace kiln::detail::matmul {

Tensor resized(const Stream& stream, const Tensor& like, const Dims& shape, int row_axes,
               VariesWith varies_with) {
  Dims stored = shape;
  for (int axis = -shape.size(); axis < 0; ++axis) {
    const bool grows = varies_with == VariesWith::Elements ||
                       varies_with == (axis == -1 ? VariesWith::Columns : VariesWith::Rows);
    stored[axis] = (like.shape(axis) > 1 ? like.strides()[axis] != 0 : grows) ? shape[axis] : 1;
  }
  const int place = has_channels_innermost(like) ? -1 : -1 - row_axes;
  return moved(stream.empty(like.dtype(), moved(stored, -1, place)), place, -1).broadcast_to(shape);
}

Destination resized(const Stream& stream, const Destination& like, const Dims& shape) {
  Destination other = like;
  other.out = resized(stream, like.out, shape, like.row_axes);
  for (EpilogueOperand& operand : other.epilogue_operands) {
    if (auto* const tensor = std::get_if<Tensor>(&operand.value)) {
      *tensor = may_share_elements(*tensor, like.out)
                    ? other.out
                    : resized(stream, *tensor, shape, like.row_axes, like.variation_of(operand));
    }
  }
  return other;
}

Problem resized(const Stream& stream, Problem problem, std::int64_t m, std::int64_t n,
                std::int64_t k) {
  const auto matrices = [shape = problem.out.shape()](std::int64_t rows, std::int64_t columns) {
    Dims own;
    for (int axis = 0; axis < shape.size() - 2; ++axis) {
      own.push_back(std::min<std::int64_t>(shape[axis], 2));
    }
    own.push_back(rows);
    own.push_back(columns);
    return own;
  };
  problem.a = resized(stream, problem.a, matrices(m, k), 1);
  problem.b = resized(stream, problem.b, matrices(n, k), 1);
  static_cast<Destination&>(problem) = resized(stream, problem, matrices(m, n));
  return problem;
}

void launch_menu(const Stream& stream, const Problem& problem, const EpilogueSpec& spec) {
  const Target& target = stream.device().target();
  const Extents extents = problem.extents();
  if (extents.k == 0) {
    return;
  }
  // A few rows, each tile's height, and many.
  const std::int64_t most = most_resized_elements / std::max(extents.n, extents.k);
  for (std::int64_t m = 1; m <= most; m += std::max(std::min<std::int64_t>(m, 16), m / 4)) {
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
