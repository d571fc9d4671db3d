// The factor that makes a convolution of the matmul's `panels`: each pixel's window, as runs.
#include "kernels/src/matmul/panels.hpp"

#include "kernels/src/conv/products.hpp"

namespace kiln::detail::conv {
namespace {

/// The pixels, along the result's last spatial axis, whose windows reach no padding there.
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

} // namespace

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

} // namespace kiln::detail::conv
