// Sorts and merges the axes of an input and its output together, and chooses their vectors.
#include "kernels/src/rows/row_layout.hpp"

#include "kernels/src/common/throw_error.hpp"

#include <kiln/runtime/layout.hpp>

#include <limits>

namespace kiln::detail::rows {
namespace {

/// Across memory, each lane is a row of its own, whose partial results all take registers.
constexpr int most_lanes_across = 4;
constexpr std::size_t word_bytes = 4;
/// A row of up to this many vectors loses more at its two cut ends than it gains between them.
constexpr std::int64_t least_ragged_vectors = 32;

/// Orders axes by how far a step moves in memory. A broadcast one gains nothing from being inside.
std::pair<std::int64_t, std::int64_t> step_of(const SharedAxis& axis) {
  const std::int64_t x_stride = axis.strides[0];
  return {x_stride == 0 ? std::numeric_limits<std::int64_t>::max() : std::abs(x_stride),
          std::abs(axis.strides[1])};
}

/// Everything but the vectors.
RowLayout arrange(const RowProblem& problem) {
  SharedAxes row;
  SharedAxes batch;
  const std::array strides{problem.x.strides(), problem.y.strides()};
  for (int k = 0; const SharedAxis& axis : shared_axes(problem.x.shape(), strides)) {
    (problem.axis.value_or(k) == k ? row : batch).push_back(axis);
    ++k;
  }
  std::ranges::sort(batch, std::greater{}, step_of);
  batch = coalesce(batch);
  row = coalesce(row);
  const SharedAxis single{1, {0, 0}};
  if (row.empty()) {
    row.push_back(single);
  }

  RowLayout layout;
  layout.row_rank = static_cast<int>(row.size());
  layout.count = element_count(shape_of(batch));
  layout.length = element_count(shape_of(row));
  if (layout.length > 1 && !batch.empty() && step_of(batch.back()) < step_of(row.back())) {
    layout.direction = Direction::Across;
    layout.neighbours = batch.back().extent;
  }
  if (batch.empty() && row.size() < max_rank) { // So that one row and many share a kernel.
    batch.push_back(single);
  }
  batch.insert(layout.direction == Direction::Along ? batch.end() : batch.begin(), row.begin(),
               row.end());
  layout.shape = shape_of(batch);
  layout.x_strides = strides_of(batch, 0);
  layout.y_strides = strides_of(batch, 1);
  return layout;
}

bool are_aligned(const RowProblem& problem, int lanes) {
  return problem.x.address() % alignment_of(problem.x.dtype(), lanes) == 0 &&
         problem.y.address() % alignment_of(problem.y.dtype(), lanes) == 0;
}

bool allows_vectors(const RowProblem& problem, const RowLayout& layout, int lanes) {
  const auto is_whole = [&](std::int64_t elements) { return elements % lanes == 0; };
  const auto keeps_vectors_whole = [&](const Dims& strides) {
    return strides[-1] == 1 && std::all_of(strides.begin(), strides.end() - 1, is_whole);
  };
  const auto follows = [&](const Tensor& other) { return allows_vector(other, lanes); };
  return is_whole(layout.shape[-1]) && are_aligned(problem, lanes) &&
         keeps_vectors_whole(layout.x_strides) && keeps_vectors_whole(layout.y_strides) &&
         (layout.direction == Direction::Along ? std::ranges::all_of(problem.beside, follows)
                                               : lanes <= most_lanes_across);
}

bool has_dense_rows(const RowProblem& problem, const RowLayout& layout) {
  const Dims dense{layout.count == 1 ? 0 : layout.length, 1};
  return problem.kind != RowKind::Norm && layout.direction == Direction::Along &&
         layout.x_strides == dense && layout.y_strides == dense;
}

bool suits_ragged_vectors(const RowProblem& problem, const RowLayout& layout, int lanes) {
  return has_dense_rows(problem, layout) && are_aligned(problem, lanes) && lanes > 1 &&
         layout.length > least_ragged_vectors * lanes;
}

/// Each vector size brings a menu's worth of kernels. So besides the widest and 1, long rows take
/// only a word of narrow elements, and a small menu takes nothing.
bool is_on_menu(const RowLayout& layout, std::size_t bytes, int lanes) {
  const bool is_short = layout.direction == Direction::Along && layout.length <= longest_short_row;
  return !layout.has_small_menu && (lanes * bytes == word_bytes || is_short);
}

void choose_vectors(const RowProblem& problem, RowLayout& layout) {
  const std::size_t bytes = std::max(size_of(problem.x.dtype()), size_of(problem.y.dtype()));
  const int widest = std::min(static_cast<int>(widest_access / bytes),
                              layout.direction == Direction::Along ? max_lanes : most_lanes_across);
  const int wanted = problem.lanes.value_or(widest);
  layout.has_small_menu =
      problem.kind == RowKind::Softmax && (layout.length == 1 || has_dense_rows(problem, layout));
  layout.lanes = static_cast<int>(std::bit_floor<unsigned>(std::clamp(wanted, 1, max_lanes)));
  for (; layout.lanes > 1; layout.lanes /= 2) {
    if (problem.lanes || layout.lanes == widest || is_on_menu(layout, bytes, layout.lanes)) {
      const bool is_whole = allows_vectors(problem, layout, layout.lanes);
      // The kernel for ragged rows is within 3% of the other on rows of whole vectors.
      layout.is_ragged = suits_ragged_vectors(problem, layout, layout.lanes) &&
                         (!is_whole || layout.has_small_menu);
      if (is_whole || layout.is_ragged) {
        break;
      }
    }
  }
  if (problem.lanes && layout.lanes != wanted) {
    throw_error(ErrorKind::InvalidArgument, "vectors of {} do not fit the rows of {}; ask for {}",
                wanted, describe(problem.x), layout.lanes);
  }
}

} // namespace

RowLayout lay_out(const RowProblem& problem) {
  RowLayout layout = arrange(problem);
  choose_vectors(problem, layout);
  const int lanes = layout.lanes;
  if (layout.direction == Direction::Across) {
    layout.count /= lanes;
    layout.neighbours /= lanes;
    layout.positions = layout.length;
  } else {
    // A ragged row may start in any lane of its first vector.
    const int spare = layout.is_ragged && layout.length % lanes != 0 ? 2 * (lanes - 1) : 0;
    layout.positions = (layout.length + spare) / lanes;
  }
  layout.positions = std::max<std::int64_t>(layout.positions, 1);
  return layout;
}

TuningKey tuning_key(const RowProblem& problem) {
  const RowLayout layout = lay_out(problem);
  const std::string_view along = layout.is_ragged ? "ragged" : "along";
  TuningKey key{.dtypes = {problem.x.dtype(), problem.y.dtype()},
                .sizes = {layout.count, layout.length, layout.neighbours},
                .layout =
                    fmt::format("{} x{}", layout.direction == Direction::Along ? along : "across",
                                layout.lanes)};
  for (const Tensor& other : problem.beside) {
    key.dtypes.push_back(other.dtype());
  }
  return key;
}

std::optional<int> checked_axis(std::string_view operation, const Tensor& x, std::int64_t axis) {
  const int rank = std::max(x.rank(), 1);
  if (axis < -rank || axis >= rank) {
    throw_error(ErrorKind::InvalidArgument, "{} of {} has no axis {}; name one from {} to {}",
                operation, describe(x), axis, -rank, rank - 1);
  }
  return x.rank() == 0 ? std::nullopt : std::optional<int>(axis < 0 ? axis + rank : axis);
}

} // namespace kiln::detail::rows
