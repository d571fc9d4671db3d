// A team scans a tile: within each vector, then each plane, then across the planes. What precedes
// the tile comes from the team's last tile, or from the other cubes through a tree.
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

/// This unit's running sums within a batch, and the plane's total.
struct ScannedBatch {
  std::vector<Number> sums;
  Number total;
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
      : s_(s), rows_(rows), group_(group),
        team_(s, rows.tiling.units, {.pitch = rows.tiling.width}), plane_(team_.in_plane()),
        row_(s, rows, team_, group), is_along_(rows.tiling.direction == rows::Direction::Along),
        has_twins_(may_overflow(rows.dtype, accumulator)),
        nothing_(s.constant(Scalar(empty_sum).cast(accumulator), accumulator,
                            is_along_ ? 1 : rows.lanes)) {}

  /// The tiles with huge elements have a total of their own, so the others never touch a twin.
  void scan_serially(const Range& tiles, const std::optional<Fields>& before = {}) const {
    Cascade usual(s_, sums_like(nothing_), rows_.tiling.levels);
    Cascade<Fields> huge(s_, {with_twin(nothing_), add_fields}, rows_.tiling.levels);
    Var of_huge = nothing_;
    if (before) {
      huge.add(*before);
      of_huge = value_of(*before);
    }
    for (const Int tile : tiles.unroll(1)) {
      const Int batch = row_.batch_of(tile);
      const ScannedBatch scanned = scan_batch(marked_if_huge(widened(row_.load(batch, empty_sum))));
      const Scanned planes = scan_planes(scanned.total);
      const Number of_usual = usual.get();
      const auto scan_usual = [&] {
        store(batch, scanned, of_huge + of_usual + planes.before);
        usual.add(planes.total);
      };
      unless_huge(planes.total, scan_usual, [&] {
        const auto reload = [&](const Int& k) {
          return row_.load_at(row_.position(batch, k), empty_sum);
        };
        huge.add(scan_huge(batch, reload, add_fields(huge.get(), with_twin(of_usual))));
        of_huge = value_of(huge.get());
      });
    }
  }

  /// The first launch of a split scan. `totals` is [splits, teams].
  void post_total(const Range& tiles, const Out<Number>& totals, const Int& split) const {
    Cascade own(s_, sums_like(joined(with_twin(nothing_))), rows_.tiling.levels);
    for (const Int tile : tiles.unroll(1)) {
      const std::vector<Number> batch = widened(row_.load(row_.batch_of(tile), empty_sum));
      std::vector<Number> sums{sum_of(batch)};
      if (has_twins_) {
        std::vector<Number> shrunk;
        shrunk.reserve(batch.size());
        for (const Number& vector : batch) {
          shrunk.push_back(vector * shrinkage);
        }
        sums.push_back(sum_of(shrunk));
      }
      own.add(plane_.sum(join(sums))); // Huge neighbours that cancel then swallow no later tile.
    }
    const Number total = scan_planes(own.get()).total;
    s_.if_(team_.member() == 0, [&] { totals[place_of(totals, split)] = total; });
  }

  /// The total of the earlier splits.
  [[nodiscard]] Fields sum_before(const In<Number>& totals, const Int& split) const {
    Var sum = joined(with_twin(nothing_));
    for (const Int earlier : s_.range(split)) {
      sum += totals[place_of(totals, earlier)];
    }
    return parted(sum);
  }

  /// The tile waits in shared memory, which holds more than registers would.
  void scan_through_tree(const Int& tile, const Out<Int>& scratch) const {
    const TotalsTree tree(s_, scratch, team_, group_, tile, rows_.tiles, with_twin(nothing_));
    const rows::TileCache cache(s_, rows_);
    const PlaneTotals sums(team_, sums_like(nothing_), rows_.tiling.stages);
    const auto stages = [&] { return s_.range(rows_.tiling.stages); };

    for (const Int stage : stages().unroll(1)) {
      const std::vector<Number> vectors = row_.load(row_.batch_of(tile, stage), empty_sum);
      cache.keep(stage, vectors);
      sums.post(stage, plane_.sum(sum_of(marked_if_huge(widened(vectors)))));
    }
    s_.barrier();
    Var marked = nothing_;
    for (const Int stage : stages()) {
      marked += sums.scan(stage).total;
    }
    StructVar of_tile(with_twin(marked));
    unless_huge(marked, [] {}, [&] { of_tile.set(sum_huge(cache)); });

    const Fields of_earlier = parted(scan_planes(joined(tree.exchange(of_tile.get()))).total);
    const auto scan_stages = [&] {
      Var before = value_of(of_earlier);
      for (const Int stage : stages().unroll(1)) {
        const Scanned planes = sums.scan(stage);
        const Number start = before + planes.before;
        const ScannedBatch scanned = scan_batch(widened(cache.fetch(stage)));
        store(row_.batch_of(tile, stage), scanned, start);
        before += planes.total;
      }
    };
    unless_huge(marked, scan_stages, [&] {
      StructVar before(of_earlier);
      for (const Int stage : stages().unroll(1)) {
        const auto cached = [&](const Int& k) { return cache.fetch(stage, k); };
        const Fields of_stage = scan_huge(row_.batch_of(tile, stage), cached, before.get());
        before.set(add_fields(before.get(), of_stage));
      }
    });
    tree.sign_off();
  }

private:
  /// Gives this unit's `k`th vector of a batch. The way of huge elements takes them one at a time,
  /// so that it needs no more registers than the usual way.
  using Fetch = std::function<Number(const Int& k)>;

