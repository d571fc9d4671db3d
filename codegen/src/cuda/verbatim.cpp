// The instructions that carry a user's text into the source: `print` and inline PTX.
#include "codegen/src/cuda/assembly.hpp"
#include "codegen/src/cuda/casts.hpp"
#include "codegen/src/cuda/statements.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/print_format.hpp"

#include <llvm/ADT/StringExtras.h>

namespace kiln::detail::cuda {
namespace {

/// A call to printf as it is built.
struct Printf {
  std::string format;
  std::string arguments;

  void add_text(std::string_view text) {
    for (const char character : text) {
      format.append(character == '%' ? 2 : 1, character);
    }
  }

  void add_lane(Prelude& prelude, const std::string& lane, StorageType dtype) {
    if (dtype == boolean) {
      format += "%s";
      arguments += fmt::format(R"(, {} ? "true" : "false")", lane);
    } else if (kind_of(dtype) == Kind::Float) {
      format += "%g";
      prelude.define("__device__ inline double printable(double x) { // A NaN has no sign.\n"
                     "  return x == x ? x : __longlong_as_double(0x7ff8000000000000);\n"
                     "}");
      arguments += fmt::format(", printable({})", spell_cast(prelude, lane, dtype, f64));
    } else {
      format += has_sign(dtype) ? "%lld" : "%llu";
      arguments += ", " + spell_cast(prelude, lane, dtype, has_sign(dtype) ? i64 : u64);
    }
  }
};

/// In `asm`, the percent sign of a register such as %laneid must be doubled.
std::string escape_registers(std::string_view text) {
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    escaped += text[i];
    const char next = i + 1 < text.size() ? text[i + 1] : ' ';
    if (text[i] == '%' && !llvm::isDigit(next)) {
      escaped += '%';
      i += next == '%' ? 1 : 0;
    }
  }
  return escaped;
}

void add_inputs(const Writer& out, ValueId id, Assembly& assembly) {
  const Type type = out.type_of(id);
  if (type.space != Space::Value) {
    assembly.inputs.push_back({u64, out.name(id)});
    return;
  }
  for (int lane = 0; lane < type.lanes; ++lane) {
    assembly.inputs.push_back({type.dtype, out.lane(id, std::to_string(lane))});
  }
}

void emit_portable_body(Writer& out, ValueId id) {
  const Block& body = out.function[id].blocks[0];
  const bool has_result = yields(out.function[id], 0);
  if (has_result) {
    out.line("{};", out.declare(id));
  }
  out.line("{{");
  emit_block(out, body);
  if (has_result) {
    out.line("  {} = {};", out.name(id), out.operand(body.back(), 0));
  }
  out.line("}}");
}

} // namespace

void emit_print(Writer& out, ValueId id) {
  const Instruction& print = out.function[id];
  const std::vector<std::string> texts = split_print_format(print);
  Printf call;
  for (std::size_t i = 0; i < print.operands.size(); ++i) {
    const auto [dtype, lanes, space] = out.type_of(print.operands[i]);
    call.add_text(lanes == 1 ? texts[i] : texts[i] + '[');
    for (int lane = 0; lane < lanes; ++lane) {
      call.add_text(lane == 0 ? "" : ", ");
      call.add_lane(out.prelude, out.lane(print.operands[i], std::to_string(lane)), dtype);
    }
    call.add_text(lanes == 1 ? "" : "]");
  }
  call.add_text(texts.back() + '\n');
  out.line("printf({}{});", string_literal(call.format), call.arguments);
}

void emit_ptx(Writer& out, ValueId id) {
  const Instruction& ptx = out.function[id];
  if (!runs_on(ptx, out.function.header.target)) {
    return emit_portable_body(out, id);
  }
  const auto [dtype, lanes, space] = out.type_of(id);
  Assembly assembly{.text = escape_registers(ptx.name),
                    .motion = ptx.op == Op::PurePtx ? Motion::Free : Motion::Pinned};
  for (const ValueId operand : ptx.operands) {
    add_inputs(out, operand, assembly);
  }
  if (space == Space::None) {
    return out.line("{}", spell_assembly(assembly));
  }
  const std::string results = out.temporary(id);
  for (int lane = 0; lane < lanes; ++lane) {
    assembly.outputs.push_back({dtype, fmt::format("{}[{}]", results, lane)});
  }
  out.line("{} {}[{}]; {}", out.prelude.type(dtype), results, lanes, spell_assembly(assembly));
  out.define_by_lane(id, results + (lanes == 1 ? "[0]" : "[k]"));
}

} // namespace kiln::detail::cuda
