// Which elements of an array the units of a gang go to.
#pragma once

#include "codegen/src/llvm/lowering.hpp"

namespace kiln::detail::native {

struct MemoryAccess {
  llvm::Value* array;
  /// What one unit moves, and the consecutive subscripts that this takes up.
  Type type;
  int covered = 1;
  /// Signed, and in the form that `spread` gives.
  llvm::Value* subscript;
  Spread spread;
  /// The mask of the units that go ahead. It may be empty.
  llvm::Value* units;
  bool is_in_tensor = false;
  /// If it is not null, the subscript is this, which varies, plus the uniform `base`.
  llvm::Value* varying_part = nullptr;
  llvm::Value* base = nullptr;
};

/// The memory that a load, a store or an atomic touches, after its check.
MemoryAccess access_of(Lowering& out, ValueId id);

/// Each unit's element. A unit that does not go ahead gets 0.
llvm::Value* load_per_unit(Lowering& out, const MemoryAccess& access);

/// Gives `visit` the position in the gang and the address of each unit that goes ahead, in order.
void for_each_address(Lowering& out, const MemoryAccess& access,
                      llvm::function_ref<void(llvm::Value*, llvm::Value*)> visit);

} // namespace kiln::detail::native
