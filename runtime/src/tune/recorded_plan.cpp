// Finds what a plan reads and writes, and runs it on other tensors.
#include "runtime/src/tune/recorded_plan.hpp"

#include "ir/src/ops/op_table.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/launch.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <llvm/ADT/STLExtras.h>

#include <list>

namespace kiln::detail {
namespace {

RecordedPlan::Use use_of(const Function& function, ValueId parameter, const Tensor& tensor) {
  RecordedPlan::Use use{.tensor = tensor, .reads = false, .writes = false};
  walk(function, function.body, [&](ValueId id) {
    const Op op = function[id].op;
    if (!is_tensor_fact(op) && llvm::is_contained(function[id].operands, parameter)) {
      use.reads |= !is_plain_store(op);
      use.writes |= !is_plain_load(op) && function[parameter].type.space == Space::Out;
    }
  });
  return use;
}

/// An integer or a bool that comes of a float is a decision. One that only goes into other floats,
/// as through `select`, is harmless.
bool acts_on_floats(const Function& function) {
  std::vector<bool> is_decision(function.instructions.size());
  const auto decided = [&](ValueId id) -> bool { return is_decision[index_of(id)]; };
  const auto is_float = [&](ValueId id) {
    return function[id].type.space == Space::Value &&
           kind_of(function[id].type.dtype) == Kind::Float;
  };
  bool acts = false;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& instruction = function[id];
    const bool follows = llvm::any_of(instruction.operands, decided);
    const bool only_computes =
        is_elementwise(instruction.op) && (is_float(id) || instruction.type.dtype == boolean);
    acts |= follows && !only_computes;
    is_decision[index_of(id)] = instruction.type.space == Space::Value && !is_float(id) &&
                                (follows || llvm::any_of(instruction.operands, is_float));
  });
  return acts;
}

} // namespace

RecordedPlan::RecordedPlan(const Stream& stream, const Plan::Work& work)
    : stream_(stream),
      plan_(PlanRecorder::record(stream, {}, work, {.purpose = PlanRecorder::Purpose::Contest})),
      temporaries_(stream.empty(u8, {static_cast<std::int64_t>(plan_.temporary_bytes())})),
      scratch_(stream.zeros(u8, {static_cast<std::int64_t>(plan_.scratch_bytes())})) {}

std::vector<Program*> RecordedPlan::programs() const {
  std::vector<Program*> programs;
  std::ranges::transform(plan_.steps(), std::back_inserter(programs), program_of);
  std::erase(programs, nullptr);
  return programs;
}

std::vector<RecordedPlan::Use> RecordedPlan::uses() const {
  std::vector<Use> uses;
  for (const Plan::Step& step : plan_.steps()) {
    for (const auto [i, operand] : llvm::enumerate(step.tensors)) {
      if (operand.memory == Plan::Memory::Captured && operand.view.size() > 0) {
        const Program& program = *program_of(step);
        uses.push_back(
            use_of(program.function(), program.signature().tensors[i].parameter, operand.view));
      }
    }
  }
  return uses;
}

bool RecordedPlan::is_steered_by_floats() const {
  return llvm::any_of(programs(),
                      [](const Program* program) { return acts_on_floats(program->function()); });
}

void RecordedPlan::play(const Substitute& substitute) const {
  StreamState& stream = Access::state(stream_);
  std::list<Tensor> substituted;
  launch_steps(stream, plan_.steps(), [&](const Plan::Operand& operand) -> const Tensor& {
    if (operand.memory != Plan::Memory::Captured) {
      return operand.memory == Plan::Memory::Scratch ? scratch_ : temporaries_;
    }
    const Tensor* const tensor = &substituted.emplace_back(substitute(operand.view));
    stream.prepare({&tensor, 1});
    return *tensor;
  });
}

} // namespace kiln::detail
