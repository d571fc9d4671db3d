// Retypes the wide instructions, and casts each operand whose width then differs from its user's.
#include "ir/src/passes/widen.hpp"

#include "ir/src/passes/common_subexpressions.hpp"
#include "ir/src/passes/dead_code.hpp"
#include "ir/src/passes/fold.hpp"
#include "ir/src/passes/wide_indices.hpp"

#include <algorithm>
#include <utility>

namespace kiln::detail {
namespace {

class Widener {
public:
  Widener(Function& function, std::vector<bool> is_wide)
      : function_(function), is_wide_(std::move(is_wide)) {
    for (const Instruction& instruction : function.instructions) {
      was_index_.push_back(instruction.type.dtype == index_type);
    }
  }

  /// Adding a cast moves the instructions, so no reference to one is held across that.
  [[nodiscard]] Block widened(const Block& block) {
    Block result;
    for (const ValueId id : block) {
      const StorageType dtype = is_wide_[index_of(id)] ? i64 : index_type;
      const TypedOperands typed = typed_operands(function_[id]);
      for (std::size_t i = typed.first; i < typed.stop; ++i) {
        const ValueId operand = function_[id].operands[i];
        if (was_index_[index_of(operand)] && function_[operand].type.dtype != dtype) {
          result.push_back(add_cast(operand, dtype, function_[id].location));
          function_[id].operands[i] = result.back();
        }
      }
      if (was_index_[index_of(id)]) {
        function_[id].type.dtype = dtype;
      }
      std::vector<Block> blocks = std::exchange(function_[id].blocks, {});
      for (Block& nested : blocks) {
        nested = widened(nested);
      }
      function_[id].blocks = std::move(blocks);
      result.push_back(id);
    }
    return result;
  }

private:
  ValueId add_cast(ValueId value, StorageType dtype, Location at) {
    function_.instructions.push_back(
        {.op = Op::Cast,
         .type = {.dtype = dtype, .lanes = function_[value].type.lanes},
         .operands = {value},
         .location = at});
    return static_cast<ValueId>(function_.instructions.size() - 1);
  }

  Function& function_;
  /// Both vectors are subscripted by `index_of`.
  std::vector<bool> is_wide_;
  std::vector<bool> was_index_;
};

} // namespace

void widen_indices(Function& function) {
  if (!function.header.checked || function.header.index_dtype == i64) {
    return;
  }
  std::vector<bool> is_wide = find_wide_indices(function);
  if (std::ranges::find(is_wide, true) == is_wide.end()) {
    return;
  }
  function.body = Widener(function, std::move(is_wide)).widened(function.body);
  fold_constants(function);
  merge_common_subexpressions(function);
  remove_dead_code(function);
}

} // namespace kiln::detail
