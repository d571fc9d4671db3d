// Plans the CPU's routines. The tile of `panels` is the one that a small model says ends first.
#include "kernels/src/matmul/kernels.hpp"

#include <limits>

namespace kiln::detail::matmul {
namespace {

/// The larger the tile, the less each factor is copied. With its panels, the largest takes about
/// 450 KiB, which most CPUs have in a core's L2. Every block's rows divide each height.
constexpr std::initializer_list<int> panel_heights{24, 48, 96, 192};
constexpr std::initializer_list<int> panel_widths{16, 32, 48, 64, 96, 128, 192, 256};
constexpr int widest_panel_bytes = 1024;
/// More rows would only need more loads.
constexpr int most_block_rows = 12;
/// A block's sums leave the registers once for each step. A step is twice this where there is room.
constexpr int panel_step_bytes = 512;
/// With fewer in each split, adding the splits up costs more than the threads gain.
constexpr int least_cpu_steps = 16;

/// In the time of one vector's multiplication: a load beside it, copying a vector, transposing one,
/// and starting a tile.
constexpr double load_cost = 0.3;
constexpr double copy_cost = 6;
constexpr double transposing_cost = 10;
constexpr double tile_cost = 500;

/// The rows of `dots`' tile, which each block's divide, and its columns.
constexpr int dots_height = 48;
constexpr int dots_width = 64;

class PanelPlanner {
public:
  PanelPlanner(const Planning& planning, MatrixOrder b_order)
      : planning_(planning), extents_(planning.extents),
        arithmetic_(planning.target, planning.dtype),
        transposes_b_(b_order == MatrixOrder::RowMajor),
        word_bytes_(static_cast<int>(size_of(arithmetic_.sums))) {}

  [[nodiscard]] Tiling best_tiling() const {
    const Knobs& knobs = planning_.knobs;
    const int m = planning_.pick(knobs.m, "m", 0, panel_heights);
    const int n = planning_.pick(knobs.n, "n", 0, panel_widths);
    planning_.require(n * word_bytes_ <= widest_panel_bytes,
                      "the sums of that tile overflow the cache");
    Tiling best;
    double least = std::numeric_limits<double>::infinity();
    for (const int height : panel_heights) {
      for (const int width : panel_widths) {
        const Tiling tiling = tiling_of(height, width);
        const bool is_allowed = (m == 0 || m == height) && (n == 0 || n == width) &&
                                width * word_bytes_ <= widest_panel_bytes;
        if (const double time = time_of(tiling); is_allowed && time < least) {
          best = tiling;
          least = time;
        }
      }
    }
    return best;
  }

private:
  [[nodiscard]] Tiling tiling_of(int m, int n) const {
    const int most =
        std::min(arithmetic_.accumulators / block_vectors(arithmetic_, n), most_block_rows);
    int rows = extents_.m <= std::min(panel_heights) ? static_cast<int>(even_part(extents_.m, most))
                                                     : most;
    while (m % rows != 0) {
      ++rows;
    }
    const int step = panel_step_bytes / word_bytes_ * arithmetic_.word_lanes;
    const std::int64_t deep_bytes =
        panel_bytes(arithmetic_, m, 2 * step) + panel_bytes(arithmetic_, n, 2 * step) +
        (std::int64_t{m} * n * word_bytes_) + planning_.destination.staged_bytes(n);
    const bool is_deep = deep_bytes <= planning_.target.max_shared_bytes;
    return {.m = m, .n = n, .k = is_deep ? 2 * step : step, .block_rows = rows};
  }

  /// A tile with so many rows and columns inside the result.
  [[nodiscard]] double tile_time(const Tiling& tiling, std::int64_t rows,
                                 std::int64_t columns) const {
    if (rows == 0 || columns == 0) {
      return 0;
    }
    const int vectors = block_vectors(arithmetic_, tiling.n);
    const auto bands = static_cast<double>(ceil_div(rows, tiling.block_rows));
    const auto strips =
        static_cast<double>(ceil_div(columns, std::int64_t{vectors} * arithmetic_.units));
    const double block =
        (tiling.block_rows * vectors) + (load_cost * (tiling.block_rows + vectors));
    const double copies = (bands * tiling.block_rows * copy_cost / arithmetic_.units) +
                          (strips * vectors * (copy_cost + (transposes_b_ ? transposing_cost : 0)));
    const auto words = static_cast<double>(ceil_div(extents_.k, arithmetic_.word_lanes));
    const auto steps = static_cast<double>(ceil_div(extents_.k, tiling.k));
    return (bands * strips * block * (words + (steps * copy_cost))) + (words * copies) + tile_cost;
  }

  /// Threads take tiles as they come free, so the last one ends about half a tile after the others.
  [[nodiscard]] double time_of(const Tiling& tiling) const {
    const std::int64_t across = extents_.n / tiling.n;
    double total = 0;
    for (const auto& [down, rows] : {std::pair{extents_.m / tiling.m, std::int64_t{tiling.m}},
                                     std::pair{std::int64_t{1}, extents_.m % tiling.m}}) {
      total += static_cast<double>(down) *
               ((static_cast<double>(across) * tile_time(tiling, rows, tiling.n)) +
                tile_time(tiling, rows, extents_.n % tiling.n));
    }
    const double longest = tile_time(tiling, std::min<std::int64_t>(extents_.m, tiling.m),
                                     std::min<std::int64_t>(extents_.n, tiling.n));
    const double threads = planning_.target.multiprocessors;
    const double shared = total * static_cast<double>(extents_.batches) / threads;
    return std::max(shared + (longest * (1 - (1 / threads)) / 2), longest);
  }

  const Planning& planning_;
  const Extents& extents_;
  CpuArithmetic arithmetic_;
  bool transposes_b_;
  int word_bytes_;
};

} // namespace

Plan plan_panels(const Planning& planning, MatrixOrder a, MatrixOrder b) {
  planning.require(planning.target.is_cpu(), "panels is for the cpu");
  planning.require(!planning.knobs.stages && !planning.knobs.cluster,
                   "panels takes only m, n and splits");
  const Tiling tiling = PanelPlanner(planning, b).best_tiling();
  return {.routine = Routine::Panels,
          .tiling = tiling,
          .a = {.order = a},
          .b = {.order = b},
          .splits = planning.splits_for(tiling, planning.target.multiprocessors, least_cpu_steps)};
}

Plan plan_dots(const Planning& planning, const LoadMode& a, const LoadMode& b) {
  planning.require(planning.target.is_cpu(), "dots is for the cpu");
  const Knobs& knobs = planning.knobs;
  planning.require(!knobs.m && !knobs.n && !knobs.stages && !knobs.cluster,
                   "dots takes only splits");
  const CpuArithmetic arithmetic(planning.target, planning.dtype);
  // The block's words of the first factor take registers too.
  const int most_rows = std::clamp(arithmetic.accumulators / (dot_lines + 1), 1, dot_lines);
  const std::int64_t rows = std::min<std::int64_t>(planning.extents.m, dots_height);
  const Tiling tiling{.m = dots_height,
                      .n = dots_width,
                      .k = panel_step_bytes / static_cast<int>(size_of(planning.dtype)),
                      .block_rows = static_cast<int>(even_part(rows, most_rows))};
  return {.routine = Routine::Dots,
          .tiling = tiling,
          .a = a,
          .b = b,
          .splits = planning.splits_for(tiling, planning.target.multiprocessors, least_cpu_steps)};
}

} // namespace kiln::detail::matmul
