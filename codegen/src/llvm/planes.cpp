// Shuffles and votes. A plane that is one gang does them in registers. Otherwise its gangs post
// their values in the workspace, and meet.
#include "codegen/src/llvm/accesses.hpp"
#include "codegen/src/llvm/barriers.hpp"
#include "codegen/src/llvm/statements.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

/// Gives an array with the `value` of each unit of this plane.
Value* post_to_plane(Lowering& out, ValueId value) {
  Builder& b = out.b;
  const Type type = out.type_of(value);
  if (!splits_planes(out)) {
    Value* board = out.scratch(Scratch::Second);
    out.store(out.per_unit(value), board);
    return board;
  }
  // Two boards take turns, since a gang may post again while another is still reading.
  const std::uint64_t units = llvm::alignTo(out.function.header.cube_dim.count(), plane_units);
  Value* boards = out.in_workspace(out.reserve(2 * units * size_of(type.dtype) * type.lanes));
  Value* turn = b.CreateZExt(b.CreateAnd(plane_barrier_count(out), 1), b.getInt64Ty());
  Value* first = b.CreateMul(turn, b.getInt64(units));
  Value* place = b.CreateAdd(first, first_unit(out, b.getInt64Ty()));
  Value* posted = out.per_unit(value);
  out.store(posted, out.address_of(boards, type, place));
  sync_plane(out);
  return out.address_of(boards, type, b.CreateAnd(place, ~std::uint64_t{plane_units - 1}));
}

/// Each unit's position in its plane, as an i32.
Value* units_in_plane(Lowering& out) {
  Builder& b = out.b;
  return out.ramp(splits_planes(out) ? b.CreateAnd(first_unit(out, b.getInt32Ty()), plane_units - 1)
                                     : b.getInt32(0),
                  1);
}

/// The units that this plane has, as an i32.
Value* plane_length(Lowering& out) {
  Builder& b = out.b;
  const auto units = static_cast<std::uint32_t>(out.function.header.cube_dim.count());
  if (units < plane_units || units % plane_units == 0) {
    return b.getInt32(std::min<std::uint32_t>(units, plane_units));
  }
  Value* is_whole = b.CreateICmpULT(first_unit(out, b.getInt32Ty()),
                                    b.getInt32(units / plane_units * plane_units));
  return b.CreateSelect(is_whole, b.getInt32(plane_units), b.getInt32(units % plane_units));
}

/// The unit of the plane that each one reads from.
Value* shuffle_sources(Lowering& out, const Instruction& shuffle) {
  Builder& b = out.b;
  Value* own = units_in_plane(out);
  Value* by = b.CreateAnd(b.CreateZExtOrTrunc(out.per_unit(shuffle.operands[1]), own->getType()),
                          plane_units - 1);
  Value* source = by;
  if (shuffle.op == Op::ShuffleXor) {
    source = b.CreateXor(own, by);
  } else if (shuffle.op == Op::ShuffleUp) {
    source = b.CreateSub(own, by);
  } else if (shuffle.op == Op::ShuffleDown) {
    source = b.CreateAdd(own, by);
  }
  return b.CreateSelect(b.CreateICmpULT(source, out.ramp(plane_length(out), 0)), source, own);
}

/// The value of one unit of a gang that is a whole plane.
Value* broadcast(Lowering& out, const Instruction& shuffle) {
  Builder& b = out.b;
  const Type type = out.function.lowered(shuffle.type);
  Value* all = out.per_unit(shuffle.operands[0]);
  Value* unit = b.CreateAnd(b.CreateZExtOrTrunc(out.value(shuffle.operands[1]), b.getInt32Ty()),
                            plane_units - 1);
  if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(unit)) {
    const int first = static_cast<int>(known->getZExtValue()) * type.lanes;
    return out.pick(all, type.lanes, [&](int lane) { return first + lane; });
  }
  Value* board = out.scratch(Scratch::Second);
  out.store(all, board);
  return out.load(out.unit_type(type), out.address_of(board, type, unit));
}

} // namespace

void lower_shuffle(Lowering& out, ValueId id) {
  const ValueId shuffled = out.function[id].operands[0];
  const Type type = out.type_of(id);
  if (out.spread(id).is_uniform() && out.gangs.size > 1) {
    return out.define(id, broadcast(out, out.function[id]));
  }
  const auto* known = llvm::dyn_cast<llvm::Constant>(shuffle_sources(out, out.function[id]));
  if (known != nullptr && out.gangs.size > 1) {
    return out.define(id, out.pick(out.per_unit(shuffled), out.gangs.size * type.lanes, [&](int i) {
      const auto* source =
          llvm::cast<llvm::ConstantInt>(known->getAggregateElement(i / type.lanes));
      return (static_cast<int>(source->getZExtValue()) * type.lanes) + (i % type.lanes);
    }));
  }
  Value* board = post_to_plane(out, shuffled);
  // The sources are computed again, so that they need not be kept across the barrier.
  out.define(id, load_per_unit(out, {.array = board,
                                     .type = type,
                                     .subscript = shuffle_sources(out, out.function[id]),
                                     .spread = out.spread(id),
                                     .units = out.mask}));
}

void lower_ballot(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const ValueId vote = out.function[id].operands[0];
  if (!splits_planes(out)) {
    return out.define(
        id, b.CreateZExt(b.CreateAnd(out.mask_of(out.value(vote)), out.mask), b.getInt32Ty()));
  }
  Value* votes = b.CreateFreeze(
      out.load(out.unit_type({.dtype = boolean, .lanes = plane_units}), post_to_plane(out, vote)));
  Value* present =
      b.CreateLShr(b.getInt32(-1U), b.CreateSub(b.getInt32(plane_units), plane_length(out)));
  out.define(id, b.CreateAnd(b.CreateBitCast(votes, b.getInt32Ty()), present));
}

void lower_election(Lowering& out, ValueId id) {
  out.define(id, out.b.CreateIsNull(units_in_plane(out)));
}

} // namespace kiln::detail::native
