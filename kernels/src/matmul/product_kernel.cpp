// The tile library chooses the roles, the barriers and the fragments, as it does for the tutorial.

#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::detail::matmul {
namespace {

/// Turns a row and a k into a line of the stored factor and a position along it.
template <class T> std::pair<T, T> in_order(MatrixOrder order, const T& row, const T& k) {
  return order == MatrixOrder::RowMajor ? std::pair{row, k} : std::pair{k, row};
}

Feed feed_of(const StoredFactor& stored, Side side, const Tiling& tiling) {
  const auto [lines, length] =
      in_order(stored.order, side == Side::Left ? tiling.m : tiling.n, tiling.k);
  return {stored.tensor,
          {lines, length},
          {.is_shared_in_cluster = side == Side::Right,
           .skips_outer_rows = stored.order == MatrixOrder::RowMajor,
           .hint = side == Side::Right && tiling.keeps_b ? CacheHint::Keep : CacheHint::Default}};
}

std::pair<Int, Int> start_of_box(MatrixOrder order, Side side, const Work& work, const Int& k) {
  return in_order(order, side == Side::Left ? work.top : work.left, k);
}

SharedTile along_k(const SharedTile& box, const Factor& factor) {
  return factor.order == MatrixOrder::RowMajor ? box : box.transposed();
}

/// Whether a residual can wait in registers beside the sums, so that the products hide its loads.
bool reads_ahead(const Tiling& tiling, StorageType factors, const TileEpilogue& finisher) {
  // Of the 232 registers that a unit has, or the 160 with three warpgroups.
  const int room = tiling.units > 2 * warpgroup_size ? 112 : 192;
  const int pairs = tiling.m * tiling.n / tiling.units / 2;
  const int in_sums = is_fp8(factors) ? 4 : 2;
  return tiling.instruction == DotInstruction::Wgmma &&
         pairs * (in_sums + finisher.pair_registers()) * tiling.cubes <= room;
}

} // namespace

void multiply_tiles(Scope& s, const Factor& a, const Factor& b, const Epilogue& epilogue,
                    const Schedule& schedule, const Tiling& tiling) {
  const StorageType factors = a.feed.dtype();
  const Pipeline pipeline(s, {.stages = tiling.stages}, a.feed, b.feed);
  if (!tiling.has_tma || tiling.units == warpgroup_size) {
    s.set_residency(tiling.cubes);
  }
  if (tiling.cubes > 1) { // With fewer, an early start would crowd some multiprocessors.
    await_previous_launch(s);
    allow_next_launch(s);
  }
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    Accumulator sum(s, sum_dtype(factors),
                    tiling.is_swapped() ? TileShape{tiling.n, tiling.m}
                                        : TileShape{tiling.m, tiling.n},
                    {.tf32 = true, .fastest = tiling.instruction});
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const std::vector<Tile> residuals =
        reads_ahead(tiling, factors, finisher) ? finisher.read_tiles(sum) : std::vector<Tile>{};
    pipeline.for_each(
        s.range(work.steps),
        [&](const Int& step) {
          const Int k = work.first_k + (step * tiling.k);
          return Corners{a.corner(work, k), b.corner(work, k)};
        },
        [&](const SharedTile& left, const SharedTile& right) {
          tiling.is_swapped() ? sum.add_dot(along_k(right, b), along_k(left, a))
                              : sum.add_dot(along_k(left, a), along_k(right, b));
        });
    // Adding 0 parts the sums' registers from those of the vectors that are stored. The assembler
    // can then choose their banks to suit the products.
    finisher.write(tiling.instruction == DotInstruction::Fma ? sum + 0 : sum.get(), residuals);
  });
}

Factor gathered_factor(const StoredFactor& stored, Side side, const Tiling& tiling,
                       const std::function<Locator(const Work&)>& locator_for) {
  return {feed_of(stored, side, tiling), stored.order, [=](const Work& work, const Int& k) {
            return Corner::gathered(
                [locate = locator_for(work), start = start_of_box(stored.order, side, work, k)](
                    const Int& line, const Int& along) {
                  return locate(start.first + line, start.second + along);
                });
          }};
}

Factor stored_factor(const StoredFactor& stored, Side side, const Tiling& tiling) {
  if (!tiling.has_tma) {
    // Only what lies beyond k must be zeros. The other edge's sums are never stored, and a test of
    // it would hold a register for each line.
    const UncheckedAxis unchecked =
        stored.order == MatrixOrder::RowMajor ? UncheckedAxis::Rows : UncheckedAxis::Columns;
    return gathered_factor(stored, side, tiling, [=](const Work& work) -> Locator {
      return Matrix(stored.tensor, work.batch, {}, unchecked);
    });
  }
  return {feed_of(stored, side, tiling), stored.order, [=](const Work& work, const Int& k) {
            const auto [line, along] = start_of_box(stored.order, side, work, k);
            std::vector<Int> corner = batch_coordinates(stored.tensor, work.batch);
            corner.push_back(line);
            corner.push_back(along);
            return Corner(Coords(corner));
          }};
}

void tiles_kernel(Scope& s, const StoredFactor& a, const StoredFactor& b, const Epilogue& epilogue,
                  const Schedule& schedule, const Tiling& tiling) {
  multiply_tiles(s, stored_factor(a, Side::Left, tiling), stored_factor(b, Side::Right, tiling),
                 epilogue, schedule, tiling);
}

} // namespace kiln::detail::matmul
