// The assembler does not say what each role uses, so each is compiled alone, within its budget.
#include "ir/src/function/compact.hpp"
#include "runtime/src/compile/program.hpp"

namespace kiln {
namespace detail {
namespace {

/// Removes every register budget, and empties each branch that has one but not `kept`. Gives
/// whether `kept` was in the block.
bool keep_role(Function& function, Block& block, ValueId kept) {
  const auto is_budget = [&](ValueId id) { return function[id].op == Op::RegisterBudget; };
  bool has_role = llvm::is_contained(block, kept);
  for (const ValueId id : block) {
    for (Block& inner : function[id].blocks) {
      const bool is_role = function[id].op == Op::If && llvm::any_of(inner, is_budget);
      if (keep_role(function, inner, kept)) {
        has_role = true;
      } else if (is_role) {
        inner.clear();
      }
    }
  }
  std::erase_if(block, is_budget);
  return has_role;
}

RoleStats compile_role(const Program& program, ValueId budget) {
  Function alone = program.function();
  keep_role(alone, alone.body, budget);
  alone = compacted(std::move(alone));
  Signature signature = make_signature(alone);
  signature.register_limit = program.function()[budget].attributes[0];
  const std::string source = program.compiler().toolchain().generate(alone, signature).text;
  const Binary binary =
      program.compiler().compile_unbundled({alone, source, LineTables::Off}).binary;
  return {.budget = static_cast<int>(signature.register_limit),
          .registers = binary.registers,
          .spill_bytes = binary.spill_bytes};
}

} // namespace
} // namespace detail

std::vector<RoleStats> CompiledKernel::roles() const {
  const detail::Function& function = program_->function();
  std::vector<RoleStats> roles;
  walk(function, function.body, [&](detail::ValueId id) {
    if (function[id].op == ir::Op::RegisterBudget) {
      roles.push_back(detail::compile_role(*program_, id));
    }
  });
  return roles;
}

} // namespace kiln
