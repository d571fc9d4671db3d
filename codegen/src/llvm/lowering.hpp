// The state of one kernel's lowering, and what every kind of instruction needs of it.
//
// A varying value of L lanes is one LLVM vector with L elements for each unit of the gang, in the
// order of the units, as a dense tensor has them. A mask is an integer with a bit for each unit.
// Code runs only while some unit is active, so whatever is uniform needs no mask.
#pragma once

#include "codegen/src/llvm/arithmetic.hpp"
#include "codegen/src/llvm/emit.hpp"
#include "codegen/src/llvm/gangs.hpp"
#include "codegen/src/llvm/pauses.hpp"

namespace kiln::detail::native {

/// The innermost loop, as its jumps see it.
struct LoopExits {
  llvm::BasicBlock* next_iteration = nullptr;
  llvm::BasicBlock* end = nullptr;
  /// If it is divergent, the masks of the units that are still in it, and of those that have left
  /// this iteration.
  llvm::Value* staying = nullptr;
  llvm::Value* skipping = nullptr;
};

/// Room in the workspace for one value each. None holds anything from one instruction to the next.
enum class Scratch : std::uint8_t { Subscripts, First, Second, Result };

struct Lowering {
  Lowering(const Function& lowered, const Signature& layout, VectorFeatures host,
           llvm::Function& into);

  /// Whether signed arithmetic must wrap. If it were undefined, LLVM could drop a check.
  [[nodiscard]] bool must_wrap() const { return function.header.checked || signature.has_checks; }

  const Function& function;
  const Signature& signature;
  VectorFeatures features;
  Gangs gangs;
  /// By `index_of`: the instructions that call a shared function.
  std::vector<bool> is_outlined;
  /// The function that is being written: the entry point, or a shared one.
  llvm::Function* entry;
  /// In a shared function, the number of the instruction that calls it.
  llvm::Value* shared_site = nullptr;
  Builder b;

  /// The numbers of the cube and of the gang. Both are i64, and serve everywhere in the body.
  llvm::Value* cube = nullptr;
  llvm::Value* gang = nullptr;

  llvm::Value* mask = nullptr;
  /// Whether some unit is known to be inactive, since whole gangs run another copy of this code.
  bool is_partial = false;
  /// Where to go once no unit is active.
  llvm::BasicBlock* region_end = nullptr;
  LoopExits loop{};
  /// Variables with the masks of the units that have returned, and that have failed a check.
  llvm::Value* returned = nullptr;
  llvm::Value* faulted = nullptr;

  std::vector<Pause> pauses{};
  /// The workspace so far. It starts with the shared arrays.
  std::size_t workspace_bytes = 0;
  /// Where the barriers' counts lie in it, and if there is any check, a fault's notes.
  std::size_t counts_offset = 0;
  std::optional<std::size_t> notes_offset{};
  /// The accesses so far that asked to prefetch.
  int prefetchers = 0;
  /// The loads so far of a whole gang at a constant stride.
  int columns = 0;
  /// The instructions so far that have a copy without masks.
  std::size_t repeated_instructions = 0;
  /// The casts so far that take the CPU's own instruction for bf16.
  int quick_narrowings = 0;

  [[nodiscard]] const GangFacts& facts(ValueId id) const { return gangs.facts[index_of(id)]; }
  [[nodiscard]] Spread spread(ValueId id) const { return facts(id).spread; }
  [[nodiscard]] Type type_of(ValueId id) const { return function.lowered(function[id].type); }
  [[nodiscard]] llvm::Value* launch() const { return entry->getArg(0); }
  /// The i64 that names an instruction in a fault.
  llvm::Value* site(ValueId id) {
    return shared_site != nullptr ? shared_site : b.getInt64(index_of(id));
  }

  /// The LLVM type of a value, with one copy of it or with one for each unit.
  llvm::Type* unit_type(Type type);
  llvm::Type* gang_type(Type type);
  /// The one that the result of this instruction has.
  llvm::Type* result_type(ValueId id);

