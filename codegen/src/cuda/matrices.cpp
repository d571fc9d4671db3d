// The tensor cores: fragments in registers, tiles in shared memory, and their products.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/checks.hpp"
#include "codegen/src/cuda/interface.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/geometry.hpp"

#include <algorithm>

namespace kiln::detail::cuda {
namespace {

/// The registers that hold the fragment `name`.
std::vector<Register> fragment_registers(Type type, std::string_view name) {
  const bool is_packed = size_of(type.dtype) < 4;
  const std::int64_t count = is_packed ? vector_bytes(type) / 4 : type.lanes;
  std::vector<Register> registers;
  registers.reserve(count);
  for (int i = 0; i < count; ++i) {
    registers.push_back(is_packed
                            ? Register{u32, fmt::format("{}.words[{}]", name, i)}
                            : Register{type.dtype, spell_lane(type, name, std::to_string(i))});
  }
  return registers;
}

/// The registers of a factor's fragment. The instruction takes an f32 as bits.
std::vector<Register> factor_registers(Prelude& prelude, Type type, std::string_view name) {
  std::vector<Register> registers = fragment_registers(type, name);
  for (Register& word : registers) {
    if (word.dtype == f32) {
      word = {u32, prelude.bit_cast({.dtype = u32}, word.expression)};
    }
  }
  return registers;
}

/// Adds registers to `list`, which is the last of the assembly's that has any, and gives "{%4,
/// %5}".
std::string add_group(Assembly& assembly, std::vector<Register>& list,
                      const std::vector<Register>& added) {
  const std::size_t first =
      assembly.updated.size() + assembly.outputs.size() + assembly.inputs.size();
  list.insert(list.end(), added.begin(), added.end());
  return '{' + register_list(first, added.size()) + '}';
}

/// Adds one input, and gives "%4".
std::string add_input(Assembly& assembly, const Register& input) {
  const std::string group = add_group(assembly, assembly.inputs, {input});
  return group.substr(1, group.size() - 2);
}

std::string factor_type(StorageType dtype) { return dtype == f32 ? "tf32" : ptx_type(dtype); }

/// "m16n8k16".
std::string shape_name(ProductShape shape) {
  return fmt::format("m{}n{}k{}", shape.m, shape.n, shape.k);
}

/// The operands that follow a wgmma's scale of its accumulator. Which it has depends on the dtype.
std::string wgmma_immediates(const Instruction& a, const Instruction& b) {
  if (kind_of(b.type.dtype) == Kind::Int) {
    return "";
  }
  std::string text = ", 1, 1";
  for (const Instruction* factor : {&a, &b}) {
    if (size_of(b.type.dtype) == 2 && factor->op == Op::Tile) {
      text += TileGeometry(*factor).order == MatrixOrder::RowMajor ? ", 0" : ", 1";
    }
  }
  return text;
}

/// A descriptor, but for the address in its lowest 14 bits.
std::uint64_t descriptor_bits(const TileGeometry& tile) {
  auto leading = static_cast<std::uint64_t>(tile.stride);
  std::uint64_t stride = std::uint64_t{swizzle_pattern_lines} * line_bytes(tile.swizzle);
  if (tile.order == MatrixOrder::ColumnMajor && tile.swizzle == Swizzle::None) {
    std::swap(leading, stride);
  }
  constexpr std::array<std::uint64_t, 4> modes{0, 3, 2, 1}; // In the order of Swizzle.
  return modes.at(static_cast<std::size_t>(tile.swizzle)) << 62U |
         stride / swizzle_piece_bytes << 32U | leading / swizzle_piece_bytes << 16U;
}

} // namespace

void emit_mma(Writer& out, ValueId id) {
  Prelude& prelude = out.prelude;
  const Instruction& mma = out.function[id];
  const Type a = out.type_of(mma.operands[0]);
  const Type b = out.type_of(mma.operands[1]);
  Assembly assembly{.text = {}, .motion = Motion::Pinned};
  const std::string sums = add_group(assembly, assembly.updated, fragment_registers(mma.type, "c"));
  const std::string left = add_group(assembly, assembly.inputs, factor_registers(prelude, a, "a"));
  const std::string right = add_group(assembly, assembly.inputs, factor_registers(prelude, b, "b"));
  assembly.text = fmt::format("mma.sync.aligned.{0}.row.col.{1}.{2}.{3}.{1} {4}, {5}, {6}, {4};",
                              shape_name(shape_of(out.function, mma)), ptx_type(mma.type.dtype),
                              factor_type(a.dtype), factor_type(b.dtype), sums, left, right);
  const std::string& a_type = prelude.type(a);
  const std::string& b_type = prelude.type(b);
  prelude.define(
      fmt::format("__device__ inline {0} mma({1} a, {2} b, {0} c) {{\n  {3} return c;\n}}",
                  prelude.type(mma.type), a_type, b_type, spell_assembly(assembly)));
  out.define(id, fmt::format("mma({}, {}, {})", out.operand(id, 0), out.operand(id, 1),
                             out.operand(id, 2)));
}

void emit_matrices(Writer& out, ValueId id) {
  const Instruction& move = out.function[id];
  const bool is_load = move.op == Op::LoadMatrices;
  const ValueId fragment = is_load ? id : move.operands[2];
  const std::string declaration = is_load ? out.declare(id) + "; " : "";
  const std::vector<Register> words = fragment_registers(out.type_of(fragment), out.name(fragment));

  Assembly assembly{.text = {}, .motion = Motion::Pinned};
  const std::string group =
      add_group(assembly, is_load ? assembly.outputs : assembly.inputs, words);
  const std::string row = '[' + add_input(assembly, {u32, spell_shared_address(out, id)}) + ']';
  const bool transposes = static_cast<MatrixOrder>(move.attributes[0]) == MatrixOrder::ColumnMajor;
  assembly.text = fmt::format("{}matrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, {};",
                              is_load ? "ld" : "st", words.size(), transposes ? ".trans" : "",
                              is_load ? group : row, is_load ? row : group);
  out.line("{}{}", declaration, spell_assembly(assembly));
}

void emit_tile(Writer& out, ValueId id) {
  // The subscript is added last, so that a step along k costs one addition of 32 bits.
  const std::string& word = out.prelude.type(u32);
  out.prelude.define(fmt::format(
      "__device__ inline {0} descriptor({0} bits, const void* array, {1} i) {{\n"
      "  const {1} start = {1}(__cvta_generic_to_shared(array)) / 16 % 0x4000 + {1}(bits);\n"
      "  return bits >> 32 << 32 | start + i;\n"
      "}}",
      out.prelude.type(u64), word));
  out.set_name(id, out.temporary(id));
  out.line("const u64 {} = descriptor({:#x}ull, {}, {});", out.name(id),
           descriptor_bits(TileGeometry(out.function[id])), out.operand(id, 0),
           spell_safe_subscript(out, id));
}

void emit_wgmma(Writer& out, ValueId id) {
  Prelude& prelude = out.prelude;
  const Instruction& wgmma = out.function[id];
  const Instruction& sum = out.function[wgmma.operands[0]];
  const Instruction& a = out.function[wgmma.operands[1]];
  const Instruction& b = out.function[wgmma.operands[2]];
  const bool is_tile = a.op == Op::Tile;

  std::vector<Register> registers;
  for (std::int64_t i = 0; i < sum.attributes[0]; ++i) {
    std::ranges::copy(fragment_registers(sum.type, fmt::format("d[{}]", i)),
                      std::back_inserter(registers));
  }
  Assembly assembly{.text = {}, .motion = Motion::Pinned};
  const std::string sums = add_group(assembly, assembly.updated, registers);
  const std::string left =
      is_tile ? add_input(assembly, {u64, "a"})
              : add_group(assembly, assembly.inputs, factor_registers(prelude, a.type, "a"));
  const std::string right = add_input(assembly, {u64, "b"});
  const std::string form =
      fmt::format("{}.{}.{}.{}", shape_name(shape_of(out.function, wgmma)),
                  ptx_type(sum.type.dtype), factor_type(a.type.dtype), factor_type(b.type.dtype));
  const std::string immediates = wgmma_immediates(a, b);
  const std::string adds = add_input(assembly, {u32, "adds"});
  assembly.text = fmt::format(
      "{{ .reg .pred p; setp.ne.b32 p, {}, 0; wgmma.mma_async.sync.aligned.{} {}, {}, {}, p{}; }}",
      adds, form, sums, left, right, immediates);

  const std::string name = identifier("wgmma", form + immediates);
  const std::string& a_type = is_tile ? prelude.type(u64) : prelude.type(a.type);
  prelude.define(
      fmt::format("__device__ __forceinline__ void {}({}* d, {} a, u64 b, u32 adds) {{\n  {}\n}}",
                  name, prelude.type(sum.type), a_type, spell_assembly(assembly)));
  out.line("{}({}, {}, {}, {});", name, out.operand(id, 0), out.operand(id, 1), out.operand(id, 2),
           out.operand(id, 3));
}

void emit_wgmma_ordering(Writer& out, ValueId id) {
  const Instruction& instruction = out.function[id];
  // The compiler takes a wgmma for done once it is issued. An empty statement that seems to change
  // the accumulator keeps its writes above a fence, and its reads below a wait.
  const auto pin_accumulators = [&] {
    for (const ValueId sum : instruction.operands) {
      const Type type = out.type_of(sum);
      out.line("{} {}", out.prelude.each(static_cast<int>(out.function[sum].attributes[0])),
               spell_assembly({.text = "",
                               .updated = fragment_registers(type, out.name(sum) + "[k]"),
                               .motion = Motion::Pinned}));
    }
  };
  const auto issue = [&](const std::string& text) {
    out.line("{}", spell_assembly({.text = text, .motion = Motion::Pinned}));
  };
  if (instruction.op == Op::WgmmaFence) {
    pin_accumulators();
    issue("wgmma.fence.sync.aligned;");
  } else {
    issue(fmt::format("wgmma.wait_group.sync.aligned {};", instruction.attributes[0]));
    pin_accumulators();
  }
}

} // namespace kiln::detail::cuda
