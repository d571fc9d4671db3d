// A team scans a tile: the lanes, the squad, then the squads. What precedes the tile
// comes from the team's last tile, or from the other cubes through a tree.
#include "kernels/src/scan/scan_kernel.hpp"

#include "kernels/src/library_kernel.hpp"
#include "kernels/src/rows/row.hpp"
#include "kernels/src/scan/totals_tree.hpp"
#include "runtime/src/access.hpp"
#include "runtime/src/state.hpp"

#include <kiln/frontend/kernel.hpp>

namespace kiln::detail::scan {
namespace {

/// Adding it changes nothing, not even the sign of a zero.
constexpr double empty_sum = -0.0;

/// This unit's running sums within a batch, and the squad's total.
struct ScannedBatch {
  std::vector<Number> sums;
  Number total;
};

/// Of one number from each squad.
struct ScannedSquads {
  Number before_mine;
  Number total;
};

/// Shared memory for a sum from each squad, in each of some stages.
class SquadSums {
public:
  SquadSums(const Scope& s, const rows::Team& team, const Number& nothing, int stages)
      : s_(s), team_(team), nothing_(nothing),
        sums_(s.shared(nothing.dtype(), {stages, team.squads, team.per_cube},
                       {.vector_size = nothing.vector_size(), .name = "by_squad"})) {}

  void post(const Int& stage, const Number& sum) const {
    s_.if_(team_.seat == 0, [&] { sums_[{stage, team_.squad, team_.pos}] = sum; });
  }

  /// A barrier must have followed the posts.
  [[nodiscard]] ScannedSquads scan(const Int& stage) const {
    Var before_mine = nothing_;
    Var total = nothing_;
    for (int squad = 0; squad < team_.squads; ++squad) {
      before_mine = select(team_.squad == squad, total, before_mine);
      total += sums_[{stage, squad, team_.pos}];
    }
    return {before_mine, total};
  }

private:
  const Scope& s_;
  const rows::Team& team_;
  Number nothing_;
  View<Number> sums_;
};

Number scan_lanes(const Number& vector) {
  std::vector<Number> sums{lane(vector, 0)};
  for (int k = 1; k < vector.vector_size(); ++k) {
    sums.push_back(sums.back() + lane(vector, k));
  }
  return join(sums);
}

/// The routines and their steps, for one unit.
class Scanner {
public:
  Scanner(const Scope& s, const rows::Rows& rows, const Int& group, StorageType accumulator)
      : s_(s), rows_(rows), group_(group), team_(s, rows.tiling), row_(s, rows, team_, group),
        is_along_(rows.tiling.direction == rows::Direction::Along),
        nothing_(s.constant(Scalar(empty_sum).cast(accumulator), accumulator,
                            is_along_ ? 1 : rows.x.vector_size())) {}

  void scan_serially() const {
    Var before = nothing_;
    for (const Int tile : s_.range(rows_.tiles).unroll(1)) {
      const Int batch = row_.batch_of(tile);
      const ScannedBatch scanned = scan_batch(row_.load(batch, empty_sum));
      const ScannedSquads squads = scan_squads(scanned.total);
      if (team_.squads > 1) {
        s_.barrier(); // The next tile overwrites the squads' totals.
      }
      store(batch, scanned, before + squads.before_mine);
      before += squads.total;
    }
  }

  /// The tile waits in shared memory, which holds more than registers would.
  void scan_through_tree(const Int& tile, const Out<Int>& scratch) const {
    const TotalsTree tree(s_, scratch, team_, group_, tile, rows_.tiles, nothing_);
    const rows::Stash stash(s_, rows_);
    const SquadSums sums(s_, team_, nothing_, rows_.tiling.stages);

    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      const std::vector<Number> vectors = row_.load(row_.batch_of(tile, stage), empty_sum);
      stash.keep(stage, vectors);
      sums.post(stage, team_.squad_sum(sum_of(vectors)));
    }
    s_.barrier();
    Var of_tile = nothing_;
    for (const Int stage : s_.range(rows_.tiling.stages)) {
      of_tile += sums.scan(stage).total;
    }

