// The two factors that make a convolution of the matmul's kernel. Each says only where an element
// lies, and the compiler works out a row's part once for each tile, and a k's once for each step.
#include "kernels/src/conv/products.hpp"

namespace kiln::detail::conv {
namespace {

/// How a row and a k lead to an element.
struct Gathering {
  /// The result's spatial extents.
  std::vector<Divisor> outputs;
  /// The extents of the weights, but for their first two.
  std::vector<Divisor> inner_k;
  std::vector<Slide> slides;
  Int pixels;
  Int depth;
  Int group_outputs;
};

/// The tap's coordinates, and then the channel within the group.
std::vector<Int> tap_and_channel(const Gathering& gathering, const Int& k) {
  return unravel(select(k < gathering.depth, k, 0), gathering.inner_k);
}

GuardedOffset locate_input(const In<Number>& x, const Gathering& gathering, const Int& group,
                           const Int& row, const Int& k) {
  const std::vector<Int> pixel = unravel(min(row, gathering.pixels - 1), gathering.outputs);
  const std::vector<Int> tap = tap_and_channel(gathering, k);
  const auto [start, is_inside] = locate_tap(x, gathering.slides, pixel, tap, k < gathering.depth);
  const Int channel = (group * gathering.inner_k.back().get()) + tap.back();
  return {matmul::subscript_in(x, start, channel), is_inside};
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

/// k counts the channels of a tap, and then the taps, with no gaps.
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

} // namespace

void launch_gather(const ProductLaunch& launch) {
  const auto& [stream, grid, plan, problem, epilogue, schedule] = launch;
  const auto named = [](const char* name) {
    return Kernel(name, gather_kernel,
                  library_options({"x", "weights", "epilogue", "schedule", "gathering", "tiling"}));
  };
  static const auto& kernels = *new std::array{named("conv_gather"), named("conv_fma")};
  const Tensor& weights = problem.weights;
  kernels.at(plan.routine == Routine::Gather ? 0 : 1)
      .launch(stream, grid, problem.x.vectorized(plan.product.a.lanes),
              weights.vectorized(plan.product.b.lanes), epilogue, schedule,
              {divisors(problem.result.out.shape()), divisors(weights.shape(), 2, weights.rank()),
               slides_of(problem.window), as_index(plan.extents.m), as_index(plan.extents.k),
               as_index(plan.extents.n)},
              plan.product.tiling);
}

} // namespace kiln::detail::conv
