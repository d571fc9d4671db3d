// The spelling of each elementwise operation.
#include "codegen/src/cuda/elementwise.hpp"

#include "codegen/src/cuda/casts.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>

namespace kiln::detail::cuda {
namespace {

/// {a} and {b} are the operands, and {f} is "f" for f32.
struct Spelling {
  Op op;
  std::string_view text;
  /// For floats, where that differs.
  std::string_view float_text{};
};

// clang-format off
constexpr auto spellings = std::to_array<Spelling>({
  {Op::Add,          "{a} + {b}"},
  {Op::Subtract,     "{a} - {b}"},
  {Op::Multiply,     "{a} * {b}"},
  {Op::Divide,       "{a} / {b}"},
  {Op::Remainder,    "{a} % {b}"},
  {Op::Negate,       "-{a}"},
  {Op::Abs,          "{a} < 0 ? -{a} : {a}",  "fabs{f}({a})"},
  {Op::Min,          "{a} < {b} ? {a} : {b}", "fmin{f}({a}, {b})"},
  {Op::Max,          "{a} > {b} ? {a} : {b}", "fmax{f}({a}, {b})"},
  {Op::And,          "{a} & {b}"},
  {Op::Or,           "{a} | {b}"},
  {Op::Xor,          "{a} ^ {b}"},
  {Op::Not,          "~{a}"},
  {Op::ShiftLeft,    "shift_left({a}, {b})"},
  {Op::ShiftRight,   "shift_right({a}, {b})"},
  {Op::Equal,        "{a} == {b}"},
  {Op::NotEqual,     "{a} != {b}"},
  {Op::Less,         "{a} < {b}"},
  {Op::LessEqual,    "{a} <= {b}"},
  {Op::Greater,      "{a} > {b}"},
  {Op::GreaterEqual, "{a} >= {b}"},
  {Op::Sqrt,         "sqrt{f}({a})"},
  {Op::Rsqrt,        "rsqrt{f}({a})"},
  {Op::Exp,          "exp{f}({a})"},
  {Op::Log,          "log{f}({a})"},
  {Op::Sin,          "sin{f}({a})"},
  {Op::Cos,          "cos{f}({a})"},
  {Op::Tanh,         "tanh{f}({a})"},
  {Op::Erf,          "erf{f}({a})"},
  {Op::Pow,          "pow{f}({a}, {b})"},
  {Op::Floor,        "floor{f}({a})"},
  {Op::Ceil,         "ceil{f}({a})"},
  {Op::IsNan,        "{a} != {a}"},
});
// clang-format on

/// C++ leaves a negative or an oversized shift undefined.
constexpr const char* shifts = "template <class T> __device__ inline T shift_left(T x, T by) {\n"
                               "  return size_t(by) < 8 * sizeof x ? x << by : 0;\n"
                               "}\n"
                               "template <class T> __device__ inline T shift_right(T x, T by) {\n"
                               "  return size_t(by) < 8 * sizeof x ? x >> by : x < 0 ? -1 : 0;\n"
                               "}";

std::string_view pattern_for(Op op, StorageType dtype) {
  if (op == Op::Not && dtype == boolean) {
    return "!{a}";
  }
  if (op == Op::Multiply && dtype == u16) {
    return "unsigned({a}) * {b}"; // C++ would multiply as int, which can overflow.
  }
  const auto* row = std::ranges::find(spellings, op, &Spelling::op);
  if (row == spellings.end()) {
    fail(ErrorKind::Internal, "{} has no spelling in CUDA", info(op).name);
  }
  return kind_of(dtype) == Kind::Float && !row->float_text.empty() ? row->float_text : row->text;
}

std::string spell_integer(Prelude& prelude, Scalar value) {
  const StorageType dtype = value.dtype();
  if (dtype == i32 && value.as<std::int32_t>() >= 0) {
    return to_string(value);
  }
  if (dtype == i64 && value.as<std::int64_t>() == std::numeric_limits<std::int64_t>::min()) {
    return "(-9223372036854775807ll - 1)"; // Without its sign, the number is no i64.
  }
  if (dtype == u32 || dtype == u64) {
    return to_string(value) + (dtype == u32 ? "u" : "ull");
  }
  return fmt::format("{}({})", prelude.type(dtype), to_string(value));
}

} // namespace

std::string spell_constant(Prelude& prelude, Scalar value) {
  switch (value.dtype()) {
  case StorageType::Bool: return to_string(value);
  case StorageType::F16:
  case StorageType::BF16:
    return fmt::format("{}{{0x{:04x}}}", prelude.type(value.dtype()), value.bits());
  case StorageType::F32: return fmt::format("__uint_as_float(0x{:08x}u)", value.bits());
  case StorageType::F64: return fmt::format("__longlong_as_double(0x{:016x}ull)", value.bits());
  default: return spell_integer(prelude, value);
  }
}

std::string spell_elementwise(Prelude& prelude, const Target& target, Op op, StorageType from,
                              StorageType to, std::vector<std::string> operands) {
  switch (op) {
  case Op::Select: return fmt::format("{} ? {} : {}", operands[0], operands[1], operands[2]);
  case Op::Cast: return spell_cast(prelude, target, operands[0], from, to);
  case Op::Reinterpret: return spell_reinterpret(prelude, operands[0], from, to);
  case Op::Splat: return operands[0];
  case Op::ShiftLeft:
  case Op::ShiftRight: prelude.define(shifts); break;
  default: break;
  }
  if (is_narrow_float(from)) {
    // An f32 has more than twice their digits, so + - * / and sqrt still round correctly.
    for (std::string& operand : operands) {
      operand = spell_cast(prelude, target, operand, from, f32);
    }
    const StorageType wide = to == from ? f32 : to;
    return spell_cast(prelude, target,
                      spell_elementwise(prelude, target, op, f32, wide, std::move(operands)), wide,
                      to);
  }
  return fmt::format(fmt::runtime(pattern_for(op, from)), fmt::arg("a", operands.front()),
                     fmt::arg("b", operands.back()), fmt::arg("f", from == f32 ? "f" : ""));
}

} // namespace kiln::detail::cuda
