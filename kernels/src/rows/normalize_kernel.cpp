// Each unit sums up its share of a row, the row's team all-reduces those summaries, and each unit
// maps its share. The routines differ in where the share waits meanwhile.
#include "kernels/src/rows/normalize_kernel.hpp"

#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/rows/shares.hpp"

namespace kiln::detail::rows {
namespace {

/// The routines and their steps, for one unit. A group is one row for each team of a cube. `cubes`
/// cubes share a group, and take its tiles in turn; this one is number `cube` of them.
class Normalizer {
public:
  Normalizer(const Scope& s, const Rows& rows, const Arithmetic& arithmetic, const Int& group,
             const Int& cube, const Int& cubes)
      : s_(s), rows_(rows), arithmetic_(arithmetic), formula_(formula_of(arithmetic.normalization)),
        team_(s, rows.tiling.units, {.pitch = rows.tiling.width, .spans_cluster = true}),
        row_(s, rows, team_, group), group_(group), cube_(cube), cubes_(cubes) {}

  void hold() const {
    const Int batch = row_.batch_of(cube_);
    const HeldShare share = load(batch);
    store(batch, share, formula_.all_reduce(team_, formula_.summarize(share)));
  }

  void stage() const {
    const TileCache cache(s_, rows_);
    Cascade<Summary> summary = running_summary();
    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      const Int batch = row_.batch_of(cube_, stage);
      const std::vector<Number> vectors = row_.load(batch, formula_.padding);
      cache.keep(stage, vectors);
      summary.add(formula_.summarize(share_of(batch, vectors)));
    }
    const Summary of_row = formula_.all_reduce(team_, summary.finish());
    for (const Int stage : s_.range(rows_.tiling.stages).unroll(1)) {
      const Int batch = row_.batch_of(cube_, stage);
      store(batch, share_of(batch, cache.fetch(stage)), of_row);
    }
  }

  void reread() const { map_tiles(summarize_tiles()); }

  /// The formula reads the whole row for each of its sums, so no summaries need merging.
  void pass_over() const {
    const WholeRow whole(s_, rows_, row_, arithmetic_.eps);
    const Summary of_row = formula_.summarize(whole);
    whole.for_each([&](const Float& x, const Int& position) {
      const Float y = formula_.apply(x, of_row, whole.count(), arithmetic_.eps);
      row_.store_neighbour(position,
                           weighted(y, [&](const In<Float>& values) { return values[position]; }));
    });
  }

  /// The first kernel of a split.
  void post_summary(const Out<Float>& summaries) const {
    const Summary summary = summarize_tiles();
    s_.if_(team_.member() == 0, [&] {
      for (int field = 0; field < std::ssize(summary); ++field) {
        summaries[slot(cube_) + field] = summary[field];
      }
    });
  }

  /// The second kernel of a split.
  void map_through(const In<Float>& summaries) const {
    const Summary nothing = of_nothing();
    Cascade<Summary> summary = running_summary();
    for (const Int cube : s_.range(team_.member(), cubes_, rows_.tiling.units)) {
      Summary posted;
      for (int field = 0; field < std::ssize(nothing); ++field) {
        posted.push_back(summaries[slot(cube) + field]);
      }
      summary.add(posted);
    }
    map_tiles(formula_.all_reduce(team_, summary.finish()));
  }

private:
  [[nodiscard]] DType<Kind::Float> computed() const { return arithmetic_.eps.dtype(); }

  [[nodiscard]] Int slot(const Int& cube) const {
    return ((group_ * cubes_ + cube) * team_.per_cube() + team_.pos()) * most_summary_fields;
  }

  [[nodiscard]] Summary of_nothing() const {
    const int rows = rows_.tiling.direction == Direction::Along ? 1 : rows_.lanes;
    return formula_.of_nothing(s_.constant(0, computed(), rows));
  }

  [[nodiscard]] Cascade<Summary> running_summary() const {
    return {s_, {of_nothing(), std::bind_front(&Formula::combine, &formula_)}, rows_.tiling.levels};
  }

  [[nodiscard]] HeldShare share_of(const Int& batch, const std::vector<Number>& vectors) const {
    std::vector<Float> widened;
    std::vector<Bool> is_inside;
    for (int k = 0; const Number& vector : vectors) {
      widened.push_back(cast(vector, computed()));
      is_inside.push_back(row_.contains(row_.position(batch, k++)));
    }
    return {rows_.tiling.direction, std::move(widened), std::move(is_inside), arithmetic_.eps};
  }

  [[nodiscard]] HeldShare load(const Int& batch) const {
    return share_of(batch, row_.load(batch, formula_.padding));
  }

  [[nodiscard]] Summary summarize_tiles() const {
    Cascade<Summary> summary = running_summary();
    for (const Int tile : s_.range(cube_, rows_.tiles, cubes_).unroll(1)) {
      summary.add(formula_.summarize(load(row_.batch_of(tile))));
    }
    return formula_.all_reduce(team_, summary.finish());
  }

  /// Last to first, since the tiles that were read last may still be in a cache. A CPU gains more
  /// by fetching ahead.
  void map_tiles(const Summary& of_row) const {
    const Int count = (rows_.tiles - cube_ + cubes_ - 1) / cubes_;
    for (const Int round :
         (s_.target().is_cpu() ? s_.range(count) : s_.range(count - 1, -1, -1)).unroll(1)) {
      const Int batch = row_.batch_of(cube_ + round * cubes_);
      store(batch, load(batch), of_row);
    }
  }

