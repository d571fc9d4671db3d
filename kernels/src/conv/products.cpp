// The routines in which a convolution is a product of matrices. Each gives one of the matmul's
// kernels its two factors. A call is up to four kernels: a packing of each tensor, the product, and
// the sum of the splits.
#include "kernels/src/conv/plan.hpp"
#include "kernels/src/matmul/kernels.hpp"

namespace kiln::detail::conv {
namespace {

using matmul::Epilogue;
using matmul::Factor;
using matmul::Schedule;
using matmul::Tiling;
using matmul::Work;

/// What `launch_product` gives each of them, with the problem as its kernel takes it.
struct ProductLaunch {
  const Stream& stream;
  const Grid& grid;
  const Plan& plan;
  const Problem& problem;
  const matmul::EpilogueArgument& epilogue;
  const Parameter<Schedule>::Argument& schedule;
};

/// A window along one axis, at run time.
struct Slide {
  Int stride;
  Int dilation;
  Int padding;
};

ArgumentFor<std::vector<Slide>> slides_of(std::span<const WindowAxis> window) {
  ArgumentFor<std::vector<Slide>> slides;
  for (const WindowAxis& along : window) {
    slides.emplace_back(as_index(along.stride), as_index(along.dilation),
                        as_index(along.padding_before));
  }
  return slides;
}

/// The elements of `x` before what a tap sees for a pixel, along the axes that have slides. The
/// pixel's first coordinate is its image.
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

/// The extents from an axis to before another, or else the spatial ones. A Divisor is never 0.
std::vector<Divisor::Argument> divisors(const Dims& shape, int first = 1, int stop = -1) {
  std::vector<Divisor::Argument> all;
  for (int axis = first; axis < (stop < 0 ? shape.size() + stop : stop); ++axis) {
    all.emplace_back(std::max<std::int64_t>(shape[axis], 1));
  }
  return all;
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

/// What one step of `im2col` along k takes.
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

/// How a row and a k lead to an element, for `gather` and `fma`. The compiler works out a row's
/// part once for each tile, and a k's once for each step.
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
  const Int start = matmul::offset_of(weights, std::span(tap).first(gathering.slides.size()), 1);
  const Int output = (group * gathering.group_outputs) + min(row, gathering.group_outputs - 1);
  return {matmul::subscript_in(weights, (output * weights.stride(0)) + start, tap.back()),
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

/// For `panels`: the pixels, along the result's last spatial axis, whose windows reach no padding
/// there.
struct ClearPixels {
  Int begin;
  Int end;
  /// The input's elements from one's window to the next one's.
  Int step;
};

/// How a row and a k lead to a run: elements of the input that are next to each other in k, and lie
/// along its last axis. A run is a group's channels of one tap. Or, where the last spatial axis has
/// been merged into the channels, it is those of a whole row of taps.
struct Runs {
  /// The result's spatial extents.
  std::vector<Divisor> outputs;
  /// The filter's extents, but for its first, and the window, along the axes that the input has.
  std::vector<Divisor> inner_taps;
  std::vector<Slide> slides;
  Divisor length;
  /// How far a run moves from one group to the next, or if merged from one pixel to the next, and
  /// how far the first starts before the input.
  Int step;
  Int padding;
  Int pixels;
  ClearPixels clear;
};

/// Calls `visit` with each stretch of `rows` whose runs differ only in their subscripts, and with
/// the first pixel of that stretch.
void for_each_stretch(Scope& s, const Runs& runs, const matmul::Lines& rows, const auto& visit) {
  Var<Int> done = s.constant(0, index_type);
  s.while_([&] { return done.get() < rows.count; },
           [&] {
             const Int first = done.get();
             const std::vector<Int> pixel =
                 unravel(min(rows.first + first, runs.pixels - 1), runs.outputs);
             const Int clear =
                 select(pixel.back() >= runs.clear.begin, runs.clear.end - pixel.back(), 0);
             const Int count = clamp(clear, 1, rows.count - first);
             visit(matmul::Lines{first, count}, pixel);
             done = first + count;
           });
}

/// `weights` is [groups, outputs, k].
void panels_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const Runs& runs, const Tiling& tiling) {
  const Int depth = weights.shape(-1);
  const bool is_merged = runs.slides.size() < runs.outputs.size();
  const auto for_each_run = [&](const matmul::Work& work, const matmul::Lines& rows,
                                const Int& first, const Int& count,
                                const matmul::PanelFactor::Visit& visit) {
    const Int stop = first + count;
    for_each_stretch(s, runs, rows, [&](const matmul::Lines& lines, const std::vector<Int>& pixel) {
      const Int origin = ((is_merged ? pixel.back() : work.batch) * runs.step) - runs.padding;
      for (const Int run : s.range(first / runs.length, ((stop - 1) / runs.length) + 1)) {
        const Int start = run * runs.length.get();
        const Int k = max(start, first);
        const Int length = min(runs.length.get() - (k - start), stop - k);
        const std::vector<Int> tap = unravel(select(k < depth, run, 0), runs.inner_taps);
        const auto [line, is_inside] = locate_tap(x, runs.slides, pixel, tap, k < depth);
        const Int along = origin + (k - start);
        const Int extent = x.shape(-1);
        visit({.lines = lines,
               .offset = k - first,
               .length = length,
               .begin = max(-along, 0),
               .end = select(is_inside, clamp(extent - along, 0, length), 0),
               .subscript = line + (max(min(along, extent - 1), 0) * x.stride(-1)),
               .line_step = runs.clear.step});
      }
    });
  };
  const matmul::StoredFactor filters{weights, MatrixOrder::RowMajor};
  matmul::expand_panels(s, {x, MatrixOrder::RowMajor, for_each_run}, in_runs(filters), depth,
                        epilogue, schedule, tiling);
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

void launch_panels(const ProductLaunch& launch) {
  const auto& [stream, grid, plan, problem, epilogue, schedule] = launch;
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
      {divisors(problem.result.out.shape()), divisors(problem.weights.shape(), 2, axes + 1),
       slides_of(std::span(problem.window).first(axes)),
       std::max<std::int64_t>(last.filter * channels, 1), as_index(last.stride * channels),
       as_index(last.padding_before * channels), as_index(plan.extents.m), clear_pixels(problem)},
      plan.product.tiling);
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
  launch_product(stream, plan.product, plan.extents, problem.dtype(),
                 plan.product.is_general ? problem.in_batches(problem.groups)
                                         : problem.merged(problem.groups),
                 spec, [&](const Grid& grid, const auto& epilogue, const auto& schedule) {
                   launch({stream, grid, plan, packed(stream, plan, fed), epilogue, schedule});
                 });
}

} // namespace kiln::detail::conv
