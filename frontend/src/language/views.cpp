// Follows coordinates through a view's layouts.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/scope.hpp>

#include <algorithm>
#include <limits>
#include <numeric>

namespace kiln {
namespace {

using Point = std::vector<Int>;

/// A 64-bit number that an `index` cannot hold must stay out of range.
Int as_index(const Int& coord) {
  const Int narrowed = cast(coord, index_type);
  if (coord.dtype() != i64 && coord.dtype() != u64) {
    return narrowed;
  }
  return select(cast(narrowed, coord.dtype()) == coord, narrowed, -1);
}

/// An origin as an `index`. Adding a coordinate must not bring one that is too large back into
/// range.
Int as_origin(const Int& corner) {
  const Int narrowed = cast(corner, index_type);
  const StorageType dtype = corner.dtype();
  if (dtype != u32 && dtype != i64 && dtype != u64) {
    return narrowed;
  }
  const Bool fits = (cast(narrowed, corner.dtype()) == corner) & ((narrowed < 0) == (corner < 0));
  return select(fits, narrowed, std::numeric_limits<std::int32_t>::min());
}

std::optional<std::int64_t> known_index(const Int& index, Location at) {
  const std::optional<Scalar> number = index.value().builder().constant_of(index.value(), at);
  return number ? std::optional(number->as<std::int64_t>()) : std::nullopt;
}

/// The product of the extents, if all are constants.
std::optional<std::int64_t> known_len(const Point& shape, Location at) {
  std::int64_t len = 1;
  for (const Int& extent : shape) {
    const std::optional<std::int64_t> known = known_index(extent, at);
    if (!known) {
      return std::nullopt;
    }
    if (__builtin_mul_overflow(len, *known, &len)) {
      fail(ErrorKind::InvalidKernel, at,
           "this shape has more elements than an index can count; use smaller extents");
    }
  }
  return len;
}

Point expand_shape(const Coords& shape, const ir::Builder& builder) {
  Point extents = shape.expand(builder);
  for (const Int& extent : extents) {
    if (const std::int64_t known = known_index(extent, shape.location()).value_or(0); known < 0) {
      fail(ErrorKind::InvalidKernel, shape.location(),
           "a view cannot have an axis of length {}; no extent is inferred, so compute it from "
           "len() or shape()",
           known);
    }
  }
  return extents;
}

std::string count_axes(std::size_t rank) {
  return rank == 1 ? "1 axis" : fmt::format("{} axes", rank);
}

void require_axes(std::size_t given, std::size_t wanted, Location at) {
  if (given != wanted) {
    fail(ErrorKind::InvalidKernel, at, "this view has {}, and is given {}; give one for each",
         count_axes(wanted), given);
  }
}

Int offset_of(const ir::Builder& builder, const Point& coords, const Point& strides) {
  ir::Value offset = builder.constant(Scalar(0, index_type));
  for (std::size_t axis = 0; axis < coords.size(); ++axis) {
    offset = (Int(offset) + coords[axis] * strides[axis]).value();
  }
  return Int(offset);
}

Int row_major_position(const ir::Builder& builder, const Point& coords, const Point& shape) {
  ir::Value position = builder.constant(Scalar(0, index_type));
  for (std::size_t axis = 0; axis < coords.size(); ++axis) {
    position = (Int(position) * shape[axis] + coords[axis]).value();
  }
  return Int(position);
}

/// Past the end, the first coordinate is out of range. An empty shape divides by no zero.
Point row_major_coords(const Int& position, std::span<const Int> shape) {
  if (shape.size() <= 1) {
    return shape.empty() ? Point{} : Point{position};
  }
  const Int extent = max(shape.back(), 1);
  Point coords = row_major_coords(position / extent, shape.first(shape.size() - 1));
  coords.push_back(position % extent);
  return coords;
}

} // namespace

Coords::Coords(const std::vector<Int>& coords, Location at) {
  for (const Int& coord : coords) {
    terms_.emplace_back(coord.value(), at);
  }
}

Point Coords::expand(const ir::Builder& builder) const {
  const Attribution attribution(builder, location());
  Point coords;
  for (const detail::Term& term : terms_) {
    coords.push_back(as_index(Int(term.expand(builder, index_type), term.location())));
  }
  return coords;
}

Point Coords::expand_origin(const ir::Builder& builder) const {
  const Attribution attribution(builder, location());
  Point corner;
  for (const detail::Term& term : terms_) {
    corner.push_back(as_origin(Int(term.expand(builder, index_type), term.location())));
  }
  return corner;
}

Layout Layout::strided(const Coords& shape, const Coords& strides) {
  return {shape, [strides](const Point& coords) -> Coords {
            if (coords.empty()) {
              return 0;
            }
            const ir::Builder builder = coords.front().value().builder();
            const Point steps = strides.expand(builder);
            require_axes(steps.size(), coords.size(), strides.location());
            return offset_of(builder, coords, steps);
          }};
}

namespace detail {

Mapping::Mapping(ir::Value tensor, Location at) : array_(std::move(tensor)) {
  const ir::Builder builder = array_.builder();
  const Attribution attribution(builder, at);
  const Buffer<Number> buffer(array_);
  const int lanes = buffer.vector_size();
  Point shape;
  Point strides;
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    const bool holds_lanes = axis == buffer.rank() - 1 && lanes > 1;
    shape.push_back(buffer.shape(axis) / (holds_lanes ? lanes : 1));
    strides.push_back(holds_lanes ? Int(builder.constant(Scalar(1, index_type)))
                                  : buffer.stride(axis) / lanes);
  }
  steps_.push_back(
      {shape, [=](const Point& coords) { return offset_of(builder, coords, strides); }});
}

Mapping::Mapping(ir::Value array, std::span<const std::int64_t> shape, Location at)
    : array_(std::move(array)) {
  const ir::Builder builder = array_.builder();
  Point extents;
  for (const std::int64_t extent : shape) {
    extents.emplace_back(builder.constant(Scalar(extent, index_type), at));
  }
  steps_.push_back(
      {extents, [=](const Point& coords) { return row_major_position(builder, coords, extents); }});
}

Int Mapping::extent(int axis, Location at) const {
  const auto rank = std::ssize(shape());
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::InvalidKernel, at, "this view has {}, so it has no axis {}", count_axes(rank),
         axis);
  }
  return shape()[axis < 0 ? axis + rank : axis];
}

