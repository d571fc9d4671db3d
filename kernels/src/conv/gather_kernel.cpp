// The two factors that make a convolution of the matmul's kernel. Each says only where an element
// lies, and the compiler works out a row's part once for each tile, and a k's once for each step.
#include "kernels/src/conv/kernels.hpp"
#include "kernels/src/matmul/product_kernel.hpp"

namespace kiln::detail::conv {
namespace {

using matmul::Work;

/// The tap's coordinates, and then the channel within the group.
std::vector<Int> tap_and_channel(const Gathering& gathering, const Int& k) {
  return unravel(select(k < gathering.depth, k, 0), gathering.inner_k);
}

GuardedOffset locate_input(const In<Number>& x, const Gathering& gathering, const Int& group,
                           const Int& row, const Int& k) {
  const std::vector<Int> pixel = unravel(min(row, gathering.pixels - 1), gathering.outputs);
  const std::vector<Int> tap = tap_and_channel(gathering, k);
  std::vector<Bool> inside{k < gathering.depth};
  std::vector<Int> starts{pixel.front() * x.stride(0)};
  for (int axis = 0; axis < std::ssize(gathering.slides); ++axis) {
    const Slide& slide = gathering.slides[axis];
    const Int at =
        ((pixel[axis + 1] * slide.stride) - slide.padding) + (tap[axis] * slide.dilation);
    inside.push_back(inside.back() & (at >= 0) & (at < x.shape(axis + 1)));
    starts.push_back(starts.back() + (select(inside.back(), at, 0) * x.stride(axis + 1)));
  }
  const Int channel = (group * gathering.inner_k.back().get()) + tap.back();
  return {matmul::subscript_in(x, starts.back(), channel), inside.back()};
}

GuardedOffset locate_weight(const In<Number>& weights, const Gathering& gathering, const Int& group,
                            const Int& row, const Int& k) {
  const std::vector<Int> tap = tap_and_channel(gathering, k);
  std::vector<Int> starts{tap.front() * weights.stride(1)};
  for (int axis = 1; axis < std::ssize(gathering.slides); ++axis) {
    starts.push_back(starts.back() + (tap[axis] * weights.stride(axis + 1)));
  }
  const Int output = (group * gathering.group_outputs) + min(row, gathering.group_outputs - 1);
  return {matmul::subscript_in(weights, (output * weights.stride(0)) + starts.back(), tap.back()),
          k < gathering.depth};
}

} // namespace

void gather_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const Gathering& gathering, const Tiling& tiling) {
  const auto factor = [&](const In<Number>& tensor, matmul::Side side, auto* locate) {
    return gathered_factor({tensor, MatrixOrder::RowMajor}, side, tiling,
                           [&, locate](const Work& work) -> Locator {
                             return std::bind_front(locate, tensor, gathering, work.batch);
                           });
  };
  multiply_tiles(s, factor(x, matmul::Side::Left, locate_input),
                 factor(weights, matmul::Side::Right, locate_weight), epilogue, schedule, tiling);
}

} // namespace kiln::detail::conv
