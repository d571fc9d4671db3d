// As on a GPU, a unit that fails a check skips its access and goes on. Its gang tells the host at
// the end of its turn, since a call at each check would make LLVM's register allocator very slow.
#include "codegen/src/llvm/reports.hpp"

#include "codegen/src/llvm/entry_point.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/ADT/SmallVectorExtras.h>

namespace kiln::detail::native {
namespace {

using llvm::Value;

/// A failed check, as it waits in the workspace.
struct Note {
  /// 0 if there is none.
  std::uint64_t units;
  std::int64_t instruction;
  std::int64_t start;
  /// The subscript and the array's length, for each unit of the gang.
  std::array<std::int64_t, plane_units> indices;
  std::array<std::int64_t, plane_units> lengths;
};

void call_host(Lowering& out, std::size_t field, Values more) {
  llvm::SmallVector<Value*, 8> arguments{out.launch()};
  arguments.append(more.begin(), more.end());
  const auto types = llvm::map_to_vector(arguments, [](Value* value) { return value->getType(); });
  out.b.CreateCall(llvm::FunctionType::get(out.b.getVoidTy(), types, /*isVarArg=*/false),
                   out.read_launch(out.b.getPtrTy(), field), arguments);
}

Value* field_of(Builder& b, Value* note, std::size_t offset) {
  return b.CreatePtrAdd(note, b.getInt64(offset));
}

/// The active units for which `holds` is false.
Value* failing(Lowering& out, Value* holds) {
  return out.b.CreateAnd(out.mask_of(out.b.CreateNot(holds)), out.mask);
}

/// With no faulty unit, it changes nothing. The index and the length are one for the gang, or one
/// for each unit.
void note_fault(Lowering& out, ValueId id, Value* faulty, Value* index, Value* start,
                Value* length) {
  Builder& b = out.b;
  if (!out.notes_offset) {
    out.notes_offset = out.reserve(2 * sizeof(Note));
  }
  Value* first = out.in_workspace(*out.notes_offset);
  out.add_to_mask(out.faulted, faulty);
  // Later faults go to a second note, which nobody reads.
  Value* is_first = b.CreateIsNull(b.CreateLoad(b.getInt64Ty(), first));
  Value* note = b.CreateSelect(is_first, first, field_of(b, first, sizeof(Note)));
  const auto write = [&](std::size_t offset, Value* value) {
    out.store(b.CreateSExt(value, shaped_as(value, b.getInt64Ty())), field_of(b, note, offset));
  };
  const auto each = [&](Value* x) { return x->getType()->isVectorTy() ? x : out.ramp(x, 0); };
  write(offsetof(Note, units), b.CreateZExt(faulty, b.getInt64Ty()));
  write(offsetof(Note, instruction), out.site(id));
  write(offsetof(Note, start), start);
  write(offsetof(Note, indices), each(index));
  write(offsetof(Note, lengths), each(length));
}

/// Notes the active units for which `holds` is false, and gives the mask of the others.
Value* require(Lowering& out, ValueId id, Value* holds, Value* index, Value* start, Value* length) {
  Value* faulty = failing(out, holds);
  out.if_rarely(out.b.CreateIsNotNull(faulty),
                [&] { note_fault(out, id, faulty, index, start, length); });
  return out.b.CreateAnd(out.mask_of(holds), out.mask);
}

/// The bounds check of a signed ramp. The units are tested one by one only if an end is out of
/// range.
Value* require_of_ramp(Lowering& out, ValueId access, ValueId ramp, Value* start, Value* length) {
  Builder& b = out.b;
  Value* first = b.CreateSub(out.value(ramp), start);
  Value* last =
      b.CreateAdd(first, integer_like(first, out.spread(ramp).stride * (out.gangs.size - 1)));
  Value* is_inside = b.CreateAnd(b.CreateICmpULT(first, length), b.CreateICmpULT(last, length));
  llvm::BasicBlock* usual = b.GetInsertBlock();
  llvm::BasicBlock* rare = nullptr;
  Value* passing = nullptr;
  out.if_rarely(b.CreateNot(is_inside), [&] {
    Value* index = out.per_unit(ramp);
    Value* holds = b.CreateICmpULT(b.CreateSub(index, out.ramp(start, 0)), out.ramp(length, 0));
    note_fault(out, access, failing(out, holds), index, start, length);
    passing = b.CreateAnd(out.mask_of(holds), out.mask);
    rare = b.GetInsertBlock();
  });
  llvm::PHINode* units = b.CreatePHI(out.mask->getType(), 2);
  units->addIncoming(out.mask, usual);
  units->addIncoming(passing, rare);
  return units;
}

} // namespace

Value* check_subscript(Lowering& out, ValueId access) {
  Builder& b = out.b;
  const ValueId array = out.function[access].operands[0];
  const ValueId id = out.function[access].operands[1];
  const StorageType dtype = out.type_of(id).dtype;
  const StorageType wide = size_of(dtype) == 8 ? i64 : out.function.header.index_dtype;
  llvm::Type* type = element_type(b, wide);

  Value* start = llvm::ConstantInt::get(type, 0);
  Value* length = nullptr;
  if (is_tensor(out.type_of(array))) {
    const TensorSlot& slot = out.signature.tensors[out.signature.position[index_of(array)]];
    length = b.CreateSExt(out.scalar_slot(slot.length.value()), type); // NOLINT(*-optional-access)
    start = slot.start ? b.CreateSExt(out.scalar_slot(*slot.start), type) : start;
  } else {
    length = llvm::ConstantInt::get(type, out.function[array].attributes[0]);
  }
  if (const int covered = subscripts_covered(out.function, out.function[access]); covered > 1) {
    length = b.CreateBinaryIntrinsic(llvm::Intrinsic::usub_sat, length,
                                     integer_like(length, covered - 1));
  }

  if (out.spread(id).is_ramp() && dtype == wide) {
    return require_of_ramp(out, access, id, start, length);
  }
  const bool is_uniform = out.spread(id).is_uniform();
  const auto each = [&](Value* bound) { return is_uniform ? bound : out.ramp(bound, 0); };
  Value* index = convert(b, is_uniform ? out.value(id) : out.per_unit(id), dtype, wide);
  // A huge unsigned subscript must not pass for one before the first element.
  Value* counted = has_sign(dtype) ? b.CreateSub(index, each(start)) : index;
  Value* limit = has_sign(dtype) ? length : b.CreateAdd(length, start);
  return require(out, access, b.CreateICmpULT(counted, each(limit)), index, start, length);
}

void check_divisor(Lowering& out, ValueId division) {
  const ValueId divisor = out.function[division].operands[1];
  const int lanes = out.function[divisor].type.lanes;
  const bool is_uniform = out.spread(divisor).is_uniform();
  Value* nonzero = out.b.CreateIsNotNull(is_uniform ? out.value(divisor) : out.per_unit(divisor));
  Value* holds = nullptr;
  for (int lane = 0; lane < lanes; ++lane) {
    Value* one = out.pick(nonzero, is_uniform ? 1 : out.gangs.size,
                          [&](int unit) { return (unit * lanes) + lane; });
    holds = holds == nullptr ? one : out.b.CreateAnd(holds, one);
  }
  Value* zero = out.b.getInt64(0);
  require(out, division, holds, zero, zero, zero);
}

void clear_fault(Lowering& out) {
  if (out.notes_offset) {
    out.b.CreateStore(out.b.getInt64(0), out.in_workspace(*out.notes_offset));
  }
}

void report_fault(Lowering& out) {
  if (!out.notes_offset) {
    return;
  }
  Builder& b = out.b;
  Value* note = out.in_workspace(*out.notes_offset);
  const auto read = [&](std::size_t offset, Value* element) {
    return b.CreateLoad(b.getInt64Ty(),
                        b.CreateGEP(b.getInt64Ty(), field_of(b, note, offset), element));
  };
  Value* only = b.getInt64(0);
  Value* units = read(offsetof(Note, units), only);
  out.if_rarely(b.CreateIsNotNull(units), [&] {
    Value* unit = b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, units, b.getTrue());
    call_host(out, offsetof(LaunchBlock, report_fault),
              {read(offsetof(Note, instruction), only), out.cube,
               b.CreateAdd(first_unit(out, b.getInt64Ty()), unit),
               read(offsetof(Note, indices), unit), read(offsetof(Note, start), only),
               read(offsetof(Note, lengths), unit)});
    clear_fault(out);
  });
}

