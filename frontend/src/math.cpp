// Conversions, and the work across a vector's lanes.
#include <kiln/frontend/math.hpp>

namespace kiln::detail {
namespace {

ir::Value sum_lanes(const ir::Value& x, int first, int count, Location at) {
  if (count == 1) {
    return expand_lane(x, first, at);
  }
  const int half = count / 2;
  return x.builder().append(
      ir::Op::Add, {sum_lanes(x, first, half, at), sum_lanes(x, first + half, count - half, at)},
      at);
}

} // namespace

ir::Value retype(ir::Op op, const ir::Value& x, ir::Type type, Location at) {
  const bool is_same =
      op == ir::Op::Splat ? type.lanes == x.type().lanes : type.dtype == x.type().dtype;
  return is_same ? x : x.builder().append(op, {x}, {.type = type}, at);
}

ir::Value expand_widen(const ir::Value& x, Location at) {
  const StorageType dtype = x.type().dtype;
  const bool is_narrow = kind_of(dtype) == Kind::Float && size_of(dtype) < size_of(f32);
  return is_narrow ? retype(ir::Op::Cast, x, {.dtype = f32}, at) : x;
}

ir::Value expand_lane(const ir::Value& x, int lane, Location at) {
  if (x.type().lanes == 1 && lane == 0) {
    return x;
  }
  return x.builder().append(ir::Op::Extract, {x}, {.attributes = {lane}}, at);
}

ir::Value expand_lane_sum(const ir::Value& x, Location at) {
  return sum_lanes(x, 0, x.type().lanes, at);
}

} // namespace kiln::detail
