// Arrays, and the accesses to them.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/atomics.hpp"
#include "codegen/src/cuda/checks.hpp"
#include "codegen/src/cuda/interface.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"

#include <array>

namespace kiln::detail::cuda {
namespace {

/// In the order of CacheHint.
constexpr std::array cache_qualifiers{"", ".cs", ".cg", ".L1::no_allocate", ".L1::evict_last"};

/// The statements that move a vector between memory at `p` and the registers `r`, which each hold
/// one word of it.
std::string move_words(const Writer& out, const Instruction& access, Type array,
                       std::size_t word_bytes) {
  const bool is_load = is_plain_load(access.op);
  const bool is_constant =
      array.space == Space::In && has_constant_inputs(out.function, out.signature);
  const std::size_t bytes = size_of(array.dtype) * array.lanes;
  const std::size_t step = alignment_of(array.dtype, array.lanes);
  const std::size_t words = step / word_bytes;
  const std::string qualifier = cache_qualifiers.at(access.attributes[0]);
  // PTX puts .nc after a cache operator, but before an eviction priority.
  const std::string nc = is_constant ? ".nc" : "";
  const std::string opcode =
      fmt::format("{}.global{}{}.b{}", is_load ? "ld" : "st",
                  qualifier.starts_with(".L1") ? nc + qualifier : qualifier + nc,
                  words == 1 ? "" : fmt::format(".v{}", words), 8 * word_bytes);

  std::string statements;
  for (std::size_t offset = 0; offset < bytes; offset += step) {
    const std::string list = "{" + register_list(0, words) + "}";
    const std::string address = fmt::format("[%{}+{}]", words, offset);
    Assembly move{.text = fmt::format("{} {}, {};", opcode, is_load ? list : address,
                                      is_load ? address : list),
                  .motion = Motion::Pinned};
    for (std::size_t i = 0; i < words; ++i) {
      (is_load ? move.outputs : move.inputs)
          .push_back(
              {word_bytes == 4 ? u32 : u16, fmt::format("r[{}]", (offset / word_bytes) + i)});
    }
    move.inputs.push_back({u64, "p"});
    statements += "  " + spell_assembly(move) + '\n';
  }
  return statements;
}

/// Defines a function that loads or stores with a cache hint, and gives its name.
std::string define_hinted(Writer& out, const Instruction& access, Type array) {
  Prelude& prelude = out.prelude;
  const std::size_t word = std::min<std::size_t>(alignment_of(array.dtype, array.lanes), 4);
  const int count = static_cast<int>(size_of(array.dtype) * array.lanes / word);
  const std::string& type = prelude.type(array);
  const std::string each = prelude.each(count);
  const std::string registers = fmt::format("{} r[{}]", prelude.type(word == 4 ? u32 : u16), count);
  const std::string moves = move_words(out, access, array, word);
  const OpInfo& row = info(is_plain_load(access.op) ? Op::Load : Op::Store);
  std::string name = fmt::format("{}_{}", row.name, row.attributes[0].words[access.attributes[0]]);
  if (row.op == Op::Load) {
    prelude.define(fmt::format(
        "__device__ inline {0} {1}({2}{0}* p) {{\n  {3};\n{4}"
        "  {0} x; {5} memcpy((char*)&x + {6} * k, &r[k], {6}); return x;\n}}",
        type, name, array.space == Space::In ? "const " : "", registers, moves, each, word));
  } else {
    prelude.define(fmt::format("__device__ inline void {1}({0}* p, {0} x) {{\n"
                               "  {2} = {{}}; {3} memcpy(&r[k], (char*)&x + {4} * k, {4});\n{5}}}",
                               type, name, registers, each, word, moves));
  }
  return name;
}

bool has_hint(const Instruction& access) {
  return static_cast<CacheHint>(access.attributes[0]) != CacheHint::Default;
}

/// A statement that loads or stores `value` at an address which is aligned for its type.
std::string spell_move(Writer& out, const Instruction& access, Type type, std::string_view address,
                       std::string_view value) {
  const bool is_load = is_plain_load(access.op);
  const std::string pointer = fmt::format("({}*)({})", out.prelude.type(type), address);
  if (!has_hint(access)) {
    return is_load ? fmt::format("{} = *{};", value, pointer)
                   : fmt::format("*{} = {};", pointer, value);
  }
  const std::string function = define_hinted(out, access, type);
  return is_load ? fmt::format("{} = {}({});", value, function, pointer)
                 : fmt::format("{}({}, {});", function, pointer, value);
}

/// Defines a function that moves consecutive elements: at once where their address is aligned for
/// that, and else one by one. Gives its name.
std::string define_vector_access(Writer& out, const Instruction& access, Type vector) {
  Prelude& prelude = out.prelude;
  const Type element{.dtype = vector.dtype, .space = vector.space};
  const std::string& type = prelude.type(vector);
  const std::string test =
      fmt::format("({})p % {} == 0", prelude.type(u64), alignment_of(vector.dtype, vector.lanes));
  const std::string whole = spell_move(out, access, vector, "p", "x");
  const std::string by_lane =
      prelude.each(vector.lanes) + ' ' + spell_move(out, access, element, "p + k", "lanes[k]");
  const OpInfo& row = info(access.op);
  std::string name =
      fmt::format("{}_{}_{}", row.name, type, row.attributes[0].words[access.attributes[0]]);
  prelude.define(fmt::format(
      fmt::runtime(is_plain_load(access.op)
                       ? "__device__ inline {0} {1}({7}{2}* p) {{\n  {0} x; {2} lanes[{3}];\n"
                         "  if ({4}) {{ {5} return x; }}\n  {6}\n"
                         "  memcpy(&x, lanes, sizeof x); return x;\n}}"
                       : "__device__ inline void {1}({2}* p, {0} x) {{\n"
                         "  if ({4}) {{ {5} return; }}\n"
                         "  {2} lanes[{3}]; memcpy(lanes, &x, sizeof x);\n  {6}\n}}"),
      type, name, prelude.type(element), vector.lanes, test, whole, by_lane,
      vector.space == Space::In ? "const " : ""));
  return name;
}

/// Converts a value to or from its form in memory.
std::string spell_converted(Prelude& prelude, std::string value, Type from, Type to) {
  if (from.dtype == to.dtype) {
    return value;
  }
  const std::string& type = prelude.type(to);
  const std::string& old = prelude.type(from);
  if (to.lanes == 1) {
    return fmt::format("{}({})", type, value);
  }
  prelude.define(fmt::format("__device__ inline {0} to_{0}({1} x) {{ {0} y; {2} return y; }}", type,
                             old, prelude.assign_lanes(to, "y", spell_lane(from, "x", "k"))));
  return fmt::format("to_{}({})", type, value);
}

std::string spell_access(Writer& out, ValueId id) {
  const Instruction& access = out.function[id];
  const int covered = subscripts_covered(out.function, access);
  Type element = out.type_of(access.operands[0]);
  element.lanes *= covered;
  const Type array = in_memory(element);
  const std::string& base = out.operand(id, 0);
  const std::string index =
      is_checked(access) ? spell_checked_subscript(out, id) : out.operand(id, 1);
  std::string values;
  for (std::size_t i = 2; i < access.operands.size(); ++i) {
    values += ", " + spell_converted(out.prelude, out.operand(id, i), element, array);
  }
  const std::string assignment = values.empty() ? "" : " =" + values.substr(1);
  std::string text;
  const auto call = [&](const std::string& function) {
    return fmt::format("{}({} + {}{})", function, base, index, values);
  };
  if (is_atomic(access.op)) {
    text = call(define_atomic(out.prelude, access, array));
  } else if (subscripts_of(out.function, access).front().is_aligned && covered > 1) {
    const std::string vector =
        fmt::format("({}*)({})", out.prelude.type(array), spell_aligned(base, index, covered));
    text = has_hint(access)
               ? fmt::format("{}({}{})", define_hinted(out, access, array), vector, values)
               : fmt::format("*{}{}", vector, assignment);
  } else if (covered > 1) {
    text = call(define_vector_access(out, access, array));
  } else if (has_hint(access)) {
    text = call(define_hinted(out, access, array));
  } else {
    text = fmt::format("{}[{}]{}", base, index, assignment);
  }
  return is_plain_load(access.op) ? spell_converted(out.prelude, text, array, element) : text;
}

} // namespace

std::string spell_aligned(std::string_view base, std::string_view index, std::int64_t lanes) {
  return lanes == 1 ? fmt::format("{} + {}", base, index)
                    : fmt::format("{} + ({} & -{})", base, index, lanes);
}

void emit_shared(Writer& out, ValueId id) {
  // Static arrays could not pass 48 KiB.
  out.prelude.define(fmt::format("extern __shared__ __align__({}) char shared_memory[];",
                                 out.signature.shared_alignment));
  out.declare(id);
  out.line("{0}* const {1} = reinterpret_cast<{0}*>(shared_memory + {2});",
           out.prelude.type(in_memory(out.type_of(id))), out.name(id),
           out.signature.position[index_of(id)]);
}

void emit_remote(Writer& out, ValueId id) {
  const std::string address =
      call_instruction(out.prelude, "in_cube", "mapa.u64", u64,
                       {{u64, "u64(" + out.operand(id, 0) + ")"}, {u32, out.operand(id, 1)}});
  out.declare(id);
  out.line("{0}* const {1} = reinterpret_cast<{0}*>({2});",
           out.prelude.type(in_memory(out.type_of(id))), out.name(id), address);
}

std::string spell_shared_address(Writer& out, ValueId id, std::size_t array) {
  const ValueId declaration = declaration_of(out.function, out.function[id].operands[array]);
  out.prelude.define(
      fmt::format("template <class T> __device__ inline {0} shared_address(T* p, {0} i) {{\n"
                  "  return {0}(__cvta_generic_to_shared(p)) + i * {0}(sizeof(T));\n"
                  "}}",
                  out.prelude.type(u32)));
  return fmt::format("shared_address({}, {})", out.name(declaration),
                     spell_safe_subscript(out, id, array));
}

void emit_access(Writer& out, ValueId id) {
  const bool has_result = out.type_of(id).space != Space::None;
  const std::string access = spell_access(out, id);
  if (!is_checked(out.function[id])) {
    return has_result ? out.define(id, access) : out.line("{};", access);
  }
  const std::string test = spell_access_check(out, id);
  if (has_result) {
    const std::string declaration = out.declare(id);
    out.line("{}{{}}; if ({}) {} = {};", declaration, test, out.name(id), access);
  } else {
    out.line("if ({}) {};", test, access);
  }
}

} // namespace kiln::detail::cuda
