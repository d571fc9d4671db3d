// Positions, shared memory, synchronisation and loops.
#include <kiln/frontend/scope.hpp>

namespace kiln {
namespace {

Int position(const ir::Builder& builder, ir::Op op, Axis axis, Location at) {
  return Int(builder.append(op, {}, {.attributes = {static_cast<std::int64_t>(axis)}}, at));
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
  return Operand<Kind::Int>(unit_pos(Axis::All, at), at) /
         constant(plane_size(), index_type, 1, at);
}

Int Scope::unit_pos_in_plane(Location at) const {
  return Operand<Kind::Int>(unit_pos(Axis::All, at), at) %
         constant(plane_size(), index_type, 1, at);
}

void Scope::barrier(Location at) const { builder_.append(ir::Op::Barrier, {}, at); }

void Scope::fence(Location at) const { builder_.append(ir::Op::Fence, {}, at); }

ir::Value Scope::declare_shared(StorageType dtype, std::int64_t length,
                                const SharedOptions& options, Location at) const {
  return builder_.append(ir::Op::Shared, {},
                         {.type = {.dtype = dtype, .lanes = options.vector_size},
                          .attributes = {length},
                          .name = options.name},
                         at);
}

void Scope::yield(const detail::Term& value, ir::Type type) const {
  builder_.append(ir::Op::Yield, {value.expand_as(builder_, type)}, value.location());
}

Range::Range(const ir::Builder& builder, std::initializer_list<detail::Term> bounds, Location at)
    : at_(at) {
  StorageType dtype = index_type;
  for (const detail::Term& bound : bounds) {
    dtype = bound.value() != nullptr ? bound.value()->type().dtype : dtype;
  }
  for (const detail::Term& bound : bounds) {
    bounds_.push_back(bound.expand(builder, dtype));
  }
}

Range::Iterator Range::begin() const {
  const ir::Builder builder = bounds_.front().builder();
  const ir::Value counter = builder.append(ir::Op::For, bounds_, at_);
  builder.enter(counter);
  return Iterator(counter);
}

} // namespace kiln
