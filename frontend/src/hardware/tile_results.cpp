// How a TileSum's values leave it. Four neighbouring units hold one row of a block, a pair each.
#include "frontend/src/hardware/tile_rules.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/fragments.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail::tiles {
namespace {

constexpr int units_in_row = 4;

bool is_run_length(int lanes) {
  return lanes == 2 || lanes == 4 || lanes == TileSum::block_columns;
}

void require_pair(const Number& finished, Location at) {
  if (finished.vector_size() != 2) {
    fail(ErrorKind::InvalidKernel, at, "`finish` gave a vector of {} for a pair; give it 2 lanes",
         finished.vector_size());
  }
}

/// What a user's function appends keeps its own lines.
template <class Result>
Result call_users(Scope& s, const TileSum::RunFunction<Result>& function, const Number& values,
                  const Int& row, const Int& column) {
  const Attribution users_own(s.builder(), {});
  return function(values, row, column);
}

} // namespace

Number trade_runs(const Scope& s, const std::vector<Number>& runs, int distance) {
  if (runs.size() == 1) {
    return runs.front();
  }
  const Bool is_second = (s.unit_pos() & distance) != 0;
  std::vector<Number> longer;
  for (std::size_t i = 0; i < runs.size(); i += 2) {
    const Number traded = plane_shuffle_xor(select(is_second, runs[i], runs[i + 1]), distance);
    longer.push_back(select(is_second, join({traded, runs[i + 1]}), join({runs[i], traded})));
  }
  return trade_runs(s, longer, 2 * distance);
}

} // namespace detail::tiles

using detail::tiles::band_rows;
using detail::tiles::call_users;
using detail::tiles::is_run_length;
using detail::tiles::units_in_row;

Int TileSum::first_row(Scope& s, std::size_t band) const {
  const int planes = band_rows(team_) / block_rows;
  return (((s.unit_pos() >> 5) & (planes - 1)) * block_rows) + (band * band_rows(team_));
}

std::vector<Number> TileSum::finished_pairs(Scope& s, std::size_t band, int left, int width,
                                            const RunFunction<Number>& finish, Location at) const {
  std::vector<Number> pairs;
  for (int start = left; start < left + width; start += block_columns) {
    const Number sums = bands_[band][start / block_columns];
    const Int column = ((s.unit_pos() & 3) * 2) + start;
    for (const int half : {0, 1}) {
      const Number pair = lane_slice(sums, 2 * half, (2 * half) + 2);
      const Int row = first_row(s, band) + ((s.unit_pos() & 31) >> 2) + (8 * half);
      pairs.push_back(finish ? call_users(s, finish, pair, row, column) : pair);
      detail::tiles::require_pair(pairs.back(), at);
    }
  }
  return pairs;
}

void TileSum::visit_runs(Scope& s, int left, int width, int lanes,
                         const RunFunction<Number>& finish, const RunFunction<void>& visit,
                         Location at) const {
  const int blocks = lanes / 2;
  const Int seat = s.unit_pos() & 3;
  const Int offset = ((seat & (blocks - 1)) * block_columns) + ((seat & -blocks) * 2);
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    for (int start = left; start < left + width; start += blocks * block_columns) {
      const std::vector<Number> pairs =
          finished_pairs(s, band, start, blocks * block_columns, finish, at);
      for (const int half : {0, 1}) {
        std::vector<Number> in_row;
        for (std::size_t i = half; i < pairs.size(); i += 2) {
          in_row.push_back(pairs[i]);
        }
        const Number run = detail::tiles::trade_runs(s, in_row);
        const Int row = first_row(s, band) + ((s.unit_pos() & 31) >> 2) + (8 * half);
        visit(run, row, offset + start);
      }
    }
  }
}

void TileSum::expand_for_each(Scope& s, const RunFunction<void>& visit, Location at) const {
  expand_for_each(s, 2, {}, visit, at);
}

void TileSum::expand_for_each(Scope& s, int lanes, const RunFunction<Number>& finish,
                              const RunFunction<void>& visit, Location at) const {
  if (!is_run_length(lanes) || columns_ % (units_in_row * lanes) != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot visit a sum of {}x{} in runs of {}; give them 2, 4 or 8 lanes, so that "
         "four runs divide the columns",
         rows_, columns_, lanes);
  }
  if (!visit) {
    fail(ErrorKind::InvalidKernel, at, "`visit` is empty; give it a function");
  }
  const Attribution attribution(s.builder(), at);
  visit_runs(
      s, 0, columns_, lanes, finish,
      [&](const Number& run, const Int& row, const Int& column) {
        call_users(s, visit, run, row, column);
      },
      at);
}

void TileSum::expand_store(Scope& s, const StridedTile& to, int first_column,
                           const RunFunction<Number>& finish, Location at) const {
  const TileFormat& format = to.format();
  const int lanes = to.vector_size();
  if (!is_run_length(lanes)) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot store a sum in vectors of {} {}; give the array 2, 4 or 8 lanes", lanes,
         name_of(to.dtype()));
  }
  const bool has_matrix_stores =
      lanes == block_columns && size_of(to.dtype()) == 2 && s.target().has(Feature::Tma);
  const int width = has_matrix_stores ? 2 * block_columns : units_in_row * lanes;
  if (format.order != MatrixOrder::RowMajor || format.rows != rows_ || first_column < 0 ||
      first_column > columns_ - format.columns || first_column % block_columns != 0 ||
      format.columns % width != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot store a sum of {}x{} from column {} in this tile of {}x{}; it must be "
         "row-major, and take all the rows, and a multiple of {} of the columns from a "
         "multiple of 8",
         rows_, columns_, first_column, format.rows, format.columns, width);
  }
  const auto narrowed = [&](const Number& pair, const Int& row, const Int& column) {
    const Number finished = finish ? finish(pair, row, column) : pair;
    return cast(finished, to.dtype(), at);
  };
  const Attribution attribution(s.builder(), at);
  if (!has_matrix_stores) {
    return visit_runs(
        s, first_column, format.columns, lanes, narrowed,
        [&](const Number& run, const Int& row, const Int& column) {
          to[{row, column - first_column}] = run;
        },
        at);
  }
  for (std::size_t band = 0; band < bands_.size(); ++band) {
    for (int left = 0; left < format.columns; left += width) {
      const Number square = join(finished_pairs(s, band, first_column + left, width, narrowed, at));
      const Int row = first_row(s, band) + (s.unit_pos() & 15);
      store_matrices(to[{row, ((s.unit_pos() & 16) >> 1) + left}], square);
    }
  }
}

} // namespace kiln
