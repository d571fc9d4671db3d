// A multiprocessor's work, L2 and memory each bound the time. The constants are fitted to timings
// of many tiles, on problems of the benchmark's generator.
#include "kernels/src/matmul/planning.hpp"

#include <cmath>
#include <numeric>

namespace kiln::detail::matmul {
namespace {

// In cycles. A line is up to 128 bytes of a box.
constexpr double launch = 2700;
constexpr double cluster_start = 1700;
constexpr double first_step_line = 2.5;
/// For a multiprocessor:
constexpr double step_loads = 118;
constexpr double loaded_line = 0.8;
constexpr double im2col_line = 2.6;
/// A step of a convolution with less than a line of channels takes this long, however few its rows.
constexpr double short_im2col_step = 325;
/// The sums that `wgmma` adds a line to in a cycle, and the columns that each costs beyond its own.
constexpr double wgmma_rate = 29.8;
constexpr double wgmma_edge = 14;
/// Each `wgmma` of a warpgroup waits for the one before, however narrow it is.
constexpr double wgmma_line = 77;
/// The tensor cores are held back by power, so idle multiprocessors speed up the others. A step's
/// time goes with this power of the share that is busy.
constexpr double busy_power = 0.1;
/// Cubes that share their loads wait for each other.
constexpr double multicast_step = 1.07;
constexpr double tile_end = 620;
constexpr double stored_byte = 0.041;
/// Transposed sums take twice as long to store.
constexpr double swapped_stores = 2.2;
/// Nothing hides the stores of the last tile. For each of its sums:
constexpr double last_store = 0.07;
/// For the whole GPU. Zeros from outside a tensor cost several times what data does.
constexpr double l2_line = 0.0126;
constexpr double l2_zero_line = 0.097;
/// A box across k whose rows are shorter than a line takes more requests than it has lines.
constexpr double l2_further_request = 0.009;
/// When all cubes load one box of b, and k ends inside it, they take turns. A multicast does not.
constexpr double contended_box = 5.8;
constexpr double contended_line = 0.1;
constexpr double memory_byte = 1.0 / 1780;
/// Cubes that share a box do not all find it in L2. This grows with the logarithm of their number.
constexpr double missed_share = 0.037;
constexpr double second_kernel = 3560;
constexpr double partial_sum = 0.0042;

/// Things that overlap take longer together than the longest does, if they are close.
double overlapped(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    sum += time * time * time * time;
  }
  return std::sqrt(std::sqrt(sum));
}

/// The products of one step. The reads of the factors weigh less on a larger tile.
double product_cycles(const Tiling& tiling, double lines_deep, double busy) {
  const double area = tiling.m * tiling.n;
  const double sums = area / tiling.units;
  const double plain = area * tiling.k * (tiling.cubes > 1 ? 1.15 : 1); // Each cube has a loader.
  switch (tiling.instruction) {
  case DotInstruction::Wgmma: {
    const double shared = tiling.cluster > 1 ? multicast_step : 1;
    const int rows = tiling.is_swapped() ? tiling.n : tiling.m;
    const int bands = 2 * rows / tiling.units;
    return lines_deep * overlapped({shared * std::pow(busy, busy_power) *
                                        (area + (wgmma_edge * rows)) / wgmma_rate,
                                    wgmma_line * bands});
  }
  case DotInstruction::Mma: return plain / 132 * (1 + (3 / sums));
  default: return plain / 116 * (1 + (16 / sums));
  }
}

} // namespace