  [[nodiscard]] Int place_of(const Buffer<Number>& totals, const Int& split) const {
    return (split * (totals.len() / totals.shape(0))) + (group_ * team_.per_cube()) + team_.pos();
  }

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
  [[nodiscard]] Fields sum_huge(const rows::TileCache& cache) const {
    Var own = joined(with_twin(nothing_));
    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      for (const Int k : s_.range(rows_.tiling.vectors).unroll(1)) {
        const Number vector = cast(cache.fetch(stage, k), nothing_.dtype());
        own += join({sum_of({vector}), sum_of({vector * shrinkage})});
      }
    }
    const int steps = std::countr_zero(static_cast<unsigned>(plane_.size()));
    for (const Int step : s_.range(steps).unroll(1)) {
      own += plane_shuffle_xor(own, rows_.tiling.width << step);
    }
    return parted(scan_planes(own, Unrolling::None).total);
  }

  /// Stores the running sums of a batch from each plane, and gives their total. The first lap only
  /// finds each plane's total.
  [[nodiscard]] Fields scan_huge(const Int& batch, const Fetch& fetch, const Fields& before) const {
    Var running = joined(with_twin(nothing_));
    Var total = running.get();
    for (const Int lap : s_.range(2).unroll(1)) {
      for (const Int k : s_.range(rows_.tiling.vectors).unroll(1)) {
        const Number sums = scan_twins(cast(fetch(k), nothing_.dtype()), running);
        s_.if_(lap == 1, [&] { row_.store_at(row_.position(batch, k), sums); });
      }
      s_.if_(lap == 0, [&] {
        const Scanned planes = scan_planes(running, Unrolling::None);
        running = joined(before) + planes.before;
        total = planes.total;
      });
    }
    return parted(total);
  }

  /// As `scan_vector`, with a sum and its twin side by side in `total`.
  [[nodiscard]] Number scan_twins(const Number& vector, Var<Number>& total) const {
    const Number own = scan_own(vector);
    const Number twins = scan_own(vector * shrinkage);
    const Scanned scanned =
        plane_.scan(join({last_of(own), last_of(twins)}),
                    Monoid<Number>{joined(with_twin(nothing_)), std::plus{}}, Unrolling::None);
    const Fields before = parted(total + scanned.before);
    total += scanned.total;
    return value_of(add_fields(before, {own.value(), twins.value()}));
  }

  [[nodiscard]] Number scan_own(const Number& vector) const {
    return is_along_ ? scan_lanes(vector) : vector;
  }

  [[nodiscard]] Number last_of(const Number& own) const {
    return is_along_ ? lane(own, own.vector_size() - 1) : own;
  }

  [[nodiscard]] Number sum_of(const std::vector<Number>& batch) const {
    Var sum = splat(lane(nothing_, 0), rows_.lanes);
    for (const Number& vector : batch) {
      sum += vector;
    }
    return is_along_ ? lane_sum(sum) : sum.get();
  }

  /// The running sums of a vector from each member of a plane, which start from `total` and are
  /// added to it.
  [[nodiscard]] Number scan_vector(const Number& vector, Var<Number>& total) const {
    const Number own = scan_own(vector);
    const Scanned scanned = plane_.scan(last_of(own), sums_like(nothing_));
    const Number sums = total + scanned.before + own;
    total += scanned.total;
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

  /// Addition, for numbers with the lanes of `like`.
  [[nodiscard]] Monoid<Number> sums_like(const Number& like) const {
    const int lanes = like.vector_size();
    return {lanes == nothing_.vector_size() ? nothing_ : splat(lane(nothing_, 0), lanes),
            std::plus{}};
  }

  /// It holds a barrier, unless the team is within one plane.
  [[nodiscard]] Scanned<Number> scan_planes(const Number& of_plane,
                                            Unrolling unrolling = Unrolling::Full) const {
    return PlaneTotals(team_, sums_like(of_plane)).exchange(of_plane, unrolling);
  }

  void store(const Int& batch, const ScannedBatch& scanned, const Number& before) const {
    const bool is_signed_integer = before.dtype() == u64 && has_sign(rows_.dtype);
    row_.store(batch, [&](int k) {
      const Number sum = before + scanned.sums[k];
      return is_signed_integer ? Number(cast(sum, i64)) : sum;
    });
  }

  const Scope& s_;
  const rows::Rows& rows_;
  Int group_;
  Team team_;
  Team plane_;
  rows::Row row_;
  bool is_along_;
  bool has_twins_;
  /// The sum of no elements, with a lane for each of the unit's rows.
  Number nothing_;
};