  void define(ValueId id, llvm::Value* value) { values_[index_of(id)] = value; }
  /// A value in the form that its spread gives it, or the address of a place.
  [[nodiscard]] llvm::Value* value(ValueId id) const { return values_[index_of(id)]; }
  llvm::Value*& value_slot(ValueId id) { return values_[index_of(id)]; }
  /// A value for each unit, with a scalar repeated over `lanes`.
  llvm::Value* per_unit(ValueId id, int lanes);
  llvm::Value* per_unit(ValueId id) { return per_unit(id, function[id].type.lanes); }
  /// A value in the form of `user`'s result, which is not a ramp.
  llvm::Value* in_form_of(ValueId user, ValueId id, int lanes);
  /// `first + stride * unit` for each unit.
  llvm::Value* ramp(llvm::Value* first, std::int64_t stride);
  /// The vector whose element i is element `source(i)` of `vector`.
  llvm::Value* pick(llvm::Value* vector, int length, llvm::function_ref<int(int)> source);

  llvm::ConstantInt* all_units();
  llvm::ConstantInt* no_units() { return b.getIntN(gangs.size, 0); }
  /// The units of a mask that are not in another. LLVM 19 may never finish compiling their `xor`.
  llvm::Value* without(llvm::Value* units, llvm::Value* others) {
    return b.CreateAnd(b.CreateNot(others), units);
  }
  /// The mask of the units where one bool, or one for each, holds. Inactive units count too.
  llvm::Value* mask_of(llvm::Value* bools);
  /// A mask as a vector, with each unit's bit repeated over `lanes`.
  llvm::Value* lanes_of(llvm::Value* units, int lanes);
  /// `chosen` in the active units, and `other` in the rest.
  llvm::Value* blend(llvm::Value* chosen, llvm::Value* other, int lanes);

  llvm::BasicBlock* new_block(llvm::StringRef name);
  /// Falls through to the block, and goes on there.
  void enter(llvm::BasicBlock* block);
  void if_then(llvm::Value* condition, llvm::function_ref<void()> then);
  /// An `if_then` whose condition is almost never true.
  void if_rarely(llvm::Value* condition, llvm::function_ref<void()> then);
  /// What one of two sides gives, or null if they give that. A constant takes no branch.
  llvm::Value* choose(llvm::Value* condition, llvm::function_ref<llvm::Value*()> then,
                      llvm::function_ref<llvm::Value*()> otherwise);
  /// A loop that gives `visit` the position in the gang, as an i64, of each unit of a mask.
  void for_each_unit(llvm::Value* units, llvm::function_ref<void(llvm::Value*)> visit);

  /// A variable of the gang, which ends up in registers or in its frame.
  llvm::AllocaInst* new_variable(llvm::Type* type, llvm::Value* first = nullptr);
  llvm::Value* read_mask(llvm::Value* variable);
  void add_to_mask(llvm::Value* variable, llvm::Value* units);

  /// Adds to the workspace, and gives the offset.
  std::size_t reserve(std::size_t bytes);
  llvm::Value* in_workspace(std::size_t offset);
  llvm::Value* scratch(Scratch which);

  /// Reads and writes memory, where a bool is a byte and nothing need be aligned.
  llvm::Value* load(llvm::Type* type, llvm::Value* address);
  void store(llvm::Value* stored, llvm::Value* address);
  llvm::Type* in_memory(llvm::Type* type);
  llvm::Value* to_memory(llvm::Value* stored);
  llvm::Value* from_memory(llvm::Value* loaded, llvm::Type* type);
  /// The address of element `subscript`, which is signed, of an array of `type`.
  llvm::Value* address_of(llvm::Value* array, Type type, llvm::Value* subscript);

  /// A field of the LaunchBlock, and a slot of the launch's scalars.
  llvm::Value* read_launch(llvm::Type* type, std::size_t offset);
  llvm::Value*& scalar_slot(std::size_t slot) { return scalars_[slot]; }

private:
  std::vector<llvm::Value*> values_;
  std::vector<llvm::Value*> scalars_;
  std::size_t scratch_offset_;
};

} // namespace kiln::detail::native
