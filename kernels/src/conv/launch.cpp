// A call is up to four kernels: a packing of each tensor, the product, and the sum of the splits.
#include "kernels/src/conv/products.hpp"

namespace kiln::detail::conv {
namespace {

/// The problem with the tensors that the plan's kernel takes.
Problem packed(const Stream& stream, const Plan& plan, Problem problem) {
  const auto bring = [&](Tensor& tensor, GapContents gaps, const std::optional<Packing>& packing) {
    if (packing) {
      const std::optional<Tensor> ready = already_packed(tensor, gaps, *packing);
      tensor = ready ? *ready : matmul::pack(stream, tensor, packing->groups, packing->channels);
    }
  };
  bring(problem.weights, problem.weight_gaps, plan.weights);
  bring(problem.x, GapContents::Unknown, plan.x);
  return problem;
}

/// The problem is padded to three spatial axes.
void launch_on_patches(const Stream& stream, const Plan& plan, const Problem& problem,
                       const matmul::EpilogueSpec& spec) {
  const auto named = [](const char* name, auto* function) {
    return new Kernel(name, function,
                      library_options({"x", "weights", "epilogue", "patches", "tiling", "window"}));
  };
  static const auto* const stem = named("conv_stem", stem_kernel);
  static const auto* const direct = named("conv_direct", direct_kernel);
  static const auto* const groups = named("conv_groups", groups_kernel);
  static const auto* const channels = named("conv_channels", channels_kernel);
  const matmul::Destination result = problem.merged(1);
  const auto launch = [&](const auto* kernel, const auto& tiling, int input_lanes, int weight_lanes,
                          int run) {
    const auto [grid, patches] = patches_for(stream.device().target(), problem, tiling.patch);
    kernel->launch(stream, grid, problem.x.vectorized(input_lanes),
                   problem.weights.vectorized(weight_lanes), result.epilogue(spec, run), patches,
                   tiling, problem.window);
  };
  switch (plan.routine) {
  case Routine::Stem: return launch(stem, plan.stem, 1, 1, result.traded_run());
  case Routine::Direct:
    return launch(direct, plan.direct, plan.direct.input_lanes, 1,
                  std::min(plan.direct.lanes, matmul::lanes_in_piece(result.out.dtype())));
  case Routine::Groups:
    return launch(groups, plan.groups, group_lanes,
                  allows_vector(problem.weights, group_lanes) ? group_lanes : 1, 2);
  default: return launch(channels, plan.groups, 1, 1, 1);
  }
}

} // namespace

ArgumentFor<std::vector<Slide>> slides_of(std::span<const WindowAxis> window) {
  ArgumentFor<std::vector<Slide>> slides;
  for (const WindowAxis& along : window) {
    slides.emplace_back(as_index(along.stride), as_index(along.dilation),
                        as_index(along.padding_before));
  }
  return slides;
}

GuardedOffset locate_tap(const In<Number>& x, std::span<const Slide> slides,
                         std::span<const Int> pixel, std::span<const Int> tap,
                         const Bool& is_real) {
  std::vector<Bool> inside{is_real};
  std::vector<Int> starts{pixel.front() * x.stride(0)};
  for (int axis = 0; const Slide& slide : slides) {
    const Int at =
        ((pixel[axis + 1] * slide.stride) - slide.padding) + (tap[axis] * slide.dilation);
    ++axis;
    inside.push_back(inside.back() & (at >= 0) & (at < x.shape(axis)));
    starts.push_back(starts.back() + (select(inside.back(), at, 0) * x.stride(axis)));
  }
  return {starts.back(), inside.back()};
}

std::vector<Divisor::Argument> divisors(const Dims& shape, int first, int stop) {
  std::vector<Divisor::Argument> all;
  for (int axis = first; axis < (stop < 0 ? shape.size() + stop : stop); ++axis) {
    all.emplace_back(std::max<std::int64_t>(shape[axis], 1));
  }
  return all;
}

void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const matmul::EpilogueSpec& spec) {
  if (plan.routine == Routine::Matmul) {
    return launch_plan(stream, plan.product, problem.as_matmul(stream.device().target()), spec);
  }
  if (is_on_patches(plan.routine)) {
    return launch_on_patches(stream, plan, problem.padded(), spec);
  }
  const Problem fed = plan.routine == Routine::Panels || plan.product.is_general
                          ? problem
                          : problem.with_wide_taps();
  const auto by_units = plan.routine == Routine::Panels ? launch_panels : launch_gather;
  const auto launch = plan.routine == Routine::Im2col ? launch_im2col : by_units;
  launch_product(stream, plan.product, plan.extents, problem.dtype(),
                 plan.product.is_general ? problem.in_batches(problem.groups)
                                         : problem.merged(problem.groups),
                 spec, [&](const Grid& grid, const auto& epilogue, const auto& schedule) {
                   launch({stream, grid, plan, packed(stream, plan, fed), epilogue, schedule});
                 });
}

} // namespace kiln::detail::conv
