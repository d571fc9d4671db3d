// The two loaders that make a convolution of the Hopper pipeline.
#include "kernels/src/conv/kernels.hpp"
#include "kernels/src/matmul/pipelines.hpp"

namespace kiln::detail::conv {
namespace {

using matmul::BoxLoader;
using matmul::Work;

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

Im2colMap::Corner tap_coordinates(const Int& tap, const Window& window) {
  Im2colMap::Corner coordinates;
  std::int64_t inner = tap_count(window);
  for (const WindowAxis& along : window) {
    inner /= along.filter;
    coordinates.emplace_back(tap / inner % along.filter);
  }
  return coordinates;
}

BoxLoader pixel_loader(const In<Number>& x, const std::vector<Divisor>& outputs,
                       const Int& group_pitch, const Tiling& tiling, const Window& window) {
  const Im2colMap map(x, window, tiling.m, tiling.k, matmul::swizzle_of(x.dtype(), tiling.k));
  const auto begin = [=](const Work& work, const Int& first_row) -> BoxLoader::Fill {
    const std::vector<Int> pixel = unravel(first_row, outputs);
    return [=](const Int& k, const StridedTile& stage, const Mbarrier& full) {
      const Step step = step_at(k, tiling, window);
      Im2colMap::Corner first(pixel.begin(), pixel.end());
      first.emplace_back((work.batch * group_pitch) + step.channel);
      map.load(stage.panel(0), first, tap_coordinates(step.tap, window), full);
    };
  };
  return {x.dtype(), MatrixOrder::RowMajor, begin};
}

/// Each tap of each group is one of a batch of matrices.
BoxLoader tap_loader(Scope& s, const In<Number>& weights, const Tiling& tiling,
                     const Window& window) {
  BoxLoader loader =
      matmul::box_loader(s, {weights, MatrixOrder::RowMajor}, tiling.n, tiling.k, tiling.cluster);
  loader.begin = [=, begin_matrix = loader.begin](const Work& work,
                                                  const Int& first_row) -> BoxLoader::Fill {
    return [=](const Int& k, const StridedTile& stage, const Mbarrier& full) {
      const Step step = step_at(k, tiling, window);
      const Int matrix = (work.batch * tap_count(window)) + step.tap;
      begin_matrix({matrix, work.output_batch, work.top, work.left, work.first_k, work.steps},
                   first_row)(step.channel, stage, full);
    };
  };
  return loader;
}

} // namespace

void im2col_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const std::vector<Divisor>& outputs, Int group_pitch,
                   const Tiling& tiling, const Window& window) {
  const BoxLoader left = pixel_loader(x, outputs, group_pitch, tiling, window);
  const BoxLoader right = tap_loader(s, weights, tiling, window);
  matmul::expand_hopper_pipeline(s, tiling, schedule, left, right, epilogue);
}

} // namespace kiln::detail::conv