void lower_bounded(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const llvm::ArrayRef<ValueId> operands = out.function[id].operands;
  Value* offset = out.in_form_of(id, operands[0], 1);
  Value* index = out.in_form_of(id, operands[1], 1);
  Value* length = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, out.in_form_of(id, operands[2], 1),
                                          integer_like(index, 0));
  Value* holds = b.CreateICmpULT(index, length);
  require(out, id, holds, index, b.getInt64(0), length);
  // No array has the lowest index, so the access that follows is skipped too.
  const std::uint64_t lowest = std::uint64_t{1} << (index->getType()->getScalarSizeInBits() - 1);
  out.define(id, b.CreateSelect(holds, offset, integer_like(offset, lowest)));
}

void lower_assert(Lowering& out, ValueId id) {
  Value* zero = out.b.getInt64(0);
  require(out, id, out.value(out.function[id].operands[0]), zero, zero, zero);
}

void lower_print(Lowering& out, ValueId id) {
  Builder& b = out.b;
  Value* words = out.scratch(Scratch::Result);
  out.for_each_unit(out.mask, [&](Value* unit) {
    std::uint64_t count = 0;
    for (const ValueId operand : out.function[id].operands) {
      const Type type = out.type_of(operand);
      Value* all = out.scratch(Scratch::First);
      out.store(out.per_unit(operand), all);
      Value* own = out.load(out.unit_type(type), out.address_of(all, type, unit));
      out.store(b.CreateZExt(bits_of(b, own), shaped_as(own, b.getInt64Ty())),
                b.CreateConstGEP1_64(b.getInt64Ty(), words, count));
      count += type.lanes;
    }
    call_host(out, offsetof(LaunchBlock, print), {b.getInt64(index_of(id)), words});
  });
}

} // namespace kiln::detail::native
