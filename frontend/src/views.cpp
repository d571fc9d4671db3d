// Follows coordinates through a view's layouts.
#include "ir/src/expansion.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/scope.hpp>

#include <algorithm>
#include <numeric>

namespace kiln {
namespace {

using detail::Attribution;
using detail::fail;
using Point = std::vector<Int>;

/// A 64-bit number that an `index` cannot hold must stay out of range.
Int as_index(const Int& coord) {
  const Int narrowed = cast(coord, index_type);
  if (coord.dtype() != i64 && coord.dtype() != u64) {
    return narrowed;
  }
  return select(cast(narrowed, coord.dtype()) == coord, narrowed, -1);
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

std::vector<Point> Mapping::trace(const Coords& coords) const {
  std::vector<Point> points{coords.expand(array_.builder())};
  for (std::size_t step = steps_.size(); step-- > 0;) {
    require_axes(points.back().size(), steps_[step].shape.size(), coords.location());
    if (step > 0) {
      points.push_back(steps_[step].map(points.back()).expand(array_.builder()));
    }
  }
  return points;
}

Int Mapping::subscript(const Point& coords) const {
  return steps_.front().map(coords).expand(array_.builder()).front();
}

Element Mapping::element(const Coords& coords) const {
  const ir::Builder builder = array_.builder();
  const Attribution attribution(builder, coords.location());
  const std::vector<Point> points = trace(coords);
  ir::Value offset = subscript(points.back()).value();
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Point& extents = steps_[points.size() - 1 - i].shape;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      offset =
          builder.append(Op::Bounded, {offset, points[i][axis].value(), extents[axis].value()});
    }
  }
  return {array_, {offset, coords.location()}};
}

Bool Mapping::contains(const Coords& coords) const {
  const Attribution attribution(array_.builder(), coords.location());
  const std::vector<Point> points = trace(coords);
  ir::Value holds = array_.builder().constant(true);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Point& extents = steps_[points.size() - 1 - i].shape;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      holds = (Bool(holds) & (points[i][axis] >= 0) & (points[i][axis] < extents[axis])).value();
    }
  }
  return Bool(holds);
}

ir::Value Mapping::read_or(const Coords& coords, const Term& fallback, CacheHint hint) const {
  const Scope s(array_.builder());
  const Attribution attribution(s.builder(), coords.location());
  const auto load = [&] {
    return Number(Element(array_, term(subscript(trace(coords).back()), {})).load(hint));
  };
  return s.guard(contains(coords), Number(fallback.expand_as(s.builder(), array_.type())), load)
      .value();
}

void Mapping::write_if_inside(const Coords& coords, const Term& value, CacheHint hint) const {
  const Scope s(array_.builder());
  const Attribution attribution(s.builder(), coords.location());
  s.if_(contains(coords),
        [&] { Element(array_, term(subscript(trace(coords).back()), {})).store(value, hint); });
}

Mapping Mapping::through(const Layout& layout) const {
  Mapping result = *this;
  result.steps_.push_back({layout.shape.expand(array_.builder()), layout.map});
  return result;
}

Mapping Mapping::tile(const Coords& origin, const Coords& shape) const {
  const Point corner = origin.expand(array_.builder());
  require_axes(corner.size(), this->shape().size(), origin.location());
  Mapping result =
      through({shape, [corner](const Point& coords) {
                 Point moved;
                 std::ranges::transform(corner, coords, std::back_inserter(moved), std::plus{});
                 return moved;
               }});
  require_axes(result.shape().size(), corner.size(), shape.location());
  return result;
}

Mapping Mapping::slice(const Term& start, const Term& stop) const {
  const ir::Builder builder = array_.builder();
  const Attribution attribution(builder, start.location());
  static_cast<void>(extent(0, start.location()));
  Point origin{as_index(Int(start.expand(builder, index_type)))};
  Point extents{as_index(Int(stop.expand(builder, index_type))) - origin.front()};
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
  return through({extents, [=](const Point& coords) {
                    Point under;
                    for (const int axis : all) {
                      under.push_back(coords[std::ranges::find(axes, axis) - axes.begin()]);
                    }
                    return under;
                  }});
}

Mapping Mapping::reshape(const Coords& shape) const {
  const ir::Builder builder = array_.builder();
  const Point extents = shape.expand(builder);
  return through({extents, [=, under = this->shape()](const Point& coords) {
                    return row_major_coords(row_major_position(builder, coords, extents), under);
                  }});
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
