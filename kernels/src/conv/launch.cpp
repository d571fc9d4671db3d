// A call is up to four kernels: a packing of each tensor, the product, and the sum of the splits.
#include "kernels/src/conv/launch.hpp"

#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/conv/kernels.hpp"
#include "kernels/src/matmul/launch.hpp"

namespace kiln::detail::conv {
namespace {

using matmul::EpilogueArgument;
using ScheduleArgument = Parameter<Schedule>::Argument;

/// The extents from an axis to before another. A Divisor is never 0.
std::vector<Divisor::Argument> divisors(const Dims& shape, int first, int stop) {
  std::vector<Divisor::Argument> all;
  for (int axis = first; axis < stop; ++axis) {
    all.emplace_back(std::max<std::int64_t>(shape[axis], 1));
  }
  return all;
}

std::vector<Divisor::Argument> spatial_extents(const Tensor& tensor) {
  return divisors(tensor.shape(), 1, tensor.rank() - 1);
}

ArgumentFor<std::vector<Slide>> slides_of(std::span<const WindowAxis> window) {
  ArgumentFor<std::vector<Slide>> slides;
  for (const WindowAxis& along : window) {
    slides.emplace_back(as_index(along.stride), as_index(along.dilation),
                        as_index(along.padding_before));
  }
  return slides;
}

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

void launch_im2col(const Stream& stream, const Grid& grid, const Plan& plan, const Problem& problem,
                   const EpilogueArgument& epilogue, const ScheduleArgument& schedule) {
  static const auto& kernel =
      *new Kernel("conv_im2col", im2col_kernel,
                  library_options({"x", "weights", "epilogue", "schedule", "outputs", "group_pitch",
                                   "tiling", "window"}));
  const std::optional<Tensor> weights = problem.weights_by_tap();
  if (!weights) {
    throw_error(ErrorKind::Internal,
                "the plan of a conv did not repack weights whose taps lie apart");
  }
  kernel.launch(
      stream, grid, problem.x, *weights, epilogue, schedule, spatial_extents(problem.result.out),
      as_index(problem.x.shape()[-1] / problem.groups / matmul::lanes_in_piece(problem.dtype())),
      plan.product.tiling, problem.window);
}

void launch_gather(const Stream& stream, const Grid& grid, const Plan& plan, const Problem& problem,
                   const EpilogueArgument& epilogue, const ScheduleArgument& schedule) {
  const auto named = [](const char* name) {
    return Kernel(name, gather_kernel,
                  library_options({"x", "weights", "epilogue", "schedule", "gathering", "tiling"}));
  };
  static const auto& kernels = *new std::array{named("conv_gather"), named("conv_fma")};
  const Tensor& weights = problem.weights;
  kernels.at(plan.routine == Routine::Gather ? 0 : 1)
      .launch(stream, grid, problem.x.vectorized(plan.product.a.lanes),
              weights.vectorized(plan.product.b.lanes), epilogue, schedule,
              {spatial_extents(problem.result.out), divisors(weights.shape(), 2, weights.rank()),
               slides_of(problem.window), as_index(plan.extents.m), as_index(plan.extents.k),
               as_index(plan.extents.n)},
              plan.product.tiling);
}

/// Whether a row of taps is one run of the input, whose positions fit an index with room to spare.
bool has_rows_of_taps(const Problem& problem) {
  constexpr std::int64_t longest_reach = std::int64_t{1} << 24;
  const WindowAxis& last = problem.window.back();
  const Tensor& x = problem.x;
  const std::int64_t reach = last.filter + last.stride + last.padding_before + last.padding_after;
  return problem.groups == 1 && last.dilation == 1 && x.size() > 0 &&
         x.strides()[-2] == x.shape(-1) * x.strides()[-1] && x.shape(-1) <= longest_reach / reach;
}

Parameter<ClearPixels>::Argument clear_pixels(const Problem& problem) {
  const WindowAxis& last = problem.window.back();
  const std::int64_t width = problem.result.out.shape(-2);
  const std::int64_t starts =
      problem.x.shape(-2) + last.padding_before - ((last.filter - 1) * last.dilation);
  const std::int64_t end =
      std::min(ceil_div(std::max<std::int64_t>(starts, 0), last.stride), width);
  const std::int64_t begin = std::min(ceil_div(last.padding_before, last.stride), end);
  return {as_index(begin), as_index(end),
          as_index(end - begin > 1 ? last.stride * problem.x.strides()[-2] : 0)};
}

void launch_panels(const Stream& stream, const Grid& grid, const Plan& plan, const Problem& problem,
                   const EpilogueArgument& epilogue, const ScheduleArgument& schedule) {
  static const auto& kernel =
      *new Kernel("conv_panels", panels_kernel,
                  library_options({"x", "weights", "epilogue", "schedule", "runs", "tiling"}));
  const bool merges = has_rows_of_taps(problem);
  const int axes = static_cast<int>(problem.window.size()) - (merges ? 1 : 0);
  const WindowAxis last = merges ? problem.window.back() : WindowAxis{};
  const Tensor& x = problem.x;
  Dims shape(std::vector(x.shape().begin(), x.shape().begin() + axes + 1));
  Dims strides(std::vector(x.strides().begin(), x.strides().begin() + axes + 1));
  shape.push_back(x.shape(-1) * (merges ? x.shape(-2) : 1));
  strides.push_back(x.strides()[-1]);
  const std::int64_t channels = problem.group_inputs();
  kernel.launch(
      stream, grid, x.view(shape, strides),
      problem.weights_by_row().value(), // NOLINT(*-optional-access): the plan packed them.
      epilogue, schedule,
      {spatial_extents(problem.result.out), divisors(problem.weights.shape(), 2, axes + 1),
       slides_of(std::span(problem.window).first(axes)),
       std::max<std::int64_t>(last.filter * channels, 1), as_index(last.stride * channels),
       as_index(last.padding_before * channels), as_index(plan.extents.m), clear_pixels(problem)},
      plan.product.tiling);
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
  launch_product(
      stream, plan.product, plan.extents, problem.dtype(),
      plan.product.is_general ? problem.in_batches(problem.groups) : problem.merged(problem.groups),
      spec, [&](const Grid& grid, const EpilogueArgument& epilogue, const auto& schedule) {
        launch(stream, grid, plan, packed(stream, plan, fed), epilogue, schedule);
      });
}

} // namespace kiln::detail::conv
