// But for whole vectors, every general view has all the axes that a tensor can. That costs each
// unit a few divisions, once.
#include "kernels/src/rows/menu.hpp"

#include "kernels/src/common/cascade.hpp"

#include <array>

namespace kiln::detail::rows {
namespace {

/// A longer row has a cube or more to itself, however few rows there are.
constexpr std::int64_t usual_spread = 1024;
constexpr std::int64_t many_rows = 1 << 20;
/// The classes of a small menu's few rows: a small cube, a large one with 1, 2 or 4 vectors in each
/// unit, and a whole cluster. Idle units cost such a launch no time.
constexpr std::array<std::int64_t, 5> positions_of_few_rows{128, 512, 1024, 2048, 16384};
/// What a large cube holds in registers.
constexpr std::int64_t most_held_elements = 16384;
/// Short rows of scalars have a class halfway to each power from this.
constexpr std::int64_t least_halved_class = 16;

/// The least of the powers of two and their three quarters that holds so many.
std::int64_t finer_class(std::int64_t positions) {
  const std::int64_t power = power_above(positions);
  return positions <= power / 4 * 3 ? power / 4 * 3 : power;
}

/// These classes end just under a power of two, at which `units_for` would double the team.
std::int64_t class_of_scalars(std::int64_t positions) {
  const std::int64_t power = std::max<std::int64_t>(power_above(positions + 1), 4);
  return power >= least_halved_class && positions <= power / 4 * 3 ? power / 4 * 3 : power - 1;
}

/// The length is rounded up, and there is one row, or enough to fill any device.
RowLayout size_class(const RowLayout& layout, const Target& target, RowKind kind) {
  if (target.is_cpu()) {
    return layout;
  }
  const std::int64_t power = power_above(layout.positions);
  // Across memory, a scan's tree gives all of a long row's positions to other cubes.
  const std::int64_t spread =
      kind == RowKind::Scan && layout.direction == Direction::Across ? power : usual_spread;
  const bool is_short = !layout.is_ragged && layout.length <= longest_short_row;
  // A small menu has no kernels for few short rows, which are quick under any tiling.
  // Narrow vectors are many to a unit, so they stay spread over units until those fill the device.
  const bool stays_spread = !layout.has_small_menu && layout.direction == Direction::Along &&
                            layout.lanes <= 2 && power <= usual_spread;
  const std::int64_t filling_units = (stays_spread ? 8 : 2) * busy_units;
  const bool is_few =
      !(layout.has_small_menu && is_short) &&
      layout.count * std::min(power, spread) <= filling_units * target.multiprocessors;
  RowLayout rounded = layout;
  rounded.count = is_few ? 1 : many_rows;
  if (is_short && layout.lanes == 1 && layout.direction == Direction::Along) {
    rounded.positions = class_of_scalars(layout.positions);
  } else if (!layout.has_small_menu) {
    rounded.positions = finer_class(layout.positions);
  } else if (is_few) {
    const auto* const found = std::ranges::lower_bound(positions_of_few_rows, power);
    const bool is_held = power <= most_held_elements / layout.lanes;
    rounded.positions = is_held ? std::min(*found, most_held_elements / layout.lanes)
                                : std::max(power, positions_of_few_rows.back());
  } else {
    rounded.positions = power;
  }
  return rounded;
}

enum class RowView : std::uint8_t {
  Vectors, ///< Of 16 bytes, along rows that lie on one axis.
  Along,   ///< Scalars, with neighbouring units in one row.
  Across,  ///< Scalars, with neighbouring units in neighbouring rows.
  Flat,    ///< Scalars of one row that has several axes.
};

struct RowForm {
  RowView view;
  int units;
  bool is_split = false;
};

constexpr int few_units = 4;
constexpr int plane_units = 32;
constexpr int whole_cube_units = 256;
/// A team across memory has as many members as a cube has such teams.
constexpr int across_units = 16;

constexpr std::array row_forms{RowForm{RowView::Vectors, plane_units},
                               RowForm{RowView::Vectors, whole_cube_units},
                               RowForm{RowView::Vectors, whole_cube_units, true},
                               RowForm{RowView::Along, few_units},
                               RowForm{RowView::Along, plane_units},
                               RowForm{RowView::Along, whole_cube_units},
                               RowForm{RowView::Along, whole_cube_units, true},
                               RowForm{RowView::Across, across_units},
                               RowForm{RowView::Flat, whole_cube_units, true}};

/// A team takes a row with up to this many positions for each member, before a larger one does.
constexpr std::int64_t positions_per_member = 16;
/// With this many cubes for each multiprocessor, the rows alone keep memory busy.
constexpr std::int64_t busy_cubes = 2;

int widest_lanes(const RowProblem& problem) {
  return static_cast<int>(widest_access /
                          std::max(size_of(problem.x.dtype()), size_of(problem.y.dtype())));
}

RowLayout lay_out_whole(RowProblem problem, std::optional<int> lanes) {
  problem.kind = RowKind::Norm;
  problem.lanes = lanes;
  return lay_out(problem);
}

RowForm fitting_form(const RowProblem& problem, const Target& target) {
  const RowLayout layout = lay_out_whole(problem, std::nullopt);
  if (layout.row_rank > 1) {
    return row_forms.back();
  }
  if (layout.length <= few_units * positions_per_member / 2) {
    return {RowView::Along, few_units};
  }
  const bool is_across = layout.direction == Direction::Across;
  const bool has_vectors = !is_across && !problem.fused && layout.shape.size() == 2 &&
                           layout.lanes == widest_lanes(problem);
  const std::int64_t rows = problem.x.size() / layout.length;
  const std::int64_t positions = has_vectors ? layout.positions : layout.length;
  const bool is_short = positions <= whole_cube_units * positions_per_member;
  const std::int64_t busy = target.multiprocessors * busy_cubes;
  if (is_across && layout.neighbours * layout.lanes >= across_units / 2 &&
      (is_short || rows >= busy * across_units / 2)) {
    return {RowView::Across, across_units};
  }
  const RowView view = has_vectors ? RowView::Vectors : RowView::Along;
  if (positions <= plane_units * positions_per_member) {
    return {view, plane_units};
  }
  return {view, whole_cube_units, !is_short && rows < busy};
}

/// Appends the axes of `from` in [start, stop), after as many of one element as make up `count`.
void append_axes(RowLayout& layout, const RowLayout& from, int start, int stop, int count) {
  for (int axis = stop - count; axis < stop; ++axis) {
    layout.shape.push_back(axis < start ? 1 : from.shape[axis]);
    layout.x_strides.push_back(axis < start ? 0 : from.x_strides[axis]);
    layout.y_strides.push_back(axis < start ? 0 : from.y_strides[axis]);
  }
}

/// The same scalars on `max_rank` axes, with the row's where the view has them.
RowLayout on_every_axis(const RowLayout& given, RowView view) {
  const int batch_rank = given.shape.size() - given.row_rank;
  const int row_start = given.direction == Direction::Along ? batch_rank : 0;
  const int batch_start = given.direction == Direction::Along ? 0 : given.row_rank;
  RowLayout layout = given;
  layout.is_general = true;
  layout.direction = view == RowView::Across ? Direction::Across : Direction::Along;
  layout.row_rank = view == RowView::Flat ? max_rank : 1;
  layout.shape = layout.x_strides = layout.y_strides = {};
  for (const bool is_row : {view == RowView::Across, view != RowView::Across}) {
    if (is_row) {
      append_axes(layout, given, row_start, row_start + given.row_rank, layout.row_rank);
    } else {
      append_axes(layout, given, batch_start, batch_start + batch_rank, max_rank - layout.row_rank);
    }
  }
  return layout;
}

/// Sixteen elements or more in a unit's registers, or half that if each needs its own address.
int batch_of(const RowLayout& layout, RowForm form) {
  if (layout.lanes > 1) {
    return layout.lanes > 4 ? 2 : 4;
  }
  return form.units > few_units ? 8 : 4;
}

MenuRow general_row(const RowProblem& problem, const Target& target) {
  constexpr int lean_units = 1536;
  const RowForm form =
      problem.general_row ? row_forms.at(*problem.general_row) : fitting_form(problem, target);
  const RowLayout layout = form.view == RowView::Vectors
                               ? lay_out_whole(problem, widest_lanes(problem))
                               : on_every_axis(lay_out_whole(problem, 1), form.view);
  const int vectors = batch_of(layout, form);
  RowLayout longest = layout;
  longest.count = 1;
  longest.positions = most_general_terms * form.units * vectors;
  const int lean_residency = std::min(lean_units, target.max_units_per_multiprocessor) /
                             std::max<int>(form.units, least_cube_units);
  return {.actual = layout,
          .sized = longest,
          .forced = {.units = form.units,
                     .width = form.view == RowView::Across ? across_units : 1,
                     .vectors = vectors},
          .is_split = form.is_split,
          .lean_residency = layout.lanes == 4 ? lean_residency : 0};
}

} // namespace

MenuRow menu_row(const RowProblem& problem, const Target& target, std::string_view strategy) {
  if (strategy == ops::general) {
    return general_row(problem, target);
  }
  const RowLayout layout = lay_out(problem);
  return {layout, strategy == heuristic ? size_class(layout, target, problem.kind) : layout};
}

std::vector<RowProblem> with_each_general_row(const RowProblem& problem) {
  std::vector<RowProblem> problems;
  for (std::size_t row = 0; row < row_forms.size(); ++row) {
    const RowView view = row_forms.at(row).view;
    if (problem.fused ? view != RowView::Vectors && view != RowView::Flat
                      : view != RowView::Flat || problem.kind == RowKind::Scan) {
      problems.emplace_back(problem).general_row = row;
    }
  }
  return problems;
}

} // namespace kiln::detail::rows
