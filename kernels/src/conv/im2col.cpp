// The two factors that make a convolution of the matmul's kernel, with TMA.
#include "kernels/src/conv/products.hpp"

namespace kiln::detail::conv {
namespace {

using matmul::Factor;

/// What one step along k takes.
struct Step {
  Int tap;
  /// Within the group.
  Int channel;
};

/// The taps come first, so that the first reads of the input spread over all the steps.
Step step_at(const Int& k, const Tiling& tiling, const Window& window) {
  const Int number = k / tiling.k;
  return {number % tap_count(window), number / tap_count(window) * tiling.k};
}

Factor pixel_factor(const In<Number>& x, const std::vector<Divisor>& outputs,
                    const Int& group_pitch, const Tiling& tiling, const Window& window) {
  const auto corner = [&](const Work& work, const Int& k) {
    const Step step = step_at(k, tiling, window);
    std::vector<Int> coords = unravel(work.top, outputs);
    coords.push_back((work.batch * group_pitch * matmul::lanes_in_piece(x.dtype())) + step.channel);
    for (std::int64_t inner = tap_count(window); const WindowAxis& along : window) {
      inner /= along.filter;
      coords.push_back(step.tap / inner % along.filter);
    }
    return Corner(Coords(coords));
  };
  return {Feed(x, {tiling.m, tiling.k}, {.window = window}), MatrixOrder::RowMajor, corner};
}

/// Each tap of each group is one of a batch of matrices.
Factor tap_factor(const In<Number>& weights, const Tiling& tiling, const Window& window) {
  Factor factor = stored_factor({weights, MatrixOrder::RowMajor}, matmul::Side::Right, tiling);
  factor.corner = [&, in_matrix = factor.corner](const Work& work, const Int& k) {
    const Step step = step_at(k, tiling, window);
    const Int matrix = (work.batch * tap_count(window)) + step.tap;
    return in_matrix({matrix, work.output_batch, work.top, work.left, work.first_k, work.steps},
                     step.channel);
  };
  return factor;
}

/// `weights` is as `weights_by_tap` gives it, `outputs` has the result's spatial extents, and
/// `group_pitch` counts a group's pieces of 16 bytes in `x`.
void im2col_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const std::vector<Divisor>& outputs, Int group_pitch,
                   const Tiling& tiling, const Window& window) {
  multiply_tiles(s, pixel_factor(x, outputs, group_pitch, tiling, window),
                 tap_factor(weights, tiling, window), epilogue, schedule, tiling);
}

} // namespace

void launch_im2col(const ProductLaunch& launch) {
  const auto& [stream, grid, plan, problem, epilogue, schedule] = launch;
  static const auto& kernel =
      *new Kernel("conv_im2col", im2col_kernel,
                  library_options({"x", "weights", "epilogue", "schedule", "outputs", "group_pitch",
                                   "tiling", "window"}));
  // NOLINTNEXTLINE(*-optional-access): the plan has packed any others.
  const Tensor weights = problem.weights_by_tap().value();
  kernel.launch(
      stream, grid, problem.x, weights, epilogue, schedule, divisors(problem.result.out.shape()),
      as_index(problem.x.shape()[-1] / problem.groups / matmul::lanes_in_piece(problem.dtype())),
      plan.product.tiling, problem.window);
}

} // namespace kiln::detail::conv
