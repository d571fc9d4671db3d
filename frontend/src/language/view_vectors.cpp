// Moves a vector to or from a view: at once where it can, and else a lane at a time.
#include "ir/src/fail.hpp"
#include "ir/src/function.hpp"

#include <kiln/frontend/math.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/vectors.hpp>

namespace kiln::detail {

void Mapping::if_neighbours(std::size_t step, const std::vector<Int>& first, int axis, int lanes,
                            const MoveVector& whole) const {
  const Step& own = steps_[step];
  const Scope s(array_.builder());
  const Bool fits = is_inside(step, first) & (first[axis] <= own.reach[axis] - lanes);
  if (step == 0) {
    s.if_(fits & (Buffer<Number>(array_).stride(axis) == 1), [&] { whole(subscript(first)); });
  } else if (const std::optional<int> under =
                 own.parallels.empty() ? std::nullopt : own.parallels[axis]) {
    s.if_(fits, [&] {
      if_neighbours(step - 1, expand_at(step - 1, own.map(first), {}), *under, lanes, whole);
    });
  }
}

void Mapping::move_vector(const Coords& first, int lanes, const MoveVector& whole,
                          const MoveLanes& by_lane) const {
  const Coords origin(first.expand_origin(array_.builder()), first.location());
  const std::vector<Int> start = expand_at(steps_.size() - 1, origin, first.location());
  if (start.empty() || array_.type().lanes != 1) {
    fail(ErrorKind::InvalidKernel, first.location(),
         "a vector lies along the last axis of a view of single elements, and this one {}",
         start.empty() ? "has no axis; subscript it" : "is vectorized; drop that, or subscript it");
  }
  const Scope s(array_.builder());
  Var is_left = s.constant(true, boolean);
  if (is_tensor(array_.type())) {
    if_neighbours(steps_.size() - 1, start, static_cast<int>(start.size()) - 1, lanes,
                  [&](const Int& subscript) {
                    whole(subscript);
                    is_left = false;
                  });
  }
  s.if_(is_left, [&] {
    // Past the end, adding a lane could overflow.
    const Int column = min(start.back(), steps_.back().reach.back());
    std::vector<Coords> each;
    for (int k = 0; k < lanes; ++k) {
      std::vector<Int> coords(start.begin(), start.end() - 1);
      coords.push_back(column + k);
      each.emplace_back(coords, first.location());
    }
    by_lane(each);
  });
}

ir::Value Mapping::read_vector(const Coords& first, int lanes, const Term& fallback,
                               CacheHint hint) const {
  const ir::Builder builder = array_.builder();
  const Location at = first.location();
  const Attribution attribution(builder, at);
  const ir::Type type{.dtype = array_.type().dtype, .lanes = lanes};
  const Term outside(fallback.expand_as(builder, array_.type()), at);
  const ir::Value result = builder.append(Op::Var, {outside.expand_as(builder, type)});
  const auto whole = [&](const Int& subscript) {
    builder.append(Op::Set,
                   {result, Element(array_, term(subscript, at)).load_vector(lanes, hint)});
  };
  move_vector(first, lanes, whole, [&](const std::vector<Coords>& each) {
    std::vector<ir::Value> parts;
    parts.reserve(each.size());
    for (const Coords& coords : each) {
      parts.push_back(read_or(coords, outside, hint));
    }
    builder.append(Op::Set, {result, expand_join(parts, at)});
  });
  return builder.append(Op::Get, {result});
}

void Mapping::write_vector(const Coords& first, const Term& value, CacheHint hint) const {
  const ir::Builder builder = array_.builder();
  const Location at = first.location();
  const Attribution attribution(builder, at);
  const ir::Value vector = value.expand(builder, array_.type().dtype);
  const auto whole = [&](const Int& subscript) {
    Element(array_, term(subscript, at)).store_vector({vector, at}, hint);
  };
  move_vector(first, vector.type().lanes, whole, [&](const std::vector<Coords>& each) {
    for (int k = 0; const Coords& coords : each) {
      write_if_inside(coords, {expand_lane(vector, {k++, at}), at}, hint);
    }
  });
}

} // namespace kiln::detail
