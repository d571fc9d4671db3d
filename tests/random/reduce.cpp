// Takes out runs of instructions, of half the length each time that none of a length can go.
#include "tests/random/reduce.hpp"

#include "ir/src/function/verify.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/passes/dead_code.hpp"

#include <algorithm>
#include <future>
#include <set>
#include <thread>

namespace kiln::test {
namespace {

using detail::Block;
using detail::Function;
using detail::ValueId;

/// In the order of the text. A place goes when nothing uses it.
Block removable_in(const Function& function) {
  Block ids;
  walk(function, function.body, [&](ValueId id) {
    const detail::Instruction& instruction = function[id];
    const ir::Op op = instruction.op;
    const bool is_constant =
        op == ir::Op::Constant ||
        (op == ir::Op::Splat && function[instruction.operands[0]].op == ir::Op::Constant);
    if (instruction.type.space <= ir::Space::Value && !is_constant && op != ir::Op::Parameter &&
        op != ir::Op::Yield) {
      ids.push_back(id);
    }
  });
  return ids;
}

/// Drops the victims that are statements, and makes each of the others a constant.
Block without(Function& function, const Block& block, const std::set<ValueId>& victims) {
  Block kept;
  for (const ValueId id : block) {
    const ir::Type type = function[id].type;
    if (!victims.contains(id)) {
      std::vector<Block> blocks = std::exchange(function[id].blocks, {});
      for (Block& nested : blocks) {
        nested = without(function, nested, victims);
      }
      function[id].blocks = std::move(blocks);
    } else if (type.space == ir::Space::None || function[id].op == ir::Op::For) {
      continue;
    } else {
      const auto bits = static_cast<std::int64_t>(Scalar(1).cast(type.dtype).bits());
      kept.push_back(static_cast<ValueId>(function.instructions.size()));
      function.instructions.push_back(
          {.op = ir::Op::Constant, .type = {.dtype = type.dtype}, .attributes = {bits}});
      function[id] = {.op = ir::Op::Splat, .type = type, .operands = {kept.back()}};
    }
    kept.push_back(id);
  }
  return kept;
}

std::optional<Function> try_without(Function function, llvm::ArrayRef<ValueId> victims,
                                    const ShowsFault& shows_fault) {
  function.body = without(function, Block(function.body), {victims.begin(), victims.end()});
  try {
    detail::verify(function);
    detail::remove_dead_code(function);
    return shows_fault(function) ? std::optional(std::move(function)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Without the last run of that length that can go.
std::optional<Function> shortened(const Function& function, std::size_t length,
                                  const ShowsFault& shows_fault) {
  const Block ids = removable_in(function);
  for (llvm::ArrayRef<ValueId> left = ids; !left.empty();) {
    std::vector<std::future<std::optional<Function>>> tries;
    while (!left.empty() && tries.size() <= std::thread::hardware_concurrency()) {
      const llvm::ArrayRef<ValueId> run = left.take_back(length);
      left = left.drop_back(run.size());
      tries.push_back(std::async(std::launch::async, try_without, function, run, shows_fault));
    }
    for (auto& attempt : tries) {
      if (std::optional<Function> shorter = attempt.get()) {
        return shorter;
      }
    }
  }
  return std::nullopt;
}

} // namespace

Function reduce(Function function, const ShowsFault& shows_fault) {
  for (std::size_t length = removable_in(function).size() / 2; length > 0;) {
    if (std::optional<Function> shorter = shortened(function, length, shows_fault)) {
      function = std::move(*shorter);
    } else {
      length /= 2;
    }
  }
  return function;
}

} // namespace kiln::test
