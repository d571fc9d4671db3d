// Checks a whole function against the op table.
#include "ir/src/function/verify.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/type_rules.hpp"

#include <utility>

namespace kiln::detail {
namespace {

class Verifier {
public:
  explicit Verifier(const Function& function)
      : function_(function), state_(function.instructions.size(), State::Unseen) {}

  void check_block(const Block& block, const Instruction* yields_to) {
    Type yielded = rules::nothing;
    for (const ValueId id : block) {
      check_instruction(id);
      const Instruction& instruction = function_[id];
      if (instruction.op == Op::Yield) {
        require(yields_to != nullptr && id == block.back(), instruction, "is out of place");
        yielded = function_[instruction.operands[0]].type;
      }
    }
    if (yields_to != nullptr) {
      rules::check_yield(*yields_to, yielded);
    }
    for (const ValueId id : block) {
      state_[index_of(id)] = State::Hidden;
    }
  }

private:
  enum class State : std::uint8_t { Unseen, Visible, Hidden };

  /// The ways in which a unit may leave the current block early.
  struct Exits {
    bool can_break = false;
    bool can_return = true;
  };

  static void require(bool holds, const Instruction& instruction, std::string_view otherwise) {
    if (!holds) {
      fail(ErrorKind::InvalidKernel, instruction.location, "this {} {}", info(instruction.op).name,
           otherwise);
    }
  }

  /// A block that gives a value runs to its end.
  [[nodiscard]] Exits exits_within(const Instruction& owner, std::size_t block) const {
    if (yields(owner, block) || is_ptx(owner.op)) {
      return {.can_break = false, .can_return = false};
    }
    return {.can_break = exits_.can_break || is_loop(owner.op), .can_return = exits_.can_return};
  }

  void check_exit(const Instruction& instruction) const {
    const Op op = instruction.op;
    require((op != Op::Break && op != Op::Continue) || exits_.can_break, instruction,
            "has no loop to leave; it must stand in a loop's body, and in no guard or condition "
            "within that");
    require(op != Op::Return || function_.header.is_kernel(), instruction,
            "cannot leave a function, which must give its results; set a Var under s.if_");
    require(op != Op::Return || exits_.can_return, instruction,
            "cannot leave a guard, a condition or a portable body; use s.if_");
    require(!is_ptx(op) || is_portable(instruction) || instruction.blocks[0].empty(), instruction,
            "has a body, so it must be marked portable");
  }

  void check_instruction(ValueId id) {
    const Instruction& instruction = function_.instructions.at(index_of(id));
    require(state_[index_of(id)] == State::Unseen, instruction, "stands in the kernel twice");
    past_parameters_ = past_parameters_ || instruction.op != Op::Parameter;
    require(instruction.op != Op::Parameter || !past_parameters_, instruction, "is out of place");
    for (const ValueId operand : instruction.operands) {
      require(index_of(operand) < state_.size() && state_[index_of(operand)] == State::Visible,
              instruction, "uses a value that is not defined before it in an enclosing block");
    }
    require(infer_type(function_, instruction) == instruction.type, instruction,
            "does not have the type that its operands imply");

    check_exit(instruction);
    const bool inside = is_seen_inside(instruction.op);
    state_[index_of(id)] = inside ? State::Visible : State::Hidden;
    for (std::size_t i = 0; i < instruction.blocks.size(); ++i) {
      const Exits outer = std::exchange(exits_, exits_within(instruction, i));
      check_block(instruction.blocks[i], yields(instruction, i) ? &instruction : nullptr);
      exits_ = outer;
    }
    state_[index_of(id)] = inside ? State::Hidden : State::Visible;
  }

  const Function& function_;
  std::vector<State> state_;
  Exits exits_;
  bool past_parameters_ = false;
};

} // namespace

void verify(const Function& function) { Verifier(function).check_block(function.body, nullptr); }

} // namespace kiln::detail
