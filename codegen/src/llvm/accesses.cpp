// Loads and stores. Where neighbouring units have neighbouring subscripts, the gang makes one
// access. If the kernel's text does not tell whether they do, the code finds out as it runs.
#include "codegen/src/llvm/accesses.hpp"

#include "codegen/src/llvm/prefetch.hpp"
#include "codegen/src/llvm/reports.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <bit>

namespace kiln::detail::native {
namespace {

using llvm::Value;

constexpr llvm::Align unaligned{};
/// A column takes a few instructions for each unit, so a kernel with more would compile slowly.
constexpr int most_columns = 32;

std::size_t element_bytes(Type type) { return size_of(type.dtype) * type.lanes; }

Value* address_at(Lowering& out, const MemoryAccess& access, Value* subscript) {
  return out.address_of(access.array,
                        {.dtype = access.type.dtype, .lanes = access.type.lanes / access.covered},
                        subscript);
}

Value* each_subscript(Lowering& out, const MemoryAccess& access) {
  return access.spread.is_varying() ? access.subscript
                                    : out.ramp(access.subscript, access.spread.stride);
}

/// LLVM pads an access that fills no register, and its mask with zeros. LLVM 19 loses those zeros
/// when it spills the mask, and the access then reaches past its elements.
bool has_masked_form(const Lowering& out, const MemoryAccess& access) {
  constexpr std::size_t narrowest_register = 16;
  const std::size_t bytes = element_bytes(access.type) * out.gangs.size;
  const bool fills_registers = bytes >= narrowest_register && std::has_single_bit(bytes);
  const int least = out.features.least_masked_bytes;
  return least != 0 && info(access.type.dtype).bytes >= least && fills_registers;
}

/// The first unit's subscript, and whether one access from there serves the gang.
struct Run {
  Value* first;
  Value* serves;
};

Run run_of(Lowering& out, const MemoryAccess& access) {
  Builder& b = out.b;
  Run run{.first = access.subscript,
          .serves = b.getInt1(access.spread.stride == access.covered || out.gangs.size == 1)};
  if (access.spread.is_varying()) {
    Value* part = access.varying_part != nullptr ? access.varying_part : access.subscript;
    Value* first = b.CreateFreeze(b.CreateExtractElement(part, std::uint64_t{0}));
    Value* strays = out.mask_of(b.CreateICmpNE(part, out.ramp(first, access.covered)));
    run.first = access.base != nullptr ? b.CreateAdd(first, access.base) : first;
    run.serves = b.CreateIsNull(b.CreateAnd(strays, access.units));
  }
  if (run.serves != b.getFalse() && (!has_masked_form(out, access) || out.gangs.size == 1)) {
    run.serves = b.CreateAnd(b.CreateICmpEQ(access.units, out.all_units()), run.serves);
  }
  return run;
}

/// Without a masked form, or in a gang of one, `run_of` has required every unit. Some CPUs, such as
/// a Zen 5, stream memory slowly under a mask. Only a tensor streams, so only it is worth a branch.
Value* is_unmasked(Lowering& out, const MemoryAccess& access) {
  if (access.units == out.all_units() || !has_masked_form(out, access) || out.gangs.size == 1) {
    return out.b.getTrue();
  }
  return access.is_in_tensor && !out.is_partial ? out.b.CreateICmpEQ(access.units, out.all_units())
                                                : out.b.getFalse();
}

/// The vector with one integer for each unit's element, if a gather or a scatter takes those.
llvm::Type* word_type(Lowering& out, Type type) {
  const std::size_t bytes = element_bytes(type);
  if (out.gangs.size == 1 || (bytes != 4 && bytes != 8)) {
    return nullptr;
  }
  return out.gang_type({.dtype = bytes == 4 ? u32 : u64});
}

Value* start_of(Lowering& out, const MemoryAccess& access, const Run& run) {
  Value* address = address_at(out, access, run.first);
  if (access.is_in_tensor) {
    prefetch_after(out, address, element_bytes(access.type) * out.gangs.size, access.spread);
  }
  return address;
}

/// A whole gang's scalars, a constant stride apart. Plain loads match Intel's gather, and beat
/// AMD's.
Value* load_column(Lowering& out, const MemoryAccess& access) {
  Value* first = address_at(out, access, access.subscript);
  Value* column = llvm::PoisonValue::get(out.gang_type(access.type));
  for (int unit = 0; unit < out.gangs.size; ++unit) {
    Value* address =
        out.address_of(first, access.type, out.b.getInt64(unit * access.spread.stride));
    column = out.b.CreateInsertElement(column, out.load(out.unit_type(access.type), address), unit);
  }
  return column;
}

Value* gather(Lowering& out, const MemoryAccess& access) {
  if (access.spread.is_ramp() && access.units == out.all_units() && access.type.lanes == 1 &&
      ++out.columns <= most_columns) {
    return load_column(out, access);
  }
  llvm::Type* type = out.gang_type(access.type);
  // The workspace ends with room to spare, so there a narrower element is read as a word and cut.
  const std::size_t bytes = element_bytes(access.type);
  const bool is_cut = bytes <= 2 && !access.is_in_tensor;
  if (llvm::Type* words = word_type(out, is_cut ? Type{.dtype = u32} : access.type);
      words != nullptr && out.features.gathers) {
    Value* addresses = address_at(out, access, each_subscript(out, access));
    Value* loaded =
        out.b.CreateMaskedGather(words, addresses, unaligned, out.lanes_of(access.units, 1),
                                 llvm::Constant::getNullValue(words));
    Value* bits =
        out.b.CreateTrunc(loaded, words->getWithNewBitWidth(8 * static_cast<unsigned>(bytes)));
    return out.from_memory(out.b.CreateBitCast(bits, out.in_memory(type)), type);
  }
  Value* gathered = out.scratch(Scratch::Result);
  out.store(llvm::Constant::getNullValue(type), gathered);
  for_each_address(out, access, [&](Value* unit, Value* address) {
    Value* element = out.load(out.unit_type(access.type), address);
    out.store(element, out.address_of(gathered, access.type, unit));
  });
  return out.load(type, gathered);
}

void scatter(Lowering& out, const MemoryAccess& access, Value* stored) {
  llvm::Type* words = word_type(out, access.type);
  // Units with one subscript are most often a single unit.
  if (words != nullptr && out.features.scatters && !access.spread.is_uniform()) {
    Value* addresses = address_at(out, access, each_subscript(out, access));
    Value* bits = out.b.CreateBitCast(out.to_memory(stored), words);
    out.b.CreateMaskedScatter(bits, addresses, unaligned, out.lanes_of(access.units, 1));
    return;
  }
  Value* waiting = out.scratch(Scratch::First);
  out.store(stored, waiting);
  for_each_address(out, access, [&](Value* unit, Value* address) {
    out.store(out.load(out.unit_type(access.type), out.address_of(waiting, access.type, unit)),
              address);
  });
}

void store_per_unit(Lowering& out, const MemoryAccess& access, Value* stored) {
  const Run run = run_of(out, access);
  const auto whole = [&]() -> Value* {
    Value* address = start_of(out, access, run);
    const auto plain = [&]() -> Value* { return out.store(stored, address), nullptr; };
    const auto masked = [&]() -> Value* {
      Value* bits = out.to_memory(stored);
      out.b.CreateMaskedStore(bits, address, unaligned,
                              out.lanes_of(access.units, access.type.lanes));
      return nullptr;
    };
    return out.choose(is_unmasked(out, access), plain, masked);
  };
  out.choose(run.serves, whole, [&]() -> Value* { return scatter(out, access, stored), nullptr; });
}

bool is_local(const Lowering& out, ValueId access) {
  return out.function[out.function[access].operands[0]].op == Op::Local;
}

/// Whether a uniform subscript passed its check, which it does in every active unit or in none.
Value* goes_ahead(Lowering& out, const MemoryAccess& access) {
  return access.units == out.mask ? out.b.getTrue() : out.b.CreateIsNotNull(access.units);
}

/// An element of a local array holds one value for each unit, side by side.
Value* local_row(Lowering& out, const MemoryAccess& access) {
  return out.address_of(access.array,
                        {.dtype = access.type.dtype, .lanes = access.type.lanes * out.gangs.size},
                        access.subscript);
}

MemoryAccess across_rows(Lowering& out, MemoryAccess access) {
  Value* rows = each_subscript(out, access);
  Value* units = out.ramp(llvm::ConstantInt::get(rows->getType()->getScalarType(), 0), 1);
  access.subscript =
      out.b.CreateAdd(out.b.CreateMul(rows, integer_like(rows, out.gangs.size)), units);
  access.spread = {.kind = Spread::Kind::Varying};
  return access;
}

/// Takes the uniform terms out of a varying sum. What is left mostly serves many accesses, and
/// stays the same through a loop, so that they share one test for neighbours.
void split_subscript(Lowering& out, ValueId sum, MemoryAccess& access) {
  while (out.function[sum].op == Op::Add) {
    const llvm::ArrayRef<ValueId> terms = out.function[sum].operands;
    const std::size_t uniform = out.spread(terms[0]).is_uniform() ? 0 : 1;
    if (!out.spread(terms[uniform]).is_uniform()) {
      return;
    }
    Value* term = out.value(terms[uniform]);
    access.base = access.base != nullptr ? out.b.CreateAdd(access.base, term) : term;
    sum = terms[1 - uniform];
    access.varying_part = out.per_unit(sum);
  }
}

} // namespace

MemoryAccess access_of(Lowering& out, ValueId id) {
  const ValueId array = out.function[id].operands[0];
  const ValueId index = out.function[id].operands[1];
  const Type element = out.type_of(array).element();
  const int covered = subscripts_covered(out.function, out.function[id]);
  MemoryAccess access{.array = out.value(array),
                      .type = {.dtype = element.dtype, .lanes = element.lanes * covered},
                      .covered = covered,
                      .subscript = out.value(index),
                      .spread = out.spread(index),
                      .units = is_checked(out.function[id]) ? check_subscript(out, id) : out.mask,
                      .is_in_tensor = is_tensor(out.type_of(array))};
  // A subscript as wide as an index is in range only where its signed reading is.
  const StorageType dtype = out.type_of(index).dtype;
  const StorageType wide = out.function.header.index_dtype;
  if (size_of(dtype) < size_of(wide)) {
    if (access.spread.is_ramp() && !access.spread.is_aligned) {
      access.subscript = out.per_unit(index);
      access.spread = {.kind = Spread::Kind::Varying};
    }
    access.subscript = convert(out.b, access.subscript, dtype, wide);
  } else if (access.spread.is_varying() && !is_local(out, id) && out.shared_site == nullptr) {
    split_subscript(out, index, access);
  }
  return access;
}

void for_each_address(Lowering& out, const MemoryAccess& access,
                      llvm::function_ref<void(Value*, Value*)> visit) {
  Builder& b = out.b;
  llvm::Type* type = access.subscript->getType()->getScalarType();
  Value* subscripts = out.scratch(Scratch::Subscripts);
  if (access.spread.is_varying()) {
    out.store(access.subscript, subscripts);
  }
  out.for_each_unit(access.units, [&](Value* unit) {
    Value* subscript =
        access.spread.is_varying()
            ? out.load(type, b.CreateGEP(type, subscripts, unit))
            : b.CreateAdd(access.subscript,
                          b.CreateMul(b.CreateTrunc(unit, type),
                                      llvm::ConstantInt::getSigned(type, access.spread.stride)));
    visit(unit, address_at(out, access, subscript));
  });
}

Value* load_per_unit(Lowering& out, const MemoryAccess& access) {
  const Run run = run_of(out, access);
  llvm::Type* type = out.gang_type(access.type);
  const auto whole = [&] {
    Value* address = start_of(out, access, run);
    const auto plain = [&]() -> Value* { return out.load(type, address); };
    const auto masked = [&] {
      llvm::Type* stored = out.in_memory(type);
      return out.from_memory(out.b.CreateMaskedLoad(stored, address, unaligned,
                                                    out.lanes_of(access.units, access.type.lanes),
                                                    llvm::Constant::getNullValue(stored)),
                             type);
    };
    return out.choose(is_unmasked(out, access), plain, masked);
  };
  return out.choose(run.serves, whole, [&] { return gather(out, access); });
}

void lower_array(Lowering& out, ValueId id) {
  const Instruction& array = out.function[id];
  if (array.op == Op::Shared) {
    return out.define(id, out.in_workspace(out.signature.position[index_of(id)]));
  }
  out.define(id, out.new_variable(llvm::ArrayType::get(
                     out.b.getInt8Ty(), array_bytes(out.function, array) * out.gangs.size)));
}

void lower_load(Lowering& out, ValueId id) {
  const MemoryAccess access = access_of(out, id);
  // To LLVM, an element that nothing has written may differ at each use, such as a check and its
  // access.
  const auto define = [&](Value* loaded) {
    out.define(id, is_local(out, id) ? out.b.CreateFreeze(loaded) : loaded);
  };
  if (!access.spread.is_uniform()) {
    return define(load_per_unit(out, is_local(out, id) ? across_rows(out, access) : access));
  }
  llvm::Type* type = out.result_type(id);
  Value* address =
      is_local(out, id) ? local_row(out, access) : address_at(out, access, access.subscript);
  if (access.is_in_tensor && access.covered > 1) {
    prefetch_along_row(out, address);
  }
  define(out.choose(
      goes_ahead(out, access), [&] { return out.load(type, address); },
      [&] { return llvm::Constant::getNullValue(type); }));
}

void lower_store(Lowering& out, ValueId id) {
  const MemoryAccess access = access_of(out, id);
  const ValueId stored = out.function[id].operands[2];
  if (is_local(out, id) && access.spread.is_uniform()) {
    return out.if_then(goes_ahead(out, access), [&] {
      Value* row = local_row(out, access);
      Value* old = out.load(out.gang_type(access.type), row);
      out.store(out.blend(out.per_unit(stored), old, access.type.lanes), row);
    });
  }
  if (access.spread.is_uniform() && out.spread(stored).is_uniform()) {
    return out.if_then(goes_ahead(out, access), [&] {
      out.store(out.value(stored), address_at(out, access, access.subscript));
    });
  }
  const MemoryAccess target = is_local(out, id) ? across_rows(out, access) : access;
  store_per_unit(out, target, out.per_unit(stored));
}

} // namespace kiln::detail::native
