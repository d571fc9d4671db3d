// Positions, arrays, synchronisation and output.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/vectors.hpp>
#include <kiln/ir/quote.hpp>

#include <charconv>

namespace kiln {
namespace {

Int position(const ir::Builder& builder, ir::Op op, Axis axis, Location at) {
  return Int(builder.append(op, {}, {.attributes = {static_cast<std::int64_t>(axis)}}, at));
}

std::int64_t extent_along(Dim3 box, Axis axis) {
  return std::array{box.x, box.y, box.z}.at(static_cast<std::size_t>(axis));
}

/// Unlike `Target::named`, it takes the architectures that are older than any that Kiln runs on.
Target needed_target(std::string_view name, Location at) {
  constexpr std::string_view prefix = "sm_";
  Target target{.architecture_specific = name.ends_with('a')};
  if (name.starts_with(prefix)) {
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), target.architecture);
  }
  if (!name.empty() && (target.architecture <= 0 || target.name() != name)) {
    fail(ErrorKind::InvalidKernel, at,
         "inline PTX cannot need {}; name an architecture, such as sm_80 or sm_90a", quote(name));
  }
  return target;
}

} // namespace

Int Scope::unit_pos(Axis axis, Location at) const {
  return position(builder_, ir::Op::UnitPos, axis, at);
}

Int Scope::cube_pos(Axis axis, Location at) const {
  return position(builder_, ir::Op::CubePos, axis, at);
}

Int Scope::cube_count(Axis axis, Location at) const {
  return position(builder_, ir::Op::CubeCount, axis, at);
}

Int Scope::absolute_pos(Axis axis, Location at) const {
  return position(builder_, ir::Op::AbsolutePos, axis, at);
}

Int Scope::plane_pos(Location at) const {
  const Attribution attribution(builder_, at);
  return unit_pos() / plane_size();
}

Int Scope::unit_pos_in_plane(Location at) const {
  const Attribution attribution(builder_, at);
  return unit_pos() % plane_size();
}

Int Scope::cluster_pos(Axis axis, Location at) const {
  const Attribution attribution(builder_, at);
  const Dim3 cubes = cluster_dim();
  if (axis != Axis::All) {
    return cube_pos(axis) / extent_along(cubes, axis);
  }
  const Int row = cluster_pos(Axis::Y) + cube_count(Axis::Y) / cubes.y * cluster_pos(Axis::Z);
  return cluster_pos(Axis::X) + cube_count(Axis::X) / cubes.x * row;
}

Int Scope::cube_pos_in_cluster(Axis axis, Location at) const {
  const Attribution attribution(builder_, at);
  const Dim3 cubes = cluster_dim();
  if (axis != Axis::All) {
    return cube_pos(axis) % extent_along(cubes, axis);
  }
  const Int row = cube_pos_in_cluster(Axis::Y) + cubes.y * cube_pos_in_cluster(Axis::Z);
  return cube_pos_in_cluster(Axis::X) + cubes.x * row;
}

Bool Scope::plane_elect(Location at) const { return Bool(builder_.append(ir::Op::Elect, {}, at)); }

void Scope::plane_barrier(Location at) const { builder_.append(ir::Op::PlaneBarrier, {}, at); }

void Scope::barrier(Location at) const { builder_.append(ir::Op::Barrier, {}, at); }

void Scope::cluster_barrier(Location at) const { builder_.append(ir::Op::ClusterBarrier, {}, at); }

void Scope::set_residency(int cubes, Location at) const {
  builder_.append(ir::Op::Residency, {}, {.attributes = {cubes}}, at);
}

void Scope::fence(MemoryScope scope, Location at) const {
  builder_.append(ir::Op::Fence, {}, {.attributes = {static_cast<std::int64_t>(scope)}}, at);
}

void Scope::break_(Location at) const { builder_.append(ir::Op::Break, {}, at); }

void Scope::continue_(Location at) const { builder_.append(ir::Op::Continue, {}, at); }

void Scope::return_(Location at) const { builder_.append(ir::Op::Return, {}, at); }

void Scope::assert_(Operand<Kind::Bool> condition, const std::string& message) const {
  builder_.append(ir::Op::Assert, {condition.expand(builder_, boolean)}, {.name = message},
                  condition.location());
}

ir::Value Scope::constant_vector(std::initializer_list<Scalar> lanes, StorageType dtype,
                                 Location at) const {
  std::vector<ir::Value> values;
  values.reserve(lanes.size());
  for (const Scalar lane : lanes) {
    values.push_back(detail::Term(lane, at).expand(builder_, dtype));
  }
  return detail::expand_join(values, at);
}

ir::Value Scope::declare(ir::Op op, StorageType dtype, std::int64_t length,
                         const ArrayOptions& options, Location at) const {
  return builder_.append(op, {},
                         {.type = {.dtype = dtype, .lanes = options.vector_size},
                          .attributes = {length},
                          .name = options.name},
                         at);
}

detail::Mapping Scope::declare(ir::Op op, StorageType dtype, std::span<const std::int64_t> shape,
                               const ArrayOptions& options, Location at) const {
  std::int64_t length = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 1 || __builtin_mul_overflow(length, extent, &length)) {
      fail(ErrorKind::InvalidKernel, at, "an array cannot have an axis of length {}", extent);
    }
  }
  return {declare(op, dtype, length, options, at), shape, at};
}

ir::Value Scope::append_ptx(const InlinePtx& ptx, ir::Type result, Portability portability,
                            Location at) const {
  std::vector<ir::Value> operands;
  operands.reserve(ptx.operands.size());
  for (const PtxOperand& operand : ptx.operands) {
    operands.push_back(operand.value());
  }
  const Target needed = needed_target(ptx.needs, at);
  return builder_.append(
      ptx.pure ? ir::Op::PurePtx : ir::Op::Ptx, operands,
      {.type = result,
       .attributes = {needed.architecture, static_cast<std::int64_t>(portability),
                      needed.architecture_specific ? 1 : 0},
       .name = ptx.text},
      at);
}

void Scope::yield(const detail::Term& value, ir::Type type) const {
  builder_.append(ir::Op::Yield, {value.expand_as(builder_, type)}, value.location());
}

} // namespace kiln
