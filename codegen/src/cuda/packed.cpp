// Narrow floats, two to an instruction.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/casts.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/op_table.hpp"

#include <algorithm>
#include <array>

namespace kiln::detail::cuda {
namespace {

struct Packed {
  Op op;
  std::string_view opcode;
  /// The first architecture that has it for f16, and for bf16.
  int f16_from;
  int bf16_from;
  /// For bf16 from sm_80 until then: the same as an fma with a constant, 1, -1 or -0.
  std::string_view constant{};
  std::string_view fma_operands{};
};

// clang-format off
constexpr auto packed_ops = std::to_array<Packed>({
  {Op::Add,      "add",    0,  90, "0x3f803f80", "%1, c, %2"},
  {Op::Subtract, "sub",    0,  90, "0xbf80bf80", "%2, c, %1"},
  {Op::Multiply, "mul",    0,  90, "0x80008000", "%1, %2, c"},
  {Op::Fma,      "fma.rn", 0,  80},
  {Op::Negate,   "neg",    0,  80},
  {Op::Abs,      "abs",    0,  80},
  {Op::Min,      "min",    80, 80},
  {Op::Max,      "max",    80, 80},
});
// clang-format on

/// Nothing if the target has no such instruction.
std::string packed_instruction(const Prelude& prelude, Op op, StorageType dtype) {
  const auto* row = std::ranges::find(packed_ops, op, &Packed::op);
  if (row == packed_ops.end() || (dtype != f16 && dtype != bf16)) {
    return {};
  }
  if (prelude.is_at_least(dtype == f16 ? row->f16_from : row->bf16_from)) {
    // Naming the rounding keeps a product and a sum from fusing.
    const bool is_fusible = !row->constant.empty();
    return fmt::format("{}{}.{}x2", row->opcode, is_fusible && prelude.header().strict ? ".rn" : "",
                       name_of(dtype));
  }
  if (dtype == bf16 && prelude.header().target.has(Feature::Bf16Instructions)) {
    return fmt::format("{{ .reg .b32 c; mov.b32 c, {}; fma.rn.bf16x2 %0, {}; }}", row->constant,
                       row->fma_operands);
  }
  return {};
}

/// Lanes 2k and 2k + 1.
std::string pair_of(Writer& out, ValueId id) {
  const Type type = out.type_of(id);
  return type.lanes > 1 ? out.word(id, u32)
                        : call_instruction(out.prelude, "twice", "mov.b32 %0, {%1, %1};", u32,
                                           {{type.dtype, out.name(id)}});
}

bool emit_paired_cast(Writer& out, ValueId id) {
  const ValueId source = out.function[id].operands[0];
  const StorageType from = out.type_of(source).dtype;
  const auto [to, lanes, space] = out.type_of(id);
  if (lanes % 2 != 0 || from == to) {
    return false;
  }
  if (is_fp8(from) && out.function.header.target.has(Feature::Fp8Instructions)) {
    if (to == f16) {
      out.define_by_word(id, u32, spell_widen_pair(out.prelude, out.word(source, u16), from));
      return true;
    }
    const std::string pair = spell_widen_pair(out.prelude, out.word(source, u16, "k / 2"), from);
    const std::string half =
        out.prelude.bit_cast({.dtype = f16, .lanes = 2}, pair) + ".lane(k % 2)";
    out.define_by_lane(id, spell_cast(out.prelude, half, f16, to));
    return true;
  }
  if ((from == f32 || is_narrow_float(from)) && narrows_in_pairs(out.prelude, to)) {
    const std::string low = spell_cast(out.prelude, out.lane(source, "2 * k"), from, f32);
    const std::string high = spell_cast(out.prelude, out.lane(source, "2 * k + 1"), from, f32);
    out.define_by_word(id, unsigned_of(2 * size_of(to)),
                       spell_narrow_pair(out.prelude, low, high, to));
    return true;
  }
  return false;
}

} // namespace

bool emit_packed(Writer& out, ValueId id) {
  const Op op = out.function[id].op;
  if (op == Op::Cast) {
    return emit_paired_cast(out, id);
  }
  const StorageType dtype = out.type_of(id).dtype;
  const std::string instruction = packed_instruction(out.prelude, op, dtype);
  if (instruction.empty()) {
    return false;
  }
  std::vector<Register> pairs;
  for (const ValueId operand : out.function[id].operands) {
    pairs.push_back({u32, pair_of(out, operand)});
  }
  const std::string name = fmt::format("{}_{}x2", info(op).name, name_of(dtype));
  out.define_by_word(id, u32, call_instruction(out.prelude, name, instruction, u32, pairs));
  return true;
}

} // namespace kiln::detail::cuda