Int Mapping::len(Location at) const {
  ir::Value count = array_.builder().constant(Scalar(1, index_type), at);
  for (const Int& extent : shape()) {
    count = array_.builder().append(Op::Multiply, {count, extent.value()}, at);
  }
  return Int(count);
}

Point Mapping::coords_of(const Term& position) const {
  const Attribution attribution(array_.builder(), position.location());
  return row_major_coords(as_index(Int(position.expand(array_.builder(), index_type))), shape());
}

Point Mapping::expand_at(std::size_t step, const Coords& coords, Location at) const {
  Point point = coords.expand(array_.builder());
  require_axes(point.size(), steps_[step].shape.size(), at);
  return point;
}

Bool Mapping::is_inside(std::size_t step, const Point& coords) const {
  ir::Value holds = array_.builder().constant(true);
  for (std::size_t axis = 0; axis < coords.size(); ++axis) {
    holds = (Bool(holds) & (coords[axis] >= 0) & (coords[axis] < steps_[step].reach[axis])).value();
  }
  return Bool(holds);
}

ir::Value Mapping::descend(std::size_t step, const Coords& coords, Location at,
                           const ir::Value* fallback, const Access& access) const {
  const ir::Builder builder = array_.builder();
  const Point point = expand_at(step, coords, at);
  const ir::Value holds = is_inside(step, point).value();
  ir::Value owner = fallback != nullptr ? builder.append(Op::Guard, {holds, *fallback})
                                        : builder.append(Op::If, {holds});
  builder.enter(owner);
  const ir::Value result =
      step == 0 ? access(point) : descend(step - 1, steps_[step].map(point), at, fallback, access);
  if (fallback != nullptr) {
    builder.append(Op::Yield, {result});
  }
  builder.leave(owner);
  return owner;
}

Int Mapping::subscript(const Point& coords) const {
  return steps_.front().map(coords).expand(array_.builder()).front();
}

Element Mapping::element(const Coords& coords) const {
  const ir::Builder builder = array_.builder();
  const Location at = coords.location();
  const Attribution attribution(builder, at);
  // The checks hand on a zero and not the offset, so each can come before the arithmetic on its
  // coordinate, which might overflow. On a GPU, one that fails hands on the lowest index.
  ir::Value verdict = builder.constant(Scalar(0, index_type));
  Coords next = coords;
  for (std::size_t step = steps_.size(); step-- > 0;) {
    const Point point = expand_at(step, next, at);
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      verdict = builder.append(Op::Bounded,
                               {verdict, point[axis].value(), steps_[step].shape[axis].value()});
    }
    next = steps_[step].map(point);
  }
  const Int offset = next.expand(builder).front();
  return {array_, term(select(Int(verdict) == 0, offset, Int(verdict)), at)};
}

Bool Mapping::contains(const Coords& coords) const {
  const ir::Builder builder = array_.builder();
  const Attribution attribution(builder, coords.location());
  const ir::Value outside = builder.constant(false);
  return Bool(descend(steps_.size() - 1, coords, coords.location(), &outside,
                      [&](const Point& /*first*/) { return builder.constant(true); }));
}

ir::Value Mapping::read_or(const Coords& coords, const Term& fallback, CacheHint hint) const {
  const Attribution attribution(array_.builder(), coords.location());
  const ir::Value outside = fallback.expand_as(array_.builder(), array_.type());
  return descend(steps_.size() - 1, coords, coords.location(), &outside, [&](const Point& first) {
    return Element(array_, term(subscript(first), {})).load(hint);
  });
}

