// Maps a row's positions to subscripts, and moves a batch between memory and registers.
#include "kernels/src/rows/row.hpp"

#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/rows/fused_rows.hpp"

namespace kiln::detail::rows {
namespace {

/// The offset, in vectors, of what comes `index`th among the axes from `first` on.
Int offset_among(const Buffer<Number>& tensor, int first, std::span<const Divisor> inner_extents,
                 const Int& index) {
  const int lanes = tensor.vector_size();
  std::vector<Int> sums;
  for (int axis = first; const Int& count : unravel(index, inner_extents)) {
    const bool counts_vectors = lanes > 1 && axis == tensor.rank() - 1;
    const Int step = counts_vectors ? count : count * quotient(tensor.stride(axis), lanes);
    sums.push_back(sums.empty() ? step : sums.back() + step);
    ++axis;
  }
  return sums.back();
}

/// The extents of the axes after `first` and before `stop`. The innermost of all counts vectors.
std::vector<Divisor::Argument> inner_extents(const RowLayout& layout, int first, int stop) {
  std::vector<Divisor::Argument> extents;
  for (int axis = first + 1; axis < stop; ++axis) {
    extents.emplace_back(layout.shape[axis] / (axis == layout.shape.size() - 1 ? layout.lanes : 1));
  }
  return extents;
}

} // namespace

// NOLINTBEGIN(bugprone-unchecked-optional-access): a RowAccess that is not fused is plain.

Number RowAccess::load(const Scope& s, const Int& subscript) const {
  return fused ? fused->load.apply(s, fused->load.inputs.read(subscript))
               : Number(plain->x[subscript]);
}

void RowAccess::store(const Scope& s, const Int& subscript, const Number& value) const {
  if (fused) {
    return fused->store.write(s, subscript, value, fused->store.extras.read(subscript));
  }
  plain->y[subscript] = value;
}

ArgumentFor<Rows> rows_argument(const RowProblem& problem, const RowLayout& layout,
                                const Tiling& tiling) {
  const auto access = [&](int lanes) -> ArgumentFor<RowAccess> {
    if (problem.fused) {
      return {std::nullopt, problem.fused->access(layout, lanes)};
    }
    const auto vectors_of = [&](const Tensor& tensor, const Dims& strides) {
      const std::int64_t whole = tensor.size() / lanes * lanes;
      return (layout.is_ragged ? tensor.view({whole}, {1}) : tensor.view(layout.shape, strides))
          .vectorized(lanes);
    };
    return {ArgumentFor<PlainAccess>{vectors_of(problem.x, layout.x_strides),
                                     vectors_of(problem.y, layout.y_strides)},
            std::nullopt};
  };
  const int rank = layout.shape.size();
  const bool is_along = layout.direction == Direction::Along;
  const int split = is_along ? rank - layout.row_rank : layout.row_rank;
  const auto outer = inner_extents(layout, 0, split);
  const auto inner = inner_extents(layout, split, rank);
  return {access(layout.lanes),
          layout.is_ragged ? std::optional(access(1)) : std::nullopt,
          is_along ? inner : outer,
          is_along ? outer : inner,
          as_index(layout.count),
          as_index(layout.length),
          as_index(tiles_of(layout, tiling)),
          tiling,
          problem.x.dtype(),
          layout.lanes};
}

Row::Row(const Scope& s, const Rows& rows, const Team& team, const Int& group)
    : s_(s), rows_(rows), team_(team), plane_(team.in_plane()),
      step_(rows.tiling.direction == Direction::Along ? rows.lanes : 1),
      index_(min(group * team.per_cube() + team.pos(), rows.count - 1)),
      length_(select(group * team.per_cube() + team.pos() < rows.count, rows.length, 0)),
      phase_(rows.ragged ? modulo(index_ * rows.length, step_) : s.constant(0, index_type)) {
  if (rows.tiling.residency > 0) {
    s.set_residency(rows.tiling.residency);
  }
}

Int Row::batch_of(const Int& tile, const Int& stage) const {
  return batch_of(tile * rows_.tiling.stages + stage);
}

Int Row::batch_of(const Int& tile) const {
  // The mask shows NVRTC the plane's range, which spares a ragged row most tests of its start.
  const Int plane = rows_.ragged ? modulo(team_.plane(), team_.planes()) : team_.plane();
  return (tile * team_.planes()) + plane;
}

Int Row::position(const Int& batch, int k) const {
  return batch * (plane_.size() * rows_.tiling.vectors) + plane_.member() + k * plane_.size();
}

Int Row::position(const Int& batch, const Int& k) const {
  return position(batch, 0) + k * plane_.size();
}

Bool Row::contains(const Int& position) const {
  const Bool is_before_end = position < quotient(phase_ + length_, step_);
  return rows_.ragged ? is_before_end & (position * step_ >= phase_) : is_before_end;
}

Bool Row::is_cut(const Int& position) const {
  return (position * step_ < phase_ + length_) & !contains(position);
}

Int Row::subscript(Side side, const Int& position) const {
  // Far past the row's end, a position times a stride could overflow.
  const auto clamped = [&] { return min(position, quotient(rows_.length, step_) - 1); };
  const std::optional<FusedAccess>& fused = rows_.vectors.fused;
  const bool is_along = rows_.tiling.direction == Direction::Along;
  if (fused && !is_along) {
    return (clamped() * rows_.count) + index_;
  }
  if (fused || rows_.ragged) {
    return quotient(index_ * rows_.length, step_) + position;
  }
  const std::optional<PlainAccess>& plain = rows_.vectors.plain;
  const Buffer<Number> tensor(side == Side::Input ? plain->x.value() : plain->y.value());
  const int row_rank = static_cast<int>(rows_.row_extents.size()) + 1;
  const int batch_rank = tensor.rank() - row_rank;
  const bool is_dense = step_ > 1 && row_rank == 1;
  const Int within = offset_among(tensor, is_along ? batch_rank : 0, rows_.row_extents,
                                  is_dense ? position : clamped());
  return batch_rank == 0
             ? within
             : offset_among(tensor, is_along ? 0 : row_rank, rows_.batch_extents, index_) + within;
}

std::vector<Int> Row::positions_of(const Int& batch) const {
  std::vector<Int> positions;
  positions.reserve(static_cast<std::size_t>(rows_.tiling.vectors));
  for (int k = 0; k < rows_.tiling.vectors; ++k) {
    positions.push_back(position(batch, k));
  }
  return positions;
}

std::vector<Number> Row::load(const Int& batch, Scalar padding) const {
  return load_each(positions_of(batch), padding);
}

Number Row::load_at(const Int& position, Scalar padding) const {
  return load_each({position}, padding).front();
}

std::vector<Number> Row::load_each(const std::vector<Int>& positions, Scalar padding) const {
  const StorageType loaded = kept_dtype(rows_.dtype);
  const Number outside = s_.constant(padding.cast(loaded), loaded);

  // A guard that holds only a load is a predicate, so all the loads are in flight together. So a
  // user's function waits until each vector's inputs have been asked for.
  const std::optional<FusedAccess>& fused = rows_.vectors.fused;
  const Operands inputs = read_each(Side::Input, positions);
  std::vector<Number> whole;
  for (const Int& at : positions) {
    const Int i = subscript(Side::Input, at);
    whole.push_back(s_.guard(contains(at), splat(outside, rows_.lanes), [&] {
      return cast(fused ? fused->load.apply(s_, inputs[whole.size()]) : rows_.vectors.load(s_, i),
                  loaded);
    }));
  }
  std::vector<Number> values;
  for (const Int& at : positions) {
    Var value = whole[values.size()];
    if (const std::optional<RowAccess>& elements = rows_.ragged) {
      s_.if_(is_cut(at), [&] { value = load_cut(*elements, at, outside); });
    }
    values.emplace_back(value);
  }
  return values;
}

Row::Operands Row::read_each(Side side, const std::vector<Int>& positions) const {
  Operands operands(positions.size());
  if (const std::optional<FusedAccess>& fused = rows_.vectors.fused) {
    const BroadcastReader& reader = side == Side::Input ? fused->load.inputs : fused->store.extras;
    std::ranges::transform(positions, operands.begin(), [&](const Int& at) {
      return reader.read_where(s_, contains(at), subscript(side, at));
    });
  }
  return operands;
}

void Row::store(const Int& batch, llvm::function_ref<Number(int k)> vector) const {
  // All the extras first, so that none is loaded behind a store.
  const Operands extras = rows_.vectors.fused ? read_each(Side::Output, positions_of(batch))
                                              : Operands(rows_.tiling.vectors);
  for (int k = 0; k < rows_.tiling.vectors; ++k) {
    store_with(position(batch, k), vector(k), extras[k]);
  }
}

void Row::store_at(const Int& position, const Number& value) const {
  store_with(position, value, read_each(Side::Output, {position}).front());
}

void Row::store_with(const Int& position, const Number& value,
                     const std::vector<Number>& extras) const {
  const std::optional<FusedAccess>& fused = rows_.vectors.fused;
  const Int i = subscript(Side::Output, position);
  const Number result = cast(value, fused ? fused->store.dtype : rows_.vectors.plain->y.dtype());
  s_.if_(contains(position), [&] {
    fused ? fused->store.write(s_, i, result, extras) : rows_.vectors.store(s_, i, result);
  });
  if (const std::optional<RowAccess>& elements = rows_.ragged) {
    s_.if_(is_cut(position), [&] { store_cut(*elements, position, result); });
  }
}

Number Row::load_neighbour(const Int& position) const {
  return rows_.vectors.load(s_, subscript(Side::Input, s_.constant(0, index_type)) + position);
}

void Row::store_neighbour(const Int& position, const Number& value) const {
  const auto& [plain, fused] = rows_.vectors;
  rows_.vectors.store(s_, subscript(Side::Output, s_.constant(0, index_type)) + position,
                      cast(value, fused ? fused->store.dtype : plain->y.dtype()));
}

// NOLINTEND(bugprone-unchecked-optional-access)

Number Row::load_cut(const RowAccess& elements, const Int& position, const Number& padding) const {
  std::vector<Number> lanes;
  for (int k = 0; k < step_; ++k) {
    const Int column = position * step_ - phase_ + k;
    const Int i = index_ * rows_.length + column;
    lanes.push_back(s_.guard((column >= 0) & (column < length_), padding,
                             [&] { return cast(elements.load(s_, i), padding.dtype()); }));
  }
  return join(lanes);
}

void Row::store_cut(const RowAccess& elements, const Int& position, const Number& value) const {
  for (const Int k : s_.range(step_).unroll(1)) {
    const Int column = position * step_ - phase_ + k;
    s_.if_((column >= 0) & (column < length_),
           [&] { elements.store(s_, index_ * rows_.length + column, lane(value, k)); });
  }
}

TileCache::TileCache(const Scope& s, const Rows& rows)
    : vectors_(rows.tiling.vectors), unit_(s.unit_pos(Axis::X)),
      tile_(s.shared(kept_dtype(rows.dtype), {rows.tiling.stages, vectors_, s.cube_dim().x},
                     {.vector_size = rows.lanes, .name = "tile"})) {}

void TileCache::keep(const Int& stage, const std::vector<Number>& batch) const {
  for (int k = 0; k < vectors_; ++k) {
    tile_[{stage, k, unit_}] = batch[k];
  }
}

std::vector<Number> TileCache::fetch(const Int& stage) const {
  std::vector<Number> batch;
  batch.reserve(static_cast<std::size_t>(vectors_));
  for (int k = 0; k < vectors_; ++k) {
    batch.emplace_back(tile_[{stage, k, unit_}]);
  }
  return batch;
}

} // namespace kiln::detail::rows
