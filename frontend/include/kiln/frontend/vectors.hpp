// Building vectors, taking them apart, and working across their lanes.
#pragma once

#include <kiln/frontend/functions.hpp>
#include <kiln/frontend/var.hpp>

#include <deque>
#include <vector>

namespace kiln {
namespace detail {

KILN_API ir::Value expand_join(const std::vector<ir::Value>& parts, Location at);
KILN_API ir::Value expand_lane(const ir::Value& x, const Term& index);
KILN_API ir::Value expand_with_lane(const ir::Value& x, const Term& index, const Term& value);
KILN_API ir::Value expand_lane_slice(const ir::Value& x, int start, int stop, Location at);
KILN_API ir::Value expand_lane_reduce(ir::Op op, const ir::Value& x, Location at);
KILN_API ir::Value expand_dot(const Term& a, const Term& b, const Term& total, StorageType dtype);

/// A part of a `join`, which is read where it stands in the braces.
template <Kind K> struct JoinPart {
  template <ExpressionOf<K> T>
  JoinPart(T&& part, Location at = Location::current()) // NOLINT(*-reference-overload)
      : value(std::forward<T>(part).expand_read(at)) {}
  ir::Value value;
};

template <Kind K> Handle<K> join_parts(std::initializer_list<JoinPart<K>> parts, Location at) {
  std::vector<ir::Value> values;
  for (const JoinPart<K>& part : parts) {
    values.push_back(part.value);
  }
  return Handle<K>(expand_join(values, at));
}

} // namespace detail

/// A vector with a scalar in each of its lanes.
template <Expression T> auto splat(T&& x, int lanes, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::retype(ir::Op::Splat, std::forward<T>(x).expand_read(at), {.lanes = lanes}, at));
}

/// A vector of all the lanes of some scalars and vectors, in order.
template <Kind K>
Handle<K> join(const std::vector<Handle<K>>& parts, Location at = Location::current()) {
  std::vector<ir::Value> values;
  values.reserve(parts.size());
  for (const Handle<K>& part : parts) {
    values.push_back(part.value());
  }
  return Handle<K>(detail::expand_join(values, at));
}

/// Joins parts that are listed in braces, as in `join({x, y, z})`.
template <Kind K>
Handle<K> join(std::initializer_list<Handle<K>> parts, Location at = Location::current()) {
  return join(std::vector(parts), at);
}

/// Joins parts of which some are variables or elements, as in `join({sum, x[i]})`.
inline Float join(std::initializer_list<detail::JoinPart<Kind::Float>> parts,
                  Location at = Location::current()) {
  return detail::join_parts(parts, at);
}
inline Int join(std::initializer_list<detail::JoinPart<Kind::Int>> parts,
                Location at = Location::current()) {
  return detail::join_parts(parts, at);
}
inline Bool join(std::initializer_list<detail::JoinPart<Kind::Bool>> parts,
                 Location at = Location::current()) {
  return detail::join_parts(parts, at);
}

/// Joins the values of the variables that `vars` gives.
template <class H> H join(const std::deque<Var<H>>& parts, Location at = Location::current()) {
  std::vector<H> values;
  values.reserve(parts.size());
  for (const Var<H>& part : parts) {
    values.push_back(part.get(at));
  }
  return join(values, at);
}

/// One lane of a vector. An `Int` index costs a select for each lane, and gives lane 0 if it is
/// out of range.
template <Expression T> auto lane(T&& x, Operand<Kind::Int> index) {
  return detail::HandleFor<T>(
      detail::expand_lane(std::forward<T>(x).expand_read(index.location()), index));
}

/// The vector with one lane replaced. An `Int` index that is out of range replaces none.
template <Expression T>
auto with_lane(T&& x, Operand<Kind::Int> index, Operand<detail::kind_in<T>> value) {
  return detail::HandleFor<T>(
      detail::expand_with_lane(std::forward<T>(x).expand_read(index.location()), index, value));
}

/// The lanes from `start` to before `stop`.
template <Expression T>
auto lane_slice(T&& x, int start, int stop, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_lane_slice(std::forward<T>(x).expand_read(at), start, stop, at));
}

/// The sum of a vector's lanes, added in pairs.
template <Expression T> auto lane_sum(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_lane_reduce(ir::Op::Add, std::forward<T>(x).expand_read(at), at));
}

/// The least lane.
template <Expression T> auto lane_min(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_lane_reduce(ir::Op::Min, std::forward<T>(x).expand_read(at), at));
}

/// The greatest lane.
template <Expression T> auto lane_max(T&& x, Location at = Location::current()) {
  return detail::HandleFor<T>(
      detail::expand_lane_reduce(ir::Op::Max, std::forward<T>(x).expand_read(at), at));
}

/// Whether every lane holds.
template <detail::ExpressionOf<Kind::Bool> T>
Bool lane_all(T&& x, Location at = Location::current()) {
  return Bool(detail::expand_lane_reduce(ir::Op::And, std::forward<T>(x).expand_read(at), at));
}

/// Whether some lane holds.
template <detail::ExpressionOf<Kind::Bool> T>
Bool lane_any(T&& x, Location at = Location::current()) {
  return Bool(detail::expand_lane_reduce(ir::Op::Or, std::forward<T>(x).expand_read(at), at));
}

/// `total` plus the product of each pair of lanes, in order, all in the dtype of `total`. Floats
/// round once for each lane, and integers wrap. Bytes into 32 bits go four to an instruction.
template <Expression T> auto dot(Operand<Kind::Number> a, Operand<Kind::Number> b, T&& total) {
  const ir::Value start = std::forward<T>(total).expand_read(a.location());
  return detail::HandleFor<T>(detail::expand_dot(a, b, {start, a.location()}, start.type().dtype));
}

/// The sum of the products of each pair of lanes, from a zero of `dtype`.
template <Kind K> Handle<K> dot(Operand<Kind::Number> a, Operand<Kind::Number> b, DType<K> dtype) {
  return Handle<K>(detail::expand_dot(a, b, {0, a.location()}, dtype));
}

} // namespace kiln
