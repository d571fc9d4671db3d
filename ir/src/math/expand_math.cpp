// Finds the inexact instructions, and puts a formula in the place of each.
#include "ir/src/math/expand_math.hpp"

#include "ir/src/default_float_environment.hpp"
#include "ir/src/math/functions.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <utility>

namespace kiln::detail {
namespace formulas {
namespace {

/// A function of one operand ignores `b`.
Term formula_for(Op op, Term a, Term b) {
  switch (op) {
  case Op::ApproxRecip: return 1 / a;
  case Op::ApproxSqrt: return sqrt(a);
  case Op::ApproxRsqrt:
  case Op::Rsqrt: return 1 / sqrt(a); // The two roundings come to less than 1.5 ulps.
  case Op::Exp: return exp(a);
  case Op::ApproxExp2: return a.is_f32() ? flushing_exp2(a) : exp2(a);
  case Op::Exp2: return exp2(a);
  case Op::Expm1: return expm1(a);
  case Op::Log: return log(a);
  case Op::ApproxLog2:
  case Op::Log2: return log2(a);
  case Op::Log1p: return log1p(a);
  case Op::Pow: return pow(a, b);
  case Op::Hypot: return hypot(a, b);
  case Op::Erf: return erf(a);
  case Op::Erfc: return erfc(a);
  case Op::ApproxSin:
  case Op::Sin: return sin(a);
  case Op::ApproxCos:
  case Op::Cos: return cos(a);
  case Op::Tan: return tan(a);
  case Op::Asin: return asin(a);
  case Op::Acos: return acos(a);
  case Op::Atan: return atan(a);
  case Op::Atan2: return atan2(a, b);
  case Op::Sinh: return sinh(a);
  case Op::Cosh: return cosh(a);
  case Op::ApproxTanh:
  case Op::Tanh: return tanh(a);
  case Op::Asinh: return asinh(a);
  case Op::Acosh: return acosh(a);
  case Op::Atanh: return atanh(a);
  default: unhandled(op);
  }
}

/// Appends the formula to `block`. Its last instruction takes over the id.
void expand_instruction(Function& function, Block& block, ValueId id) {
  const Instruction original = function[id];
  const bool is_narrow = is_narrow_float(original.type.dtype);
  Writer writer(function, block, original.location);
  llvm::SmallVector<Term, 2> operands;
  for (const ValueId operand : original.operands) {
    const Term given{&writer, operand};
    operands.push_back(is_narrow ? cast(given, f32) : given);
  }
  const Term result = formula_for(original.op, operands.front(), operands.back());
  if (is_narrow) {
    cast(result, original.type.dtype);
  }
  function[id] = std::move(function.instructions.back());
  function[id].name = original.name;
  function.instructions.pop_back();
  block.back() = id;
}

/// Appending moves the instructions, so this holds no reference into one.
Block expand_block(Function& function, const Block& block) {
  Block expanded;
  for (const ValueId id : block) {
    if (is_inexact(function[id].op)) {
      expand_instruction(function, expanded, id);
      continue;
    }
    std::vector<Block> blocks = std::exchange(function[id].blocks, {});
    for (Block& nested : blocks) {
      nested = expand_block(function, nested);
    }
    function[id].blocks = std::move(blocks);
    expanded.push_back(id);
  }
  return expanded;
}

} // namespace
} // namespace formulas

void expand_math(Function& function) {
  const DefaultFloatEnvironment environment; // The formulas' constants are converted on the host.
  function.body = formulas::expand_block(function, function.body);
}

} // namespace kiln::detail
