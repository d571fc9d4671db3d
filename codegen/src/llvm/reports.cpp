// As on a GPU, a unit that fails a check skips its access and goes on.
#include "codegen/src/llvm/reports.hpp"

#include "codegen/src/llvm/entry_point.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <llvm/ADT/SmallVectorExtras.h>

namespace kiln::detail::native {
namespace {

using llvm::Value;

void call_host(Lowering& out, std::size_t field, ValueId id, Values more) {
  llvm::SmallVector<Value*, 8> arguments{out.launch(), out.b.getInt64(index_of(id))};
  arguments.append(more.begin(), more.end());
  const auto types = llvm::map_to_vector(arguments, [](Value* value) { return value->getType(); });
  out.b.CreateCall(llvm::FunctionType::get(out.b.getVoidTy(), types, false),
                   out.read_launch(out.b.getPtrTy(), field), arguments);
}

/// One of `values`, which are one for the gang or one for each unit, as a signed i64.
Value* of_unit(Lowering& out, Value* values, Value* unit) {
  Value* own = values->getType()->isVectorTy() ? out.b.CreateExtractElement(values, unit) : values;
  return out.b.CreateSExt(own, out.b.getInt64Ty());
}

/// Reports the first active unit for which `holds` is false, and gives the mask of the others.
Value* require(Lowering& out, ValueId id, Value* holds, Value* index, Value* start, Value* length) {
  Builder& b = out.b;
  Value* faulty = b.CreateAnd(out.mask_of(b.CreateNot(holds)), out.mask);
  out.if_rarely(b.CreateIsNotNull(faulty), [&] {
    out.add_to_mask(out.faulted, faulty);
    Value* unit = b.CreateBinaryIntrinsic(llvm::Intrinsic::cttz,
                                          b.CreateZExt(faulty, b.getInt64Ty()), b.getTrue());
    call_host(out, offsetof(LaunchBlock, report_fault), id,
              {out.cube, b.CreateAdd(first_unit(out, b.getInt64Ty()), unit),
               of_unit(out, index, unit), of_unit(out, start, unit), of_unit(out, length, unit)});
  });
  return b.CreateXor(faulty, out.mask);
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
    length = b.CreateSExt(out.read_scalar(slot.length.value()), type); // NOLINT(*-optional-access)
    start = slot.start ? b.CreateSExt(out.read_scalar(*slot.start), type) : start;
  } else {
    length = llvm::ConstantInt::get(type, out.function[array].attributes[0]);
  }

  const bool is_uniform = out.spread(id).is_uniform();
  const auto each = [&](Value* bound) { return is_uniform ? bound : out.ramp(bound, 0); };
  Value* index = convert(b, is_uniform ? out.value(id) : out.per_unit(id), dtype, wide);
  // A huge unsigned subscript must not pass for one before the first element.
  Value* counted = has_sign(dtype) ? b.CreateSub(index, each(start)) : index;
  Value* limit = has_sign(dtype) ? length : b.CreateAdd(length, start);
  return require(out, access, b.CreateICmpULT(counted, each(limit)), index, start, length);
}

void lower_bounded(Lowering& out, ValueId id) {
  Builder& b = out.b;
  const llvm::ArrayRef<ValueId> operands = out.function[id].operands;
  if (!is_checked(out.function[id])) {
    return out.define(id, out.value(operands[0]));
  }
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
    call_host(out, offsetof(LaunchBlock, print), id, {words});
  });
}

} // namespace kiln::detail::native
