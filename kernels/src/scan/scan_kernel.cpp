// A team scans a tile: the lanes, the squad, then the squads. What precedes the tile
// comes from the team's last tile, or from the other cubes through a tree.
//
// Sums of some of the elements may overflow where a running sum does not. So what precedes a tile
// has a shrunk twin, and a tile with huge elements takes a slower way, which scans the twins too.
#include "kernels/src/scan/scan_kernel.hpp"

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/common/statistics.hpp"
#include "kernels/src/rows/row.hpp"
#include "kernels/src/scan/totals_tree.hpp"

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

/// Whether code is unrolled, at a cost in registers.
enum class Speed : std::uint8_t { Quick, Slow };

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
  [[nodiscard]] ScannedSquads scan(const Int& stage, Speed speed = Speed::Quick) const {
    Var before_mine = nothing_;
    Var total = nothing_;
    for (const Int squad :
         s_.range(team_.squads).unroll(speed == Speed::Quick ? team_.squads : 1)) {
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

/// The sum at its full size, whether or not it has overflowed on its way.
Number value_of(const Fields& sums) {
  return sums.size() == 1 ? Number(sums[0]) : restored(Float(sums[0]), Float(sums[1]));
}

/// The routines and their steps, for one unit. Where they pass on a sum as `Fields`, the second is
/// its shrunk twin, if it has one.
class Scanner {
public:
  Scanner(const Scope& s, const rows::Rows& rows, const Int& group, StorageType accumulator)
      : s_(s), rows_(rows), group_(group), team_(s, rows.tiling), row_(s, rows, team_, group),
        is_along_(rows.tiling.direction == rows::Direction::Along),
        has_twins_(may_overflow(rows.x.dtype(), accumulator)),
        nothing_(s.constant(Scalar(empty_sum).cast(accumulator), accumulator,
                            is_along_ ? 1 : rows.x.vector_size())) {}

  /// The tiles with huge elements have a total of their own, so the others never touch a twin.
  void scan_serially() const {
    Cascade usual(s_, {nothing_.value()}, add_fields, rows_.tiling.levels);
    Cascade huge(s_, with_twin(nothing_), add_fields, rows_.tiling.levels);
    Var of_huge = nothing_;
    for (const Int tile : s_.range(rows_.tiles).unroll(1)) {
      const Int batch = row_.batch_of(tile);
      const ScannedBatch scanned = scan_batch(marked_if_huge(widened(row_.load(batch, empty_sum))));
      const ScannedSquads squads = scan_squads(scanned.total);
      release_squad_sums();
      const Number of_usual(usual.get().front());
      const auto scan_usual = [&] {
        store(batch, scanned, of_huge + of_usual + squads.before_mine);
        usual.add({squads.total.value()});
      };
      unless_huge(squads.total, scan_usual, [&] {
        const auto reload = [&](const Int& k) {
          return row_.load_at(row_.position(batch, k), empty_sum);
        };
        huge.add(scan_huge(batch, reload, add_fields(huge.get(), with_twin(of_usual))));
        of_huge = value_of(huge.get());
      });
    }
  }

  /// The tile waits in shared memory, which holds more than registers would.
  void scan_through_tree(const Int& tile, const Out<Int>& scratch) const {
    const TotalsTree tree(s_, scratch, team_, group_, tile, rows_.tiles, with_twin(nothing_));
    const rows::Stash stash(s_, rows_);
    const SquadSums sums(s_, team_, nothing_, rows_.tiling.stages);
    const auto stages = [&] { return s_.range(rows_.tiling.stages); };

    for (const Int stage : stages().unroll(1)) {
      const std::vector<Number> vectors = row_.load(row_.batch_of(tile, stage), empty_sum);
      stash.keep(stage, vectors);
      sums.post(stage, team_.squad_sum(sum_of(marked_if_huge(widened(vectors)))));
    }
    s_.barrier();
    Var marked = nothing_;
    for (const Int stage : stages()) {
      marked += sums.scan(stage).total;
    }
    Cascade of_tile(s_, with_twin(marked), add_fields, 1);
    unless_huge(marked, [] {}, [&] { of_tile.set(sum_huge(stash)); });

    const Fields of_earlier = parted(scan_squads(joined(tree.exchange(of_tile.get()))).total);
    const auto scan_stages = [&] {
      Var before = value_of(of_earlier);
      for (const Int stage : stages().unroll(1)) {
        const ScannedSquads squads = sums.scan(stage);
        const Number start = before + squads.before_mine;
        const ScannedBatch scanned = scan_batch(widened(stash.fetch(stage)));
        store(row_.batch_of(tile, stage), scanned, start);
        before += squads.total;
      }
    };
    unless_huge(marked, scan_stages, [&] {
      Cascade before(s_, of_earlier, add_fields, 1);
      for (const Int stage : stages().unroll(1)) {
        const auto stashed = [&](const Int& k) { return stash.fetch(stage, k); };
        before.add(scan_huge(row_.batch_of(tile, stage), stashed, before.get()));
      }
    });
    tree.sign_off();
  }

private:
  /// Gives this unit's `k`th vector of a batch. The way of huge elements takes them one at a time,
  /// so that it needs no more registers than the usual way.
  using Fetch = std::function<Number(const Int& k)>;

  [[nodiscard]] Fields with_twin(const Number& sum) const {
    return has_twins_ ? Fields{sum.value(), (sum * shrinkage).value()} : Fields{sum.value()};
  }

  [[nodiscard]] static Number joined(const Fields& sums) {
    return join(std::vector<Number>(sums.begin(), sums.end()));
  }

  [[nodiscard]] Fields parted(const Number& sums) const {
    const int lanes = nothing_.vector_size();
    return has_twins_ ? Fields{lane_slice(sums, 0, lanes).value(),
                               lane_slice(sums, lanes, 2 * lanes).value()}
                      : Fields{sums.value()};
  }

  /// In the accumulator's dtype.
  [[nodiscard]] std::vector<Number> widened(const std::vector<Number>& batch) const {
    std::vector<Number> wide;
    wide.reserve(batch.size());
    for (const Number& vector : batch) {
      wide.push_back(cast(vector, nothing_.dtype()));
    }
    return wide;
  }

  /// With a NaN in it if the elements reach about the root of the greatest number. The tile's total
  /// then tells all its units so. Smaller ones can overflow no sum, however large that is already.
  [[nodiscard]] std::vector<Number> marked_if_huge(const std::vector<Number>& batch) const {
    if (!has_twins_) {
      return batch;
    }
    Var squares = batch.front() * batch.front();
    for (const Number& vector : std::span(batch).subspan(1)) {
      squares += vector * vector;
    }
    std::vector<Number> marked{batch.front() - squares * 0};
    for (const Number& vector : std::span(batch).subspan(1)) {
      marked.push_back(vector);
    }
    return marked;
  }

  /// Every plane of a team takes the same side, so `huge` may hold barriers.
  void unless_huge(const Number& total, const std::function<void()>& usual,
                   const std::function<void()>& huge) const {
    if (!has_twins_) {
      return usual();
    }
    s_.if_(plane_any(is_nan(lane_sum(total))), huge).else_(usual);
  }

  /// The total of a whole tile.
  [[nodiscard]] Fields sum_huge(const rows::Stash& stash) const {
    Var own = joined(with_twin(nothing_));
    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      for (const Int k : s_.range(rows_.tiling.vectors).unroll(1)) {
        const Number vector = cast(stash.fetch(stage, k), nothing_.dtype());
        own += join({sum_of({vector}), sum_of({vector * shrinkage})});
      }
    }
    for (const Int step : doublings()) {
      own += plane_shuffle_xor(own, rows_.tiling.width << step);
    }
    return parted(scan_squads(own, Speed::Slow).total);
  }

  /// Stores the running sums of a batch from each squad, and gives their total. The first lap only
  /// finds each squad's total.
  [[nodiscard]] Fields scan_huge(const Int& batch, const Fetch& fetch, const Fields& before) const {
    Var running = joined(with_twin(nothing_));
    Var total = running.get();
    for (const Int lap : s_.range(2).unroll(1)) {
      for (const Int k : s_.range(rows_.tiling.vectors).unroll(1)) {
        const Number sums = scan_twins(cast(fetch(k), nothing_.dtype()), running);
        s_.if_(lap == 1, [&] { row_.store_at(row_.position(batch, k), sums); });
      }
      s_.if_(lap == 0, [&] {
        const ScannedSquads squads = scan_squads(running, Speed::Slow);
        release_squad_sums();
        running = joined(before) + squads.before_mine;
        total = squads.total;
      });
    }
    return parted(total);
  }

  /// As `scan_vector`, with a sum and its twin side by side in `total`.
  [[nodiscard]] Number scan_twins(const Number& vector, Var<Number>& total) const {
    const Number own = scan_own(vector);
    const Number twins = scan_own(vector * shrinkage);
    const Number nothing = joined(with_twin(nothing_));
    Var running = join({last_of(own), last_of(twins)});
    for (const Int step : doublings()) {
      const Number earlier = plane_shuffle_up(running, rows_.tiling.width << step);
      running += select(team_.seat >> step > 0, earlier, nothing);
    }
    const Fields before = parted(total + team_.from_earlier(running, 1, nothing));
    total += team_.from_seat(running, team_.seats - 1);
    return value_of(add_fields(before, {own.value(), twins.value()}));
  }

  /// The steps of an exchange within a squad, as a loop.
  [[nodiscard]] kiln::Range doublings() const {
    return s_.range(std::countr_zero(static_cast<unsigned>(team_.seats))).unroll(1);
  }

  [[nodiscard]] Number scan_own(const Number& vector) const {
    return is_along_ ? scan_lanes(vector) : vector;
  }

  [[nodiscard]] Number last_of(const Number& own) const {
    return is_along_ ? lane(own, own.vector_size() - 1) : own;
  }

  [[nodiscard]] Number sum_of(const std::vector<Number>& batch) const {
    Var sum = splat(lane(nothing_, 0), rows_.x.vector_size());
    for (const Number& vector : batch) {
      sum += vector;
    }
    return is_along_ ? lane_sum(sum) : sum.get();
  }

  /// The running sums of a vector from each seat, which start from `total` and are added to it.
  [[nodiscard]] Number scan_vector(const Number& vector, Var<Number>& total) const {
    const Number own = scan_own(vector);
    Var running = last_of(own);
    for (int distance = 1; distance < team_.seats; distance *= 2) {
      running += team_.from_earlier(running, distance, nothing_);
    }
    const Number sums = total + team_.from_earlier(running, 1, nothing_) + own;
    total += team_.from_seat(running, team_.seats - 1);
    return sums;
  }

  [[nodiscard]] ScannedBatch scan_batch(const std::vector<Number>& batch) const {
    std::vector<Number> sums;
    sums.reserve(batch.size());
    Var total = nothing_;
    for (const Number& vector : batch) {
      sums.push_back(scan_vector(vector, total));
    }
    return {sums, total};
  }

  /// It holds a barrier, unless the team is one squad.
  [[nodiscard]] ScannedSquads scan_squads(const Number& of_squad,
                                          Speed speed = Speed::Quick) const {
    const Number nothing = splat(lane(nothing_, 0), of_squad.vector_size());
    if (team_.squads == 1) {
      return {nothing, of_squad};
    }
    const SquadSums sums(s_, team_, nothing, 1);
    const Int only = s_.constant(0, index_type);
    sums.post(only, of_squad);
    s_.barrier();
    return sums.scan(only, speed);
  }

  /// In a loop, the next lap's `scan_squads` overwrites the squads' totals.
  void release_squad_sums() const {
    if (team_.squads > 1) {
      s_.barrier();
    }
  }

  void store(const Int& batch, const ScannedBatch& scanned, const Number& before) const {
    const bool is_signed_integer = before.dtype() == u64 && has_sign(rows_.x.dtype());
    for (int k = 0; const Number& sum : scanned.sums) {
      row_.store_at(row_.position(batch, k++),
                    is_signed_integer ? Number(cast(before + sum, i64)) : before + sum);
    }
  }

  const Scope& s_;
  const rows::Rows& rows_;
  Int group_;
  rows::Team team_;
  rows::Row row_;
  bool is_along_;
  bool has_twins_;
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
    tree.launch(stream, plan.grid, rows, stream.scratch(*plan.scratch_words), plan.groups,
                plan.accumulator);
  } else {
    serial.launch(stream, plan.grid, rows, plan.accumulator);
  }
}

} // namespace kiln::detail::scan
