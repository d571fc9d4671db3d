// The work across a vector's lanes. It is all made of `extract` and `join`, which cost a GPU
// nothing.
#include "ir/src/fail.hpp"
#include "ir/src/function.hpp"

#include <kiln/frontend/approx.hpp>
#include <kiln/frontend/vectors.hpp>

#include <span>

namespace kiln::detail {
namespace {

/// Extracts a lane even from a scalar, so that a trace tells `lane_sum(x)` from `x`. A pass removes
/// that instruction.
ir::Value extract(const ir::Value& x, std::int64_t lane, Location at) {
  return x.builder().append(Op::Extract, {x}, {.attributes = {lane}}, at);
}

std::vector<ir::Value> extract_range(const ir::Value& x, int start, int stop, Location at) {
  std::vector<ir::Value> lanes;
  for (int lane = start; lane < stop; ++lane) {
    lanes.push_back(extract(x, lane, at));
  }
  return lanes;
}

ir::Value reduce_in_pairs(Op op, std::span<const ir::Value> lanes, Location at) {
  const std::size_t half = lanes.size() / 2;
  if (half == 0) {
    return lanes.front();
  }
  return lanes.front().builder().append(
      op,
      {reduce_in_pairs(op, lanes.first(half), at), reduce_in_pairs(op, lanes.subspan(half), at)},
      at);
}

ir::Value choose_at(const Term& index, int lane, const ir::Value& there,
                    const ir::Value& elsewhere) {
  const Location at = index.location();
  return there.builder().append(Op::Select,
                                {apply(Op::Equal, {index, {lane, at}}), there, elsewhere}, at);
}

} // namespace

ir::Value expand_join(const std::vector<ir::Value>& parts, Location at) {
  if (parts.empty()) {
    fail(ErrorKind::InvalidKernel, at, "a vector has 1 to {} lanes, not 0", max_lanes);
  }
  return parts.size() == 1 ? parts.front() : parts.front().builder().append(Op::Join, parts, at);
}

ir::Value expand_lane(const ir::Value& x, const Term& index) {
  const Location at = index.location();
  if (index.value() == nullptr) {
    return extract(x, index.literal().as<std::int64_t>(), at);
  }
  ir::Value chosen = extract(x, 0, at);
  for (int lane = 1; lane < x.type().lanes; ++lane) {
    chosen = choose_at(index, lane, extract(x, lane, at), chosen);
  }
  return chosen;
}

ir::Value expand_with_lane(const ir::Value& x, const Term& index, const Term& value) {
  const Location at = index.location();
  const ir::Value scalar = value.expand(x.builder(), x.type().dtype);
  if (scalar.type() != Type{.dtype = x.type().dtype}) {
    fail(ErrorKind::InvalidKernel, at, "a lane of {} cannot hold {}; give it one {}",
         to_string(x.type()), to_string(scalar.type()), name_of(x.type().dtype));
  }
  std::vector<ir::Value> lanes = extract_range(x, 0, x.type().lanes, at);
  if (index.value() == nullptr) {
    expand_lane(x, index); // Refuses a lane that the vector lacks.
    lanes[index.literal().as<std::size_t>()] = scalar;
  } else {
    for (int lane = 0; lane < x.type().lanes; ++lane) {
      lanes[lane] = choose_at(index, lane, scalar, lanes[lane]);
    }
  }
  return expand_join(lanes, at);
}

ir::Value expand_lane_slice(const ir::Value& x, int start, int stop, Location at) {
  return expand_join(extract_range(x, start, stop, at), at);
}

ir::Value expand_lane_reduce(Op op, const ir::Value& x, Location at) {
  return reduce_in_pairs(op, extract_range(x, 0, x.type().lanes, at), at);
}

namespace {

ir::Value append_dot(const Term& a, const Term& b, const Term& total, StorageType dtype,
                     const ir::Details& details) {
  const ir::Value* vector = a.value() != nullptr ? a.value() : b.value();
  if (vector == nullptr) {
    fail(ErrorKind::InvalidKernel, a.location(), "dot takes vectors, and is given two literals");
  }
  const ir::Builder builder = vector->builder();
  return builder.append(Op::Dot,
                        {a.expand_as(builder, vector->type()), b.expand_as(builder, vector->type()),
                         total.expand(builder, dtype)},
                        details, a.location());
}

} // namespace

ir::Value expand_dot(const Term& a, const Term& b, const Term& total, StorageType dtype) {
  return append_dot(a, b, total, dtype, {});
}

ir::Value expand_approx_dot(const Term& a, const Term& b, const Term& total) {
  return append_dot(a, b, total, f32, {.attributes = {1}});
}

} // namespace kiln::detail
