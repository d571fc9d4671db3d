// Two faults of ptxas 13.0 are in how it follows a `selp`. An instruction that does nothing, but
// which it cannot see through, avoids each.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/op_table.hpp"

#include <algorithm>

namespace kiln::detail::cuda {
namespace {

/// What a value is made of, in rising order.
enum class Provenance : std::uint8_t { Constants, Choices, Data };

class ChoiceFinder {
public:
  explicit ChoiceFinder(const Function& function)
      : function_(function), found_(function.instructions.size()) {}

  /// A place that is read before it is given data counts as data from the second walk on. A longer
  /// chain of places may pass for choices, which only costs an instruction.
  std::vector<bool> run() {
    visit_block(function_.body);
    visit_block(function_.body);
    std::vector<bool> is_choice;
    is_choice.reserve(found_.size());
    for (const Provenance found : found_) {
      is_choice.push_back(found == Provenance::Choices);
    }
    return is_choice;
  }

private:
  void add(ValueId id, Provenance more) {
    found_[index_of(id)] = std::max(found_[index_of(id)], more);
  }

  void visit_block(const Block& block) {
    for (const ValueId id : block) {
      for (const Block& nested : function_[id].blocks) {
        visit_block(nested);
      }
      visit(id);
    }
  }

  void visit(ValueId id) {
    const Instruction& instruction = function_[id];
    const Op op = instruction.op;
    if (op == Op::Set || is_plain_store(op)) {
      return add(instruction.operands[0], found_[index_of(instruction.operands.back())]);
    }
    if (is_plain_load(op)) {
      add(id, found_[index_of(instruction.operands[0])]);
    } else if (is_elementwise(op) || is_across_lanes(op) || op == Op::Get || op == Op::Var ||
               op == Op::Guard) {
      for (const ValueId operand : instruction.operands) {
        add(id, found_[index_of(operand)]);
      }
    } else if (op != Op::Constant && op != Op::Local) {
      add(id, Provenance::Data);
    }
    if (op == Op::Guard) {
      add(id, found_[index_of(function_[instruction.blocks[0].back()].operands[0])]);
    }
    if (op == Op::Var || op == Op::Local) {
      add(id, Provenance::Choices);
    }
    if (instruction.type.dtype == boolean) {
      found_[index_of(id)] = Provenance::Choices;
    }
  }

  const Function& function_;
  std::vector<Provenance> found_;
};

/// A logic operation that gives its first operand. Of a 64-bit word, the upper half is enough.
std::string hidden(Prelude& prelude, StorageType word, const std::string& value) {
  return call_instruction(prelude, "hidden",
                          word == u32 ? "lop3.b32 %0, %1, 0, 0, 0xf0;"
                                      : "{ .reg .b32 l, h; mov.b64 {l, h}, %1; "
                                        "lop3.b32 h, h, 0, 0, 0xf0; mov.b64 %0, {l, h}; }",
                          word, {{word, value}});
}

/// By `index_of`: the bools that become numbers, by a store, a cast or a choice of constants.
std::vector<bool> find_numbered_bools(const Function& function) {
  std::vector<bool> is_numbered(function.instructions.size());
  const auto is_constant = [&](ValueId id) { return function[id].op == Op::Constant; };
  walk(function, function.body, [&](ValueId id) {
    const Op op = function[id].op;
    const llvm::ArrayRef<ValueId> operands = function[id].operands;
    if (op == Op::Cast || is_plain_store(op)) {
      is_numbered[index_of(operands.back())] = true;
    } else if (op == Op::Select && std::ranges::all_of(operands.drop_front(), is_constant)) {
      is_numbered[index_of(operands.front())] = true;
    }
  });
  return is_numbered;
}

} // namespace

// To save a register, ptxas may make a bool's number again where it is used, though a logic
// operation has by then overwritten that predicate with its own result.
std::string spell_logic_operand(Writer& out, ValueId operand, const std::string& lane) {
  if (out.is_numbered.empty()) {
    out.is_numbered = find_numbered_bools(out.function);
  }
  return out.is_numbered[index_of(operand)]
             ? "(" + hidden(out.prelude, u32, "u32(" + lane + ")") + " != 0)"
             : lane;
}

// ptxas folds the conversions of a value that is 0 or 1 into its `selp`, as if nothing between them
// had read the bits as another dtype.
void emit_reinterpret(Writer& out, ValueId id) {
  const ValueId source = out.function[id].operands[0];
  const Type from = out.type_of(source);
  const Type to = out.type_of(id);
  Prelude& prelude = out.prelude;
  if (out.is_choice.empty()) {
    out.is_choice = ChoiceFinder(out.function).run();
  }
  if (!out.is_choice[index_of(source)]) {
    return out.define(id, prelude.bit_cast(to, out.name(source)));
  }
  const StorageType word = size_of(from.dtype) == 8 || size_of(to.dtype) == 8 ? u64 : u32;
  const Type words = out.words_of(id, word);
  const std::string each =
      hidden(prelude, word, spell_lane(words, prelude.bit_cast(words, out.name(source)), "k"));
  if (words.lanes == 1) {
    return out.define(id, prelude.bit_cast(to, each));
  }
  const std::string& type = prelude.type(words);
  out.line("{} {}; {}", type, out.temporary(id),
           prelude.assign_lanes(words, out.temporary(id), each));
  out.define(id, prelude.bit_cast(to, out.temporary(id)));
}

} // namespace kiln::detail::cuda
