// But for whole vectors, every view has all the axes that a tensor can. That costs each unit a few
// divisions, once.
#include "kernels/src/rows/general_rows.hpp"

#include "kernels/src/common/cascade.hpp"
#include "kernels/src/common/menu.hpp"

#include <array>

namespace kiln::detail::rows {
namespace {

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
                          std::max(size_of(problem.x.dtype()), size_of(problem.y.dtype)));
}

RowLayout lay_out_whole(RowProblem problem, std::optional<int> lanes) {
  problem.takes_ragged_rows = false;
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
  const bool has_vectors =
      !is_across && layout.shape.size() == 2 && layout.lanes == widest_lanes(problem);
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

GeneralRows in_form(const RowProblem& problem, const Tensor& y, RowForm form) {
  const RowLayout layout = form.view == RowView::Vectors
                               ? lay_out_whole(problem, widest_lanes(problem))
                               : on_every_axis(lay_out_whole(problem, 1), form.view);
  return {.problem = problem,
          .y = y,
          .layout = layout,
          .tiling = {.direction = layout.direction,
                     .units = form.units,
                     .width = form.view == RowView::Across ? across_units : 1,
                     .vectors = batch_of(layout, form),
                     .levels = general_cascade_levels},
          .is_split = form.is_split};
}

} // namespace

void for_general_rows(const Stream& stream, const RowProblem& problem, const Tensor& y, Forms forms,
                      FlatRows flat_rows, llvm::function_ref<void(const GeneralRows&)> launch) {
  if (forms == Forms::Fitting) {
    if (problem.x.size() > 0) {
      launch(in_form(problem, y, fitting_form(problem, stream.device().target())));
    }
    return;
  }
  constexpr std::int64_t length = 64;
  const Tensor out = stream.empty(y.dtype(), {1, length});
  RowProblem specimen{.x = stream.empty(problem.x.dtype(), out.shape()),
                      .y = {out.dtype(), out.strides(), out.address()},
                      .axis = 1,
                      .needs_f64 = problem.needs_f64};
  for (const Tensor& other : problem.beside) {
    specimen.beside.push_back(stream.empty(other.dtype(), {length}));
  }
  for (const RowForm form : row_forms) {
    if (form.view != RowView::Flat || flat_rows == FlatRows::Possible) {
      launch(in_form(specimen, out, form));
    }
  }
}

void for_menu_rows(const Stream& stream, const RowProblem& problem, const Tensor& y,
                   llvm::function_ref<void(const RowProblem&, const Tensor& y)> launch) {
  const bool has_outer_axes = problem.axis.value_or(0) > 0;
  const bool has_inner_axes = problem.axis && *problem.axis < problem.x.rank() - 1;
  for (const Dims& shape : menu_shapes(has_outer_axes, has_inner_axes)) {
    const Tensor x = stream.empty(problem.x.dtype(), shape);
    const bool is_in_place = may_share_elements(problem.x, y);
    const Tensor out = is_in_place ? x : stream.empty(y.dtype(), shape);
    RowProblem example{.x = x,
                       .y = {out.dtype(), out.strides(), out.address()},
                       .axis = has_outer_axes ? 1 : 0,
                       .takes_ragged_rows = problem.takes_ragged_rows,
                       .needs_f64 = problem.needs_f64,
                       .wants_few_kernels = problem.wants_few_kernels};
    for (const Tensor& other : problem.beside) {
      example.beside.push_back(stream.empty(other.dtype(), {shape[-1]}));
    }
    launch(example, out);
  }
}

} // namespace kiln::detail::rows
