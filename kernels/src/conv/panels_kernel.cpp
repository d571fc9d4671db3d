// The factor that makes a convolution of the matmul's `panels`: each pixel's window, as runs.
#include "kernels/src/conv/kernels.hpp"
#include "kernels/src/matmul/panels.hpp"

namespace kiln::detail::conv {
namespace {

/// Where a run's line of the input starts. The subscript means nothing if that line is padding.
GuardedOffset locate_line(const In<Number>& x, const Runs& runs, const std::vector<Int>& pixel,
                          const Int& run, const Bool& is_real) {
  const std::vector<Int> tap = unravel(select(is_real, run, 0), runs.inner_taps);
  std::vector<Bool> inside{is_real};
  std::vector<Int> starts{pixel.front() * x.stride(0)};
  for (int axis = 0; axis < std::ssize(runs.slides); ++axis) {
    const Slide& slide = runs.slides[axis];
    const Int at =
        ((pixel[axis + 1] * slide.stride) - slide.padding) + (tap[axis] * slide.dilation);
    inside.push_back(inside.back() & (at >= 0) & (at < x.shape(axis + 1)));
    starts.push_back(starts.back() + (select(inside.back(), at, 0) * x.stride(axis + 1)));
  }
  return {starts.back(), inside.back()};
}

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

} // namespace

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
        const auto [line, is_inside] = locate_line(x, runs, pixel, run, k < depth);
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

} // namespace kiln::detail::conv