  /// A weight or a bias. Past the row's end, the last one stands in.
  static Float read_beside(const In<Float>& values, const Int& position) {
    const Int i = min(position, values.len() - 1);
    return values[values.vector_size() > 1 ? i : i * values.stride(0)];
  }

  /// In one step, since the product alone may overflow.
  [[nodiscard]] Float weighted(const Float& y,
                               llvm::function_ref<Float(const In<Float>&)> read) const {
    const auto& [normalization, weight, bias, eps] = arithmetic_;
    const auto own = [&](const In<Float>& values) { return cast(read(values), computed()); };
    if (weight && bias) {
      return fma(y, own(*weight), own(*bias));
    }
    if (weight) {
      return y * own(*weight);
    }
    return bias ? y + own(*bias) : y;
  }

  void store(const Int& batch, const HeldShare& share, const Summary& of_row) const {
    const Float length = cast(rows_.length, computed());
    std::vector<Float> results; // All of them first, so that no weight is loaded behind a store.
    for (int k = 0; const Float& x : share.vectors()) {
      const Float y = formula_.apply(x, of_row, length, arithmetic_.eps);
      const Int position = row_.position(batch, k++);
      results.push_back(
          weighted(y, [&](const In<Float>& values) { return read_beside(values, position); }));
    }
    row_.store(batch, [&](int k) { return Number(results[k]); });
  }

  const Scope& s_;
  const Rows& rows_;
  const Arithmetic& arithmetic_;
  Formula formula_;
  Team team_;
  Row row_;
  Int group_;
  Int cube_;
  Int cubes_;
};

void normalize_kernel(Scope& s, const Rows& rows, const Arithmetic& arithmetic, Routine routine) {
  const int cubes = static_cast<int>(s.cluster_dim().x);
  const Int cube = s.cube_pos(Axis::X);
  const Normalizer normalizer(s, rows, arithmetic, quotient(cube, cubes), modulo(cube, cubes),
                              s.constant(cubes, index_type));
  switch (routine) {
  case Routine::Held: return normalizer.hold();
  case Routine::Staged: return normalizer.stage();
  case Routine::Passes: return normalizer.pass_over();
  default: return normalizer.reread();
  }
}

/// Neighbouring cubes take neighbouring groups, which across memory share pages.
Normalizer split_normalizer(const Scope& s, const Rows& rows, const Arithmetic& arithmetic,
                            const Divisor& groups) {
  const Int cube = s.cube_pos(Axis::X);
  return {s, rows, arithmetic, cube % groups, cube / groups, s.cube_count(Axis::X) / groups};
}

void summarize_kernel(Scope& s, const Rows& rows, const Arithmetic& arithmetic,
                      const Divisor& groups, Out<Float> summaries) {
  split_normalizer(s, rows, arithmetic, groups).post_summary(summaries);
}

void map_kernel(Scope& s, const Rows& rows, const Arithmetic& arithmetic, const Divisor& groups,
                In<Float> summaries) {
  split_normalizer(s, rows, arithmetic, groups).map_through(summaries);
}

/// Room for a summary from each team.
Tensor empty_summaries(const Stream& stream, const NormalizePlan& plan) {
  const int lanes = plan.layout.direction == Direction::Across ? plan.layout.lanes : 1;
  const std::int64_t teams = plan.grid.cubes().x * (plan.grid.units().x / plan.tiling.units);
  return stream.empty(plan.computed, {teams * most_summary_fields * lanes}).vectorized(lanes);
}

} // namespace

NormalizeKernels::NormalizeKernels(const std::string& name)
    : whole_(name, normalize_kernel, library_options({"rows", "arithmetic"})),
      summarize_(name + "_summarize", summarize_kernel,
                 library_options({"rows", "arithmetic", "groups", "summaries"})),
      map_(name + "_map", map_kernel,
           library_options({"rows", "arithmetic", "groups", "summaries"})) {}

void NormalizeKernels::launch(const Stream& stream, const NormalizePlan& plan, const Recipe& recipe,
                              const RowProblem& problem) const {
  if (problem.x.size() == 0) {
    return;
  }
  const int lanes = plan.layout.direction == Direction::Along ? plan.layout.lanes : 1;
  const auto vectors_of = [&](const std::optional<Tensor>& values) {
    return values ? std::optional(values->vectorized(lanes)) : std::nullopt;
  };
  const auto rows = rows_argument(problem, plan.layout, plan.tiling);
  const Parameter<Arithmetic>::Argument arithmetic{recipe.normalization, vectors_of(recipe.weight),
                                                   vectors_of(recipe.bias),
                                                   Scalar(recipe.eps).cast(plan.computed)};
  if (plan.routine != Routine::Split) {
    return whole_.launch(stream, plan.grid, rows, arithmetic, plan.routine);
  }
  const Tensor summaries = empty_summaries(stream, plan);
  const std::int64_t groups = plan.grid.cubes().x / plan.cubes;
  summarize_.launch(stream, plan.grid, rows, arithmetic, groups, summaries);
  map_.launch(stream, plan.grid, rows, arithmetic, groups, summaries);
}

} // namespace kiln::detail::rows