    Var before = scan_squads(tree.exchange(of_tile)).total;
    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      const ScannedSquads squads = sums.scan(stage);
      store(row_.batch_of(tile, stage), scan_batch(stash.fetch(stage)),
            before + squads.before_mine);
      before += squads.total;
    }
    tree.sign_off();
  }

private:
  [[nodiscard]] Number sum_of(const std::vector<Number>& batch) const {
    Var sum = splat(lane(nothing_, 0), rows_.x.vector_size());
    for (const Number& vector : batch) {
      sum += cast(vector, nothing_.dtype());
    }
    return is_along_ ? lane_sum(sum) : sum.get();
  }

  [[nodiscard]] ScannedBatch scan_batch(const std::vector<Number>& batch) const {
    std::vector<Number> sums;
    Var total = nothing_;
    for (const Number& vector : batch) {
      const Number wide = cast(vector, nothing_.dtype());
      const Number own = is_along_ ? scan_lanes(wide) : wide;
      Var running = is_along_ ? lane(own, own.vector_size() - 1) : own;
      for (int distance = 1; distance < team_.seats; distance *= 2) {
        running += team_.from_earlier(running, distance, nothing_);
      }
      sums.push_back(total + team_.from_earlier(running, 1, nothing_) + own);
      total += team_.from_seat(running, team_.seats - 1);
    }
    return {sums, total};
  }

  /// It holds a barrier, unless the team is one squad.
  [[nodiscard]] ScannedSquads scan_squads(const Number& of_squad) const {
    if (team_.squads == 1) {
      return {nothing_, of_squad};
    }
    const SquadSums sums(s_, team_, nothing_, 1);
    const Int only = s_.constant(0, index_type);
    sums.post(only, of_squad);
    s_.barrier();
    return sums.scan(only);
  }

  void store(const Int& batch, const ScannedBatch& scanned, const Number& before) const {
    const StorageType input = rows_.x.dtype();
    const bool is_signed_integer = kind_of(input) == Kind::Int && has_sign(input);
    for (int k = 0; const Number& sum : scanned.sums) {
      row_.store(batch, k++, is_signed_integer ? Number(cast(before + sum, i64)) : before + sum);
    }
  }

  const Scope& s_;
  const rows::Rows& rows_;
  Int group_;
  rows::Team team_;
  rows::Row row_;
  bool is_along_;
  /// The sum of no elements, with a lane for each of the unit's rows.
  Number nothing_;
};

void serial_kernel(Scope& s, const rows::Rows& rows, StorageType accumulator) {
  Scanner(s, rows, s.cube_pos(Axis::X), accumulator).scan_serially();
}

/// All the groups' first tiles start first, so a cube waits only for cubes before it.
void tree_kernel(Scope& s, const rows::Rows& rows, Out<Int> scratch, const Divisor& groups,
                 StorageType accumulator) {
  const Int cube = s.cube_pos(Axis::X);
  Scanner(s, rows, cube % groups, accumulator).scan_through_tree(cube / groups, scratch);
}

} // namespace

void launch_scan(const Stream& stream, const ScanPlan& plan, const Tensor& x, const Tensor& y) {
  static const auto& serial =
      *new Kernel("cumsum_serial", serial_kernel, library_options({"rows"}));
  static const auto& tree =
      *new Kernel("cumsum_tree", tree_kernel, library_options({"rows", "scratch", "groups"}));
  if (x.size() == 0) {
    return;
  }
  const auto rows = rows::rows_argument(plan.layout, plan.tiling, x, y);
  if (plan.scratch_words) {
    tree.launch(stream, plan.grid, rows, Access::state(stream).scratch(*plan.scratch_words),
                plan.groups, plan.accumulator);
  } else {
    serial.launch(stream, plan.grid, rows, plan.accumulator);
  }
}

} // namespace kiln::detail::scan
