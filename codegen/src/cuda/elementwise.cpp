// The spelling of each elementwise operation.
#include "codegen/src/cuda/elementwise.hpp"

#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/casts.hpp"
#include "codegen/src/cuda/integers.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>

#include <algorithm>
#include <array>

namespace kiln::detail::cuda {
namespace {

/// {0} and {1} are the operands, and {2} is "f" for f32. A float function that has no row is CUDA's
/// function of the same name.
struct Spelling {
  Op op;
  std::string_view text;
  /// For floats, where that differs.
  std::string_view float_text{};
  /// For f32, where it is one instruction of PTX.
  std::string_view instruction{};
};

// clang-format off
constexpr auto spellings = std::to_array<Spelling>({
  {Op::Add,          "{0} + {1}"},
  {Op::Subtract,     "{0} - {1}"},
  {Op::Multiply,     "{0} * {1}"},
  {Op::Divide,       "{0} / {1}"},
  {Op::Remainder,    "{0} % {1}", "fmod{2}({0}, {1})"},
  {Op::Negate,       "-{0}"},
  {Op::Abs,          "{0} < 0 ? -{0} : {0}", "fabs{2}({0})"},
  {Op::Min,          "{0} < {1} ? {0} : {1}"},
  {Op::Max,          "{0} > {1} ? {0} : {1}"},
  {Op::And,          "{0} & {1}"},
  {Op::Or,           "{0} | {1}"},
  {Op::Xor,          "{0} ^ {1}"},
  {Op::Not,          "~{0}"},
  {Op::Equal,        "{0} == {1}"},
  {Op::NotEqual,     "{0} != {1}"},
  {Op::Less,         "{0} < {1}"},
  {Op::LessEqual,    "{0} <= {1}"},
  {Op::Greater,      "{0} > {1}"},
  {Op::GreaterEqual, "{0} >= {1}"},
  {Op::RoundEven,    "rint{2}({0})"},
  {Op::IsNan,        "{0} != {0}"},
  {Op::IsInf,        "isinf({0})"},
  {Op::ApproxRecip,  "1 / {0}",    {}, "rcp.approx.ftz.f32"},
  {Op::ApproxSqrt,   "sqrt({0})",  {}, "sqrt.approx.ftz.f32"},
  {Op::ApproxRsqrt,  "rsqrt({0})", {}, "rsqrt.approx.ftz.f32"},
  {Op::ApproxExp2,   "exp2({0})",  {}, "ex2.approx.ftz.f32"},
  {Op::ApproxLog2,   "log2({0})",  {}, "lg2.approx.ftz.f32"},
  {Op::ApproxSin,    "sin({0})",   {}, "sin.approx.ftz.f32"},
  {Op::ApproxCos,    "cos({0})",   {}, "cos.approx.ftz.f32"},
  {Op::ApproxTanh,   "tanh({0})",  {}, "tanh.approx.f32"},
});
// clang-format on

/// Most lines of a kernel come from here, and fmt would slow the loading of each.
std::string fill_in(std::string_view spelling, const std::array<std::string_view, 3>& parts) {
  std::string text;
  for (std::size_t i = 0; i < spelling.size(); ++i) {
    if (spelling[i] == '{') {
      text += parts.at(spelling[i + 1] - '0');
      i += 2;
    } else {
      text += spelling[i];
    }
  }
  return text;
}

/// An f32 has more than twice their digits, so + - * / and sqrt still round correctly.
std::string spell_narrow(Prelude& prelude, Op op, StorageType from, StorageType to,
                         std::span<const std::string> operands) {
  std::vector<std::string> wide;
  for (const std::string& operand : operands) {
    wide.push_back(spell_cast(prelude, operand, from, f32));
  }
  if (to == boolean) {
    return spell_elementwise(prelude, op, f32, to, wide);
  }
  if (op == Op::Fma) {
    const std::string list = llvm::join(wide, ", ");
    return spell_cast(
        prelude, spell_round_to_odd(prelude, "__fmaf_rd(" + list + ")", "__fmaf_ru(" + list + ")"),
        f32, to);
  }
  return spell_cast(prelude, spell_elementwise(prelude, op, f32, f32, wide), f32, to);
}

} // namespace

std::string spell_constant(Prelude& prelude, Scalar value) {
  const StorageType dtype = value.dtype();
  if (is_narrow_float(dtype)) {
    return fmt::format("{}{{0x{:0{}x}}}", prelude.type(dtype), value.bits(), 2 * size_of(dtype));
  }
  switch (dtype) {
  case StorageType::Bool: return to_string(value);
  case StorageType::F32: return fmt::format("__uint_as_float(0x{:08x}u)", value.bits());
  case StorageType::F64: return fmt::format("__longlong_as_double(0x{:016x}ull)", value.bits());
  default: return spell_integer(prelude, value);
  }
}

std::string spell_elementwise(Prelude& prelude, Op op, StorageType from, StorageType to,
                              std::span<const std::string> operands) {
  switch (op) {
  case Op::Select: return operands[0] + " ? " + operands[1] + " : " + operands[2];
  case Op::Cast: return spell_cast(prelude, operands[0], from, to);
  case Op::Splat: return operands[0];
  default: break;
  }
  if (is_narrow_float(from)) {
    return spell_narrow(prelude, op, from, to, operands);
  }
  if (op == Op::Not && from == boolean) {
    return '!' + operands[0];
  }
  if (std::optional<std::string> text = spell_by_width(prelude, op, from, operands)) {
    return std::move(*text);
  }
  if ((op == Op::Min || op == Op::Max) && kind_of(from) == Kind::Float) {
    // On constants, NVVM's own fmax takes -0 and +0 as equal.
    return call_instruction(prelude, fmt::format("{}_{}", info(op).name, name_of(from)),
                            fmt::format("{}.{}", info(op).name, name_of(from)), from,
                            {{from, operands[0]}, {from, operands[1]}});
  }
  const char* suffix = from == f32 ? "f" : "";
  const auto* row = std::ranges::find(spellings, op, &Spelling::op);
  if (row == spellings.end()) {
    if (kind_of(from) != Kind::Float) {
      unhandled(op);
    }
    return fmt::format("{}{}({})", info(op).name, suffix, llvm::join(operands, ", "));
  }
  if (from == f32 && !row->instruction.empty()) {
    return call_instruction(prelude, info(op).name, row->instruction, f32, {{f32, operands[0]}});
  }
  const bool has_own_text = kind_of(from) == Kind::Float && !row->float_text.empty();
  return fill_in(has_own_text ? row->float_text : row->text,
                 {operands.front(), operands.back(), suffix});
}

} // namespace kiln::detail::cuda
