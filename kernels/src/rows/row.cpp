// Maps a row's positions to subscripts, and moves a batch between memory and registers.
#include "kernels/src/rows/row.hpp"

#include "kernels/src/library_kernel.hpp"

namespace kiln::detail::rows {
namespace {

/// The offset, in vectors, of what comes `index`th among the axes from `first` on.
template <class H>
Int offset_among(const Buffer<H>& tensor, int first, std::span<const Divisor> inner_extents,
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

Parameter<Rows>::Argument rows_argument(const RowLayout& layout, const Tiling& tiling,
                                        const Tensor& x, const Tensor& y) {
  const auto vectors_of = [&](const Tensor& tensor, const Dims& strides) {
    const std::int64_t whole = tensor.size() / layout.lanes * layout.lanes;
    return (layout.is_ragged ? tensor.view({whole}, {1}) : tensor.view(layout.shape, strides))
        .vectorized(layout.lanes);
  };
  Parameter<std::optional<Elements>>::Argument ragged;
  if (layout.is_ragged) {
    ragged.emplace(x.view({x.size()}, {1}), y.view({y.size()}, {1}));
  }
  const int rank = layout.shape.size();
  const bool is_along = layout.direction == Direction::Along;
  const int split = is_along ? rank - layout.row_rank : layout.row_rank;
  const auto outer = inner_extents(layout, 0, split);
  const auto inner = inner_extents(layout, split, rank);
  return {
      vectors_of(x, layout.x_strides), vectors_of(y, layout.y_strides),    ragged,
      is_along ? inner : outer,        is_along ? outer : inner,           as_index(layout.count),
      as_index(layout.length),         as_index(tiles_of(layout, tiling)), tiling};
}

Row::Row(const Scope& s, const Rows& rows, const Team& team, const Int& group)
    : s_(s), rows_(rows), team_(team), plane_(team.in_plane()),
      step_(rows.tiling.direction == Direction::Along ? rows.x.vector_size() : 1),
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

template <class H> Int Row::subscript(const Buffer<H>& tensor, const Int& position) const {
  if (rows_.ragged) {
    return quotient(index_ * rows_.length, step_) + position;
  }
  const int row_rank = static_cast<int>(rows_.row_extents.size()) + 1;
  const int batch_rank = tensor.rank() - row_rank;
  const bool is_along = rows_.tiling.direction == Direction::Along;
  // Far past the row's end, a position times a stride could overflow.
  const bool is_dense = step_ > 1 && row_rank == 1;
  const Int within =
      offset_among(tensor, is_along ? batch_rank : 0, rows_.row_extents,
                   is_dense ? position : min(position, quotient(rows_.length, step_) - 1));
  return batch_rank == 0
             ? within
             : offset_among(tensor, is_along ? 0 : row_rank, rows_.batch_extents, index_) + within;
}

std::vector<Number> Row::load(const Int& batch, Scalar padding) const {
  std::vector<Int> positions;
  positions.reserve(static_cast<std::size_t>(rows_.tiling.vectors));
  for (int k = 0; k < rows_.tiling.vectors; ++k) {
    positions.push_back(position(batch, k));
  }
  return load_each(positions, padding);
}

Number Row::load_at(const Int& position, Scalar padding) const {
  return load_each({position}, padding).front();
}

std::vector<Number> Row::load_each(const std::vector<Int>& positions, Scalar padding) const {
  const StorageType loaded = kept_dtype(rows_.x.dtype());
  const Number outside = s_.constant(padding.cast(loaded), loaded);

  // A guard that holds only a load is a predicate, so all the loads are in flight together.
  std::vector<Number> whole;
  for (const Int& at : positions) {
    const Int i = subscript(rows_.x, at);
    whole.push_back(s_.guard(contains(at), splat(outside, rows_.x.vector_size()),
                             [&] { return cast(rows_.x[i], loaded); }));
  }
  std::vector<Number> values;
  for (const Int& at : positions) {
    Var value = whole[values.size()];
    if (const std::optional<Elements>& elements = rows_.ragged) {
      s_.if_(is_cut(at), [&] { value = load_cut(*elements, at, outside); });
    }
    values.emplace_back(value);
  }
  return values;
}

void Row::store_at(const Int& position, const Number& value) const {
  const Int i = subscript(rows_.y, position);
  const Number result = cast(value, rows_.y.dtype());
  s_.if_(contains(position), [&] { rows_.y[i] = result; });
  if (const std::optional<Elements>& elements = rows_.ragged) {
    s_.if_(is_cut(position), [&] { store_cut(*elements, position, result); });
  }
}

Number Row::load_cut(const Elements& elements, const Int& position, const Number& padding) const {
  std::vector<Number> lanes;
  for (int k = 0; k < step_; ++k) {
    const Int column = position * step_ - phase_ + k;
    const Int i = index_ * rows_.length + column;
    lanes.push_back(s_.guard((column >= 0) & (column < length_), padding,
                             [&] { return cast(elements.x[i], padding.dtype()); }));
  }
  return join(lanes);
}

void Row::store_cut(const Elements& elements, const Int& position, const Number& value) const {
  for (const Int k : s_.range(step_).unroll(1)) {
    const Int column = position * step_ - phase_ + k;
    s_.if_((column >= 0) & (column < length_),
           [&] { elements.y[index_ * rows_.length + column] = lane(value, k); });
  }
}

TileCache::TileCache(const Scope& s, const Rows& rows)
    : vectors_(rows.tiling.vectors), unit_(s.unit_pos(Axis::X)),
      tile_(s.shared(kept_dtype(rows.x.dtype()), {rows.tiling.stages, vectors_, s.cube_dim().x},
                     {.vector_size = rows.x.vector_size(), .name = "tile"})) {}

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
