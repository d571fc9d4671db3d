// Elementwise work on tiles, formulas, and variables.
#include "frontend/src/tile/tile_data.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail {
namespace {

/// Far beyond what a cube can hold, and small enough for the product of two to fit an integer.
constexpr std::int64_t longest_tile_axis = 1 << 16;

std::vector<Number> apply_in(RunFinder& finder, const RunOperation& operation,
                             std::span<const TileOperand> operands, const TileLayout& layout) {
  std::vector<std::vector<Term>> terms(std::size_t{1} * layout.rows.registers() *
                                       layout.runs_in_row());
  for (const TileOperand& operand : operands) {
    const std::vector<Number> runs = operand.data() == nullptr
                                         ? std::vector<Number>{}
                                         : finder.runs_of(Tile(operand.data()), layout);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      terms[i].push_back(runs.empty() ? operand.term() : Term(runs[i].value(), finder.holders.at));
    }
  }
  std::vector<Number> results;
  results.reserve(terms.size());
  for (const std::vector<Term>& each : terms) {
    results.emplace_back(operation(each));
  }
  return results;
}

/// For operands of which none has both a layout and the whole shape, such as a row and a column.
Tile apply_later(const Holders& holders, const RunOperation& operation,
                 const std::vector<TileOperand>& operands) {
  std::vector<Term> samples; // They give the dtype, and show any error now.
  samples.reserve(operands.size());
  for (const TileOperand& operand : operands) {
    const TileData* const tile = operand.data().get();
    samples.push_back(tile == nullptr
                          ? operand.term()
                          : Term(cast(holders.constant(1), tile->dtype).value(), holders.at));
  }
  const auto formula = [=](RunFinder& finder, const TileLayout& layout) {
    return apply_in(finder, operation, operands, layout);
  };
  return formula_tile(holders.s.builder(), common_shape(operands),
                      Number(operation(samples)).dtype(), formula, holders.at);
}

/// The runs of a layout, for the transpose of a tile.
std::vector<Number> transposed_runs(RunFinder& finder, const Tile& tile, const TileLayout& layout) {
  const TileLayout own = layout.transposed();
  const std::vector<Number> elements = split_runs(finder.runs_of(tile, own), own);
  std::vector<Number> by_column;
  for (int column = 0; column < own.columns.registers(); ++column) {
    for (int row = 0; row < own.rows.registers(); ++row) {
      by_column.push_back(elements[(row * own.columns.registers()) + column]);
    }
  }
  return join_runs(by_column, layout);
}

/// The coordinates along the only axis of `shape` that is longer than 1. Padding repeats an
/// element, so that no arithmetic sees a coordinate outside the tile.
Tile coordinates(const Scope& s, TileShape shape, Location at) {
  const auto formula = [=](RunFinder& finder, const TileLayout& layout) {
    const Holders& holders = finder.holders;
    const int lanes = shape.columns > 1 ? layout.columns.run() : 1;
    std::vector<Number> runs;
    walk_runs(layout, [&](int row, int column) {
      const Int first = shape.columns > 1 ? holders.clamped(layout.columns, column, lanes)
                                          : holders.clamped(layout.rows, row);
      std::vector<Int> run;
      run.reserve(lanes);
      for (int k = 0; k < lanes; ++k) {
        run.push_back(first + k);
      }
      runs.emplace_back(join(run));
    });
    return runs;
  };
  return shape.rows == shape.columns ? full(s, shape, 0, index_type, at)
                                     : formula_tile(s.builder(), shape, index_type, formula, at);
}

} // namespace

Tile apply_to_runs(const RunOperation& operation, std::span<const TileOperand> operands) {
  const Holders holders(first_tile(operands).data()->builder, operands.front().location());
  const TileShape shape = common_shape(operands);
  bool has_layout = false;
  for (const TileOperand& operand : operands) {
    const TileData* const tile = operand.data().get();
    has_layout = has_layout || (tile != nullptr && tile->layout && tile->shape.rows == shape.rows &&
                                tile->shape.columns == shape.columns);
    if (operand.term().value() != nullptr) {
      as_tile(holders, operand, {}); // It refuses a vector.
    }
  }
  if (!has_layout) {
    return apply_later(holders, operation, {operands.begin(), operands.end()});
  }
  const TileLayout layout = common_layout(holders, operands, shape);
  RunFinder finder(holders, owner_of(operands, layout));
  return make_tile(holders, shape, layout, apply_in(finder, operation, operands, layout));
}

