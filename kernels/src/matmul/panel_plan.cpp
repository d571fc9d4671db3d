// Plans the CPU's routine.
#include "kernels/src/matmul/panels.hpp"
#include "kernels/src/matmul/planning.hpp"
#include "kernels/src/matmul/products.hpp"

namespace kiln::detail::matmul {
namespace {

/// A block's sums leave the registers once for each step, and its band must fit L1 with room to
/// spare.
constexpr int panel_step_bytes = 512;
/// The larger the tile, the less each factor is copied. With its panels, this one takes 430 KiB,
/// which most CPUs have in a core's L2.
constexpr int tallest_panel = 192;
constexpr int widest_panel_bytes = 1024;
constexpr int lowest_panel = 48;
constexpr int narrowest_panel = 64;
/// With fewer tiles, the threads that end first would idle for long.
constexpr std::int64_t tiles_per_thread = 4;
/// With fewer in each split, adding the splits up costs more than the threads gain.
constexpr int least_panel_steps = 16;

} // namespace

Plan plan_panels(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  const Knobs& knobs = planning.knobs;
  planning.require(planning.target.is_cpu(), "panels is for the cpu");
  planning.require(!knobs.stages && !knobs.cluster, "panels takes only m, n and splits");
  const auto bytes = static_cast<int>(size_of(sum_dtype(planning.dtype)));
  const std::int64_t threads = planning.target.multiprocessors;
  Tiling tiling{.m = tallest_panel, .n = widest_panel_bytes / bytes, .k = panel_step_bytes / bytes};
  const auto is_spread = [&] {
    return threads == 1 || tile_count(planning.extents, tiling) >= threads * tiles_per_thread;
  };
  while (!is_spread() && tiling.m > lowest_panel) {
    tiling.m /= 2;
    tiling.n /= is_spread() || tiling.n == narrowest_panel ? 1 : 2;
  }
  tiling.m = planning.pick(knobs.m, "m", tiling.m, {lowest_panel, 96, tallest_panel});
  tiling.n = planning.pick(knobs.n, "n", tiling.n, {narrowest_panel, 128, 256});
  planning.require(tiling.n * bytes <= widest_panel_bytes,
                   "the sums of that tile overflow the cache");
  return {.routine = Routine::Panels,
          .tiling = tiling,
          .a = a,
          .b = b,
          .splits = planning.splits_for(tiling, threads, least_panel_steps)};
}

} // namespace kiln::detail::matmul