double modelled_cycles(const Planning& planning, const BoxFeeds& feeds, const Extents& extents,
                       const Tiling& tiling, std::int64_t splits) {
  const auto real = [](auto number) { return static_cast<double>(number); };
  const int line = line_elements(planning.dtype);
  const double lines_deep = real(tiling.k) / line;
  const std::int64_t steps = ceil_div(extents.k, tiling.k);
  const std::int64_t down = ceil_div(extents.m, tiling.m);
  const std::int64_t across = ceil_div(extents.n, tiling.n);
  const auto lines_of_step = [&](const LoadMode& mode, int rows, std::int64_t extent) {
    return mode.order == MatrixOrder::RowMajor
               ? real(std::min<std::int64_t>(rows, extent)) * std::max(lines_deep, 1.0)
               : real(tiling.k * rows / std::gcd(rows, line));
  };
  const double a_lines = lines_of_step(feeds.a, tiling.m, feeds.depth ? tiling.m : extents.m);
  const double b_lines = lines_of_step(feeds.b, tiling.n, extents.n);
  const std::int64_t work = tile_count(extents, tiling) * tiling.cluster * splits;
  // A cube that is meant to share its multiprocessor cannot keep one busy.
  const double waves =
      std::max(real(ceil_div(work, planning.target.multiprocessors)), tiling.cubes > 1 ? 1.4 : 1);
  const double busy = real(work) / waves / planning.target.multiprocessors;
  const double step =
      overlapped({product_cycles(tiling, lines_deep, busy), lines_deep < 1 ? short_im2col_step : 0,
                  step_loads + (a_lines * (feeds.depth ? im2col_line : loaded_line)) +
                      (b_lines * loaded_line)});

  const StorageType stored =
      splits > 1 ? sum_dtype(planning.dtype) : planning.destination.out.dtype();
  // A tile that is no whole number of lines is stored in narrower boxes, and so in more.
  const double boxes =
      std::sqrt(real(line_elements(stored)) / std::gcd(tiling.n, line_elements(stored)));
  const double stores = stored_byte * tiling.m * tiling.n *
                        std::max(2.0, real(size_of(stored)) * 0.5) * boxes *
                        (tiling.is_swapped() ? swapped_stores : 1);
  const double in_multiprocessor =
      waves * ((real(ceil_div(steps, splits)) * step) + tile_end + stores);

  const double data_rows = (real(extents.m) / real(down)) + (real(extents.n) / real(across));
  const auto boxed_rows = [&](const LoadMode& mode, int rows, std::int64_t extent,
                              std::int64_t tiles) {
    return mode.order == MatrixOrder::RowMajor ? real(extent) / real(tiles) : rows;
  };
  const double data = data_rows * real(extents.k) / line;
  const double boxed = (boxed_rows(feeds.a, tiling.m, extents.m, down) +
                        boxed_rows(feeds.b, tiling.n, extents.n, across)) *
                       real(steps) * lines_deep;
  const auto further_requests = [&](const LoadMode& mode, int rows) {
    return mode.order == MatrixOrder::RowMajor ? 0 : rows * ((line / std::gcd(rows, line)) - 1);
  };
  const double further =
      (further_requests(feeds.a, tiling.m) + further_requests(feeds.b, tiling.n)) * real(steps) *
      lines_deep;
  const double in_l2 =
      real(extents.batches) * real(down) * real(across) *
      ((data * l2_line) + ((boxed - data) * l2_zero_line) + (further * l2_further_request));

  const double results = real(extents.batches) * real(extents.m) * real(extents.n);
  const double factors = real(extents.batches) * real(extents.k) *
                         ((real(extents.m) / feeds.overlap) + real(extents.n));
  const double sharers = std::max(std::min(real(down) / tiling.cluster, real(across)), 1.0);
  const double in_memory = memory_byte * (1 + (missed_share * std::log(sharers))) *
                           ((factors * real(size_of(planning.dtype))) +
                            (results * real(size_of(planning.destination.out.dtype())) *
                             (tiling.n > line_elements(stored) / 2 ? std::sqrt(boxes) : 1)));

  const bool is_contended = tiling.instruction == DotInstruction::Wgmma && tiling.cluster == 1 &&
                            !feeds.depth && feeds.b.order == MatrixOrder::RowMajor &&
                            extents.k % tiling.k != 0;
  const double contention = real(work) / real(steps * splits) *
                            std::min(real(down) / planning.target.multiprocessors, 1.0) *
                            (contended_box + (contended_line * real(extents.n) / real(across)));

  return launch + (is_contended ? contention : 0) +
         (last_store * results * real(splits) / real(work)) +
         (tiling.cluster > 1 ? cluster_start : 0) + (first_step_line * (a_lines + b_lines)) +
         overlapped({in_multiprocessor, in_l2, in_memory}) +
         (splits > 1 ? second_kernel + (partial_sum * real(splits) * results) : 0);
}

} // namespace kiln::detail::matmul
