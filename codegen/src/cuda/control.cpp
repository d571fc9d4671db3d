// Branches and loops.
#include "codegen/src/cuda/checks.hpp"
#include "codegen/src/cuda/statements.hpp"

namespace kiln::detail::cuda {
namespace {

std::string loop_condition(const Writer& out, ValueId id) {
  std::string rising = fmt::format("{} < {}", out.name(id), out.operand(id, 1));
  std::string falling = fmt::format("{} > {}", out.name(id), out.operand(id, 1));
  const Instruction& step = out.function[out.function[id].operands[2]];
  if (!has_sign(step.type.dtype)) {
    return rising;
  }
  if (step.op == Op::Constant) {
    return step.attributes[0] > 0 ? rising : falling;
  }
  return fmt::format("{} > 0 ? {} : {}", out.operand(id, 2), rising, falling);
}

} // namespace

void emit_if(Writer& out, ValueId id) {
  const std::vector<Block>& blocks = out.function[id].blocks;
  out.line("if ({}) {{", out.operand(id, 0));
  emit_block(out, blocks[0]);
  if (!blocks[1].empty()) {
    out.line("}} else {{");
    emit_block(out, blocks[1]);
  }
  out.line("}}");
}

void emit_for(Writer& out, ValueId id) {
  const Instruction& loop = out.function[id];
  if (loop.attributes[0] != 0) {
    out.line("#pragma unroll {}", loop.attributes[0]);
  }
  const std::string counter = out.declare(id);
  out.line("for ({} = {}; {}; {} += {}) {{", counter, out.operand(id, 0), loop_condition(out, id),
           out.name(id), out.operand(id, 2));
  emit_block(out, loop.blocks[0]);
  out.line("}}");
}

void emit_while(Writer& out, ValueId id) {
  const std::vector<Block>& blocks = out.function[id].blocks;
  out.line("while (true) {{");
  emit_block(out, blocks[0]);
  out.line("  if (!{}{}) break;", out.operand(blocks[0].back(), 0),
           ends_at_fault(out.function, id) ? " || checks.site != 0" : "");
  emit_block(out, blocks[1]);
  out.line("}}");
}

void emit_guard(Writer& out, ValueId id) {
  const Block& block = out.function[id].blocks[0];
  out.line("{} = {};", out.declare(id), out.operand(id, 1));
  out.line("if ({}) {{", out.operand(id, 0));
  emit_block(out, block);
  out.line("  {} = {};", out.name(id), out.operand(block.back(), 0));
  out.line("}}");
}

} // namespace kiln::detail::cuda