void serial_kernel(Scope& s, const rows::Rows& rows, StorageType accumulator) {
  Scanner(s, rows, s.cube_pos(Axis::X), accumulator).scan_serially(s.range(rows.tiles));
}

/// A cube's share of a split scan.
struct Split {
  Split(const Scope& s, const rows::Rows& rows, const Buffer<Number>& totals)
      : number(s.cube_pos(Axis::X) % totals.shape(0)),
        each((rows.tiles + totals.shape(0) - 1) / totals.shape(0)),
        scanner(s, rows, s.cube_pos(Axis::X) / totals.shape(0), totals.dtype()),
        tiles(s.range(number * each, min((number + 1) * each, rows.tiles))) {}

  Int number;
  Int each;
  Scanner scanner;
  Range tiles;
};

void totals_kernel(Scope& s, const rows::Rows& rows, Out<Number> totals) {
  const Split split(s, rows, totals);
  split.scanner.post_total(split.tiles, totals, split.number);
}

void split_kernel(Scope& s, const rows::Rows& rows, In<Number> totals) {
  const Split split(s, rows, totals);
  split.scanner.scan_serially(split.tiles, split.scanner.sum_before(totals, split.number));
}

void launch_splits(const Stream& stream, const ScanPlan& plan,
                   const Parameter<rows::Rows>::Argument& rows, StorageType stored) {
  static const auto& first =
      *new Kernel("cumsum_totals", totals_kernel, library_options({"rows", "totals"}));
  static const auto& second =
      *new Kernel("cumsum_split", split_kernel, library_options({"rows", "totals"}));
  const int lanes = (plan.tiling.direction == rows::Direction::Along ? 1 : plan.layout.lanes) *
                    (may_overflow(stored, plan.accumulator) ? 2 : 1);
  const std::int64_t teams = plan.groups * plan.grid.units().count() / plan.tiling.units;
  const Tensor totals =
      stream.empty(plan.accumulator, {plan.splits, teams * lanes}).vectorized(lanes);
  first.launch(stream, plan.grid, rows, totals);
  second.launch(stream, plan.grid, rows, totals);
}

/// All the groups' first tiles start first, so a cube waits only for cubes before it.
void tree_kernel(Scope& s, const rows::Rows& rows, Out<Int> scratch, const Divisor& groups,
                 StorageType accumulator) {
  const Int cube = s.cube_pos(Axis::X);
  Scanner(s, rows, cube % groups, accumulator).scan_through_tree(cube / groups, scratch);
}

} // namespace

void launch_scan(const Stream& stream, const ScanPlan& plan, const rows::RowProblem& problem) {
  static const auto& serial =
      *new Kernel("cumsum_serial", serial_kernel, library_options({"rows"}));
  static const auto& tree =
      *new Kernel("cumsum_tree", tree_kernel, library_options({"rows", "scratch", "groups"}));
  if (problem.x.size() == 0) {
    return;
  }
  const auto rows = rows::rows_argument(problem, plan.layout, plan.tiling);
  if (plan.scratch_words) {
    tree.launch(stream, plan.grid, rows, stream.scratch(*plan.scratch_words), plan.groups,
                plan.accumulator);
  } else if (plan.splits > 1) {
    launch_splits(stream, plan, rows, problem.x.dtype());
  } else {
    serial.launch(stream, plan.grid, rows, plan.accumulator);
  }
}

} // namespace kiln::detail::scan