void Mapping::write_if_inside(const Coords& coords, const Term& value, CacheHint hint) const {
  const Attribution attribution(array_.builder(), coords.location());
  ir::Value stored = value.expand_as(array_.builder(), array_.type());
  descend(steps_.size() - 1, coords, coords.location(), nullptr, [&](const Point& first) {
    Element(array_, term(subscript(first), {})).store({stored, coords.location()}, hint);
    return stored; // With no fallback, nothing yields it.
  });
}

Mapping Mapping::through(const Layout& layout) const {
  Mapping result = *this;
  result.steps_.push_back({expand_shape(layout.shape, array_.builder()), layout.map});
  return result;
}

Mapping Mapping::tile(const Coords& origin, const Coords& shape) const {
  const Attribution attribution(array_.builder(), origin.location());
  const Point corner = origin.expand_origin(array_.builder());
  require_axes(corner.size(), this->shape().size(), origin.location());
  Mapping result =
      through({shape, [corner](const Point& coords) {
                 Point moved;
                 std::ranges::transform(corner, coords, std::back_inserter(moved), std::plus{});
                 return moved;
               }});
  require_axes(result.shape().size(), corner.size(), shape.location());

  for (int axis = 0; axis < std::ssize(corner); ++axis) {
    result.steps_.back().parallels.emplace_back(axis);
  }

  // Past the edge of this view, the corner plus a coordinate might not be an index.
  Point& reach = result.steps_.back().reach;
  reach.clear();
  for (std::size_t axis = 0; axis < corner.size(); ++axis) {
    const Int& own = result.shape()[axis];
    const Int& under = this->shape()[axis];
    const Int room = under - min(max(corner[axis], 0), under);
    reach.push_back(select(corner[axis] > 0, min(own, room), own));
  }
  return result;
}

Mapping Mapping::slice(const Term& start, const Term& stop) const {
  const ir::Builder builder = array_.builder();
  const Location at = start.location();
  const Attribution attribution(builder, at);
  static_cast<void>(extent(0, at));
  Point origin{as_origin(Int(start.expand(builder, index_type)))};
  const Int end = as_index(Int(stop.expand(builder, index_type)));
  const std::optional<std::int64_t> first = known_index(origin.front(), at);
  const std::optional<std::int64_t> last = known_index(end, at);
  if (const std::int64_t lowest = std::min(first.value_or(0), last.value_or(0)); lowest < 0) {
    fail(ErrorKind::InvalidKernel, at,
         "a slice cannot start or stop at {}; count from the end with shape(0), or hang over the "
         "edge with tile",
         lowest);
  }
  if (first && last && *last < *first) {
    fail(ErrorKind::InvalidKernel, at,
         "a slice cannot start at {} and stop at {}; give the lower one first", *first, *last);
  }
  Point extents{first && last ? Int(builder.constant(Scalar(*last - *first, index_type)))
                              : end - origin.front()};
  for (const Int& extent : std::span(shape()).subspan(1)) {
    origin.emplace_back(builder.constant(Scalar(0, index_type)));
    extents.push_back(extent);
  }
  return tile(origin, extents);
}

Mapping Mapping::permute(const std::vector<int>& axes, Location at) const {
  std::vector<int> all(shape().size());
  std::iota(all.begin(), all.end(), 0);
  if (!std::ranges::is_permutation(axes, all)) {
    fail(ErrorKind::InvalidKernel, at,
         "this view has {}, and a permutation must name each once, from 0", count_axes(all.size()));
  }
  Point extents;
  for (const int axis : axes) {
    extents.push_back(shape()[axis]);
  }
  const auto map = [=](const Point& coords) {
    Point under;
    for (const int axis : all) {
      under.push_back(coords[std::ranges::find(axes, axis) - axes.begin()]);
    }
    return under;
  };
  Mapping result = through({extents, map});
  result.steps_.back().parallels.assign(axes.begin(), axes.end());
  return result;
}

Mapping Mapping::reshape(const Coords& shape) const {
  const ir::Builder builder = array_.builder();
  const Point extents = expand_shape(shape, builder);
  const std::optional<std::int64_t> from = known_len(this->shape(), shape.location());
  const std::optional<std::int64_t> to = known_len(extents, shape.location());
  if (from && to && *from != *to) {
    fail(ErrorKind::InvalidKernel, shape.location(),
         "cannot reshape {} elements into {}; keep their number, or take a part with slice or tile",
         *from, *to);
  }
  const auto map = [=, under = this->shape()](const Point& coords) {
    return row_major_coords(row_major_position(builder, coords, extents), under);
  };
  Mapping result = through({extents, map});
  if (!extents.empty() && !this->shape().empty()) {
    result.steps_.back().parallels.resize(extents.size());
    result.steps_.back().parallels.back() = static_cast<int>(this->shape().size()) - 1;
  }
  return result;
}

Mapping Mapping::of_cube(const Term& cube) const {
  const ir::Builder builder = array_.builder();
  Mapping result = *this;
  result.array_ =
      builder.append(Op::Remote, {array_, cube.expand(builder, index_type)}, cube.location());
  return result;
}

} // namespace detail
} // namespace kiln
