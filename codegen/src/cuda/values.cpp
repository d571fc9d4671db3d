// Scalars and vectors, lane by lane.
#include "codegen/src/cuda/casts.hpp"
#include "codegen/src/cuda/checks.hpp"
#include "codegen/src/cuda/elementwise.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/op_table.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

namespace kiln::detail::cuda {
namespace {

/// `dp4a` adds up the products of four bytes.
bool is_dot_of_bytes(Type factors, StorageType total) {
  return (factors.dtype == i8 || factors.dtype == u8) && factors.lanes % 4 == 0 &&
         size_of(total) == 4;
}

std::string spell_one_lane(Writer& out, ValueId id, std::string_view which) {
  const Instruction& instruction = out.function[id];
  llvm::SmallVector<std::string, 3> operands;
  const bool is_logic = instruction.type.dtype == boolean &&
                        llvm::is_contained({Op::And, Op::Or, Op::Xor}, instruction.op);
  for (const ValueId input : instruction.operands) {
    operands.push_back(is_logic ? spell_logic_operand(out, input, out.lane(input, which))
                                : out.lane(input, which));
  }
  if (tests_divisor(out.function, instruction)) {
    operands[1] = spell_safe_divisor(out, id, operands[1]);
  }
  const std::string expression =
      spell_elementwise(out.prelude, instruction.op, out.type_of(instruction.operands[0]).dtype,
                        out.type_of(id).dtype, operands);
  // Not an `index`, which NVVM must see through to keep a local array in registers.
  const StorageType dtype = instruction.type.dtype;
  const bool extends_field = instruction.op == Op::ShiftRight && (dtype == i16 || dtype == i32);
  return extends_field ? opaque(out.prelude, expression) : expression;
}

} // namespace

void emit_constant(Writer& out, ValueId id) {
  const Scalar value = constant_value(out.function[id]).cast(out.type_of(id).dtype);
  std::string text = spell_constant(out.prelude, value);
  if (kind_of(value.dtype()) == Kind::Float) {
    out.line("const {} = {}; // {}", out.declare(id), text, to_string(value));
  } else {
    out.set_name(id, std::move(text));
  }
}

void emit_elementwise(Writer& out, ValueId id) {
  if (emit_packed(out, id)) {
    return;
  }
  // NVVM's time grows faster than its number of loops, and an epilogue would have a thousand.
  if (const Type type = out.type_of(id); type.lanes == 2 && field_dtype(type) == type.dtype) {
    const std::string first = spell_one_lane(out, id, "0");
    const std::string second = spell_one_lane(out, id, "1");
    const std::string declaration = out.declare(id);
    return out.line("{0}; {1}.at[0] = {2}; {1}.at[1] = {3};", declaration, out.name(id), first,
                    second);
  }
  out.define_by_lane(id, spell_one_lane(out, id, "k"));
}

void emit_extract(Writer& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  out.define(id, out.lane(instruction.operands[0], std::to_string(instruction.attributes[0])));
}

void emit_join(Writer& out, ValueId id) {
  std::string lanes;
  for (const ValueId part : out.function[id].operands) {
    for (int lane = 0; lane < out.type_of(part).lanes; ++lane) {
      lanes += (lanes.empty() ? "" : ", ") + out.lane(part, std::to_string(lane));
    }
  }
  const Type type = out.type_of(id);
  if (field_dtype(type) == type.dtype) {
    return out.define(id, type.lanes == 1 ? lanes : "{{" + lanes + "}}");
  }
  out.line("const {} {}[] = {{{}}};", out.prelude.type(type.dtype), out.temporary(id), lanes);
  out.define_by_lane(id, out.temporary(id) + "[k]");
}

void emit_dot(Writer& out, ValueId id) {
  const llvm::ArrayRef<ValueId> operands = out.function[id].operands;
  const Type factors = out.type_of(operands[0]);
  const StorageType dtype = out.type_of(id).dtype;
  const std::string declaration = out.declare(id);
  const std::string& total = out.name(id);
  const auto apply = [&](Op op, std::initializer_list<std::string> arguments) {
    return spell_elementwise(out.prelude, op, dtype, dtype, arguments);
  };
  const auto repeat = [&](int times, std::string_view step) {
    out.line("{} = {}; {} {} = {};", declaration, out.name(operands[2]), out.prelude.each(times),
             total, step);
  };

  if (is_dot_of_bytes(factors, dtype)) {
    return repeat(factors.lanes / 4,
                  fmt::format("__dp4a({0}({1}), {0}({2}), {0}({3}))",
                              out.prelude.type(factors.dtype == i8 ? i32 : u32),
                              out.word(operands[0], u32), out.word(operands[1], u32), total));
  }
  const std::string left = spell_cast(out.prelude, out.lane(operands[0]), factors.dtype, dtype);
  const std::string right = spell_cast(out.prelude, out.lane(operands[1]), factors.dtype, dtype);
  repeat(factors.lanes,
         kind_of(dtype) == Kind::Float
             ? apply(Op::Fma, {left, right, total})
             : apply(Op::WrappingAdd, {total, apply(Op::WrappingMultiply, {left, right})}));
}

} // namespace kiln::detail::cuda
