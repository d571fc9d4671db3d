// Recognises a divisor by the instructions that made it, and puts new ones before its division.
#include "ir/src/passes/extent_division.hpp"

#include "ir/src/passes/common_subexpressions.hpp"
#include "ir/src/passes/dead_code.hpp"

#include <utility>

namespace kiln::detail {
namespace {

class DivisionRewriter {
public:
  explicit DivisionRewriter(Function& function) : function_(function) {}

  [[nodiscard]] bool has_changed() const { return has_changed_; }

  /// Adding an instruction moves the others, so no reference to one is held across that.
  [[nodiscard]] Block rewritten(const Block& block) {
    Block result;
    for (const ValueId id : block) {
      std::vector<Block> blocks = std::exchange(function_[id].blocks, {});
      for (Block& nested : blocks) {
        nested = rewritten(nested);
      }
      function_[id].blocks = std::move(blocks);
      if (const std::optional<ValueId> shape = shape_dividing(function_[id])) {
        rewrite(id, function_[*shape], result);
      }
      result.push_back(id);
    }
    return result;
  }

private:
  [[nodiscard]] bool is_constant(ValueId id, std::int64_t value) const {
    return function_[id].op == Op::Constant && function_[id].attributes[0] == value;
  }

  /// The `shape` behind the divisor, if this divides one index by `max(extent, 1)`. As in a view,
  /// the extent of a tensor's last axis counts vectors.
  [[nodiscard]] std::optional<ValueId> shape_dividing(const Instruction& division) const {
    if ((division.op != Op::Divide && division.op != Op::Remainder) ||
        (division.type != Type{.dtype = index_type} && division.type != Type{.dtype = i64})) {
      return std::nullopt;
    }
    const Instruction& divisor = function_[division.operands[1]];
    const Instruction& least = divisor.op == Op::Cast ? function_[divisor.operands[0]] : divisor;
    if (least.op != Op::Max || !is_constant(least.operands[1], 1)) {
      return std::nullopt;
    }
    const Instruction& extent = function_[least.operands[0]];
    const bool is_divided = extent.op == Op::Divide;
    const ValueId shape = is_divided ? extent.operands[0] : least.operands[0];
    if (function_[shape].op != Op::Shape) {
      return std::nullopt;
    }
    const Instruction& tensor = function_[function_[shape].operands[0]];
    const int lanes =
        function_[shape].attributes[0] == tensor.attributes[0] - 1 ? tensor.type.lanes : 1;
    const bool counts_vectors = is_divided ? is_constant(extent.operands[1], lanes) : lanes == 1;
    return counts_vectors ? std::optional(shape) : std::nullopt;
  }

  void rewrite(ValueId id, const Instruction& shape, Block& before) {
    const Instruction division = function_[id];
    Instruction fact = shape;
    const auto add = [&](Instruction instruction) {
      instruction.location = division.location;
      before.push_back(static_cast<ValueId>(function_.instructions.size()));
      function_.instructions.push_back(std::move(instruction));
      return before.back();
    };
    const auto add_fact = [&](Op op, StorageType dtype) {
      fact.op = op;
      fact.type.dtype = dtype;
      return add(fact);
    };
    const ValueId dividend = division.operands[0];
    Instruction result{
        .op = Op::FastDivide,
        .type = division.type,
        .operands = {dividend, add_fact(Op::ExtentMultiplier, u64), add_fact(Op::ExtentShift, u32)},
        .location = division.location};
    if (division.op == Op::Remainder) {
      const ValueId whole = add({.op = Op::Multiply,
                                 .type = division.type,
                                 .operands = {add(result), division.operands[1]}});
      result.op = Op::Subtract;
      result.operands = {dividend, whole};
    }
    function_[id] = std::move(result);
    has_changed_ = true;
  }

  Function& function_;
  bool has_changed_ = false;
};

} // namespace

void speed_up_extent_divisions(Function& function) {
  DivisionRewriter rewriter(function);
  function.body = rewriter.rewritten(function.body);
  if (rewriter.has_changed()) {
    merge_common_subexpressions(function);
    remove_dead_code(function);
  }
}

} // namespace kiln::detail