Tile TileOperand::apply(ir::Op op, std::initializer_list<TileOperand> operands) {
  const auto operation = [op](std::span<const Term> runs) {
    switch (runs.size()) {
    case 1: return detail::apply(op, {runs[0]});
    case 2: return detail::apply(op, {runs[0], runs[1]});
    default: return detail::apply(op, {runs[0], runs[1], runs[2]});
    }
  };
  return apply_to_runs(operation, operands);
}

const TileOperand& TileOperand::as_bools() const {
  if (data_ != nullptr && data_->dtype != boolean) {
    fail(ErrorKind::InvalidKernel, location(), "!, && and || take bools, not {}; compare it with 0",
         name_of(data_->dtype));
  }
  return *this;
}

} // namespace detail

using detail::Holders;
using detail::holders_of;
using detail::TileLayout;

TileShape::TileShape(std::initializer_list<std::int64_t> extents, Location at)
    : rank(static_cast<int>(extents.size())) {
  if (rank < 1 || rank > 2) {
    fail(ErrorKind::InvalidKernel, at, "a tile has 1 or 2 axes, not {}", rank);
  }
  for (const std::int64_t extent : extents) {
    if (extent < 1 || extent > detail::longest_tile_axis) {
      fail(ErrorKind::InvalidKernel, at,
           "an axis of a tile has 1 to {} elements, not {}; loop over smaller tiles",
           detail::longest_tile_axis, extent);
    }
    rows = std::exchange(columns, static_cast<int>(extent));
  }
}

std::string to_string(const TileShape& shape) {
  return shape.rank == 1 ? std::to_string(shape.columns)
                         : fmt::format("{}x{}", shape.rows, shape.columns);
}

TileShape Tile::shape() const { return data_->shape; }

StorageType Tile::dtype() const { return data_->dtype; }

Tile Tile::transposed(Location at) const {
  const TileShape swapped{shape().columns, shape().rows};
  if (!data_->layout) {
    const auto formula = [own = *this](detail::RunFinder& finder, const TileLayout& layout) {
      return detail::transposed_runs(finder, own, layout);
    };
    return detail::formula_tile(data_->builder, swapped, dtype(), formula, at);
  }
  const Holders holders = holders_of(*this, at);
  const TileLayout layout = layout_of(holders, *this).transposed();
  detail::RunFinder finder(holders, {});
  return make_tile(holders, swapped, layout, detail::transposed_runs(finder, *this, layout));
}

Number Tile::item(Location at) const {
  if (shape().rows != 1 || shape().columns != 1) {
    fail(ErrorKind::InvalidKernel, at,
         "item takes a tile of one element, and this one is {}; reduce it first",
         to_string(shape()));
  }
  const Holders holders = holders_of(*this, at);
  return runs_in(holders, *this, TileLayout::coalesced(shape(), holders.teams.size)).front();
}

TileVar::TileVar(const Tile& initial, Location at)
    : initial_([&] {
        const Holders holders = holders_of(initial, at);
        const TileLayout layout = layout_of(holders, initial);
        return make_tile(holders, initial.shape(), layout, runs_in(holders, initial, layout));
      }()) {
  for (const Number& run : initial_.data()->runs) {
    runs_.emplace_back(run, at);
  }
}

void TileVar::set(const detail::TileOperand& value) {
  const Holders holders = holders_of(initial_, value.location());
  const Tile tile = as_tile(holders, value, dtype());
  require_broadcast(holders, tile.shape(), shape(), "variable");
  const std::vector<Number> runs =
      runs_in(holders, tile, layout_of(holders, initial_), initial_.data()->at);
  if (runs.front().dtype() != dtype()) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "a variable of {} cannot hold {}; convert the value with cast", name_of(dtype()),
         name_of(runs.front().dtype()));
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    runs_[i] = runs[i];
  }
}

Tile TileVar::get(Location at) const {
  const Holders holders = holders_of(initial_, at);
  return make_tile(holders, shape(), layout_of(holders, initial_), {runs_.begin(), runs_.end()});
}

Tile full(const Scope& s, TileShape shape, Scalar value, StorageType dtype, Location at) {
  return detail::repeated(s.constant(value, dtype, 1, at), shape, at);
}

Tile row_indices(const Scope& s, std::int64_t count, Location at) {
  return detail::coordinates(s, TileShape({count, 1}, at), at);
}

Tile column_indices(const Scope& s, std::int64_t count, Location at) {
  return detail::coordinates(s, TileShape({count}, at), at);
}

Tile full_like(const Tile& like, Operand<Kind::Number> value) {
  const Holders holders = holders_of(like, value.location());
  const TileLayout layout = layout_of(holders, like);
  const Tile scalar = as_tile(holders, {value, holders.at}, like.dtype());
  return make_tile(holders, like.shape(), layout, runs_in(holders, scalar, layout));
}

} // namespace kiln
