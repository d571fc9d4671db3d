// A value that crosses a pause becomes a variable, which the pause saves and restores. Then it
// becomes a register again.
#include "codegen/src/llvm/pauses.hpp"

#include "codegen/src/llvm/entry_point.hpp"

#include <llvm/ADT/SmallPtrSet.h>
#include <llvm/Analysis/AssumptionCache.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Utils/Local.h>

namespace kiln::detail::native {
namespace {

using llvm::BasicBlock;

void promote_variables(llvm::Function& function) {
  llvm::FunctionAnalysisManager analyses;
  analyses.registerPass([] { return llvm::PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return llvm::DominatorTreeAnalysis(); });
  analyses.registerPass([] { return llvm::AssumptionAnalysis(); });
  analyses.registerPass([] { return llvm::TargetIRAnalysis(); });
  llvm::SROAPass(llvm::SROAOptions::PreserveCFG).run(function, analyses);
}

/// The blocks at whose start a value is still needed.
llvm::SmallPtrSet<BasicBlock*, 16> blocks_needing(llvm::Instruction& value) {
  llvm::SmallPtrSet<BasicBlock*, 16> needing;
  llvm::SmallVector<BasicBlock*> pending;
  for (const llvm::Use& use : value.uses()) {
    auto* user = llvm::cast<llvm::Instruction>(use.getUser());
    const auto* phi = llvm::dyn_cast<llvm::PHINode>(user);
    pending.push_back(phi != nullptr ? phi->getIncomingBlock(use) : user->getParent());
  }
  while (!pending.empty()) {
    BasicBlock* block = pending.pop_back_val();
    if (block != value.getParent() && needing.insert(block).second) {
      pending.append(llvm::pred_begin(block), llvm::pred_end(block));
    }
  }
  return needing;
}

/// A pause may follow a branch whose every side jumps away. No gang could resume there.
std::vector<Pause> reachable(std::span<const Pause> pauses, llvm::Function& function) {
  const llvm::DominatorTree dominators(function);
  std::vector<Pause> kept;
  llvm::copy_if(pauses, std::back_inserter(kept),
                [&](const Pause& pause) { return dominators.isReachableFromEntry(pause.before); });
  return kept;
}

struct Crossing {
  llvm::Instruction* value;
  std::vector<Pause> pauses;
};

std::vector<Crossing> find_crossings(std::span<const Pause> pauses, const Turns& turns) {
  llvm::Function& function = *turns.dispatch->getFunction();
  const llvm::DominatorTree dominators(function);
  std::vector<Crossing> crossings;
  for (llvm::Instruction& value : llvm::instructions(function)) {
    if (!dominators.isReachableFromEntry(value.getParent()) ||
        dominators.dominates(value.getParent(), turns.dispatch->getParent())) {
      continue;
    }
    const auto needing = blocks_needing(value);
    Crossing crossing{.value = &value, .pauses = {}};
    llvm::copy_if(pauses, std::back_inserter(crossing.pauses),
                  [&](const Pause& pause) { return needing.contains(pause.after); });
    if (!crossing.pauses.empty()) {
      crossings.push_back(std::move(crossing));
    }
  }
  return crossings;
}

class Frame {
public:
  explicit Frame(const Turns& turns) : turns_(turns) {}

  /// The address of new room for one of these.
  llvm::Value* add(llvm::Type* type) {
    const std::uint64_t bytes =
        turns_.dispatch->getModule()->getDataLayout().getTypeStoreSize(type);
    const std::uint64_t offset = llvm::alignTo(
        bytes_, std::min<std::uint64_t>(llvm::PowerOf2Ceil(bytes), workspace_alignment));
    bytes_ = offset + bytes;
    llvm::IRBuilder<> b(turns_.dispatch);
    return b.CreatePtrAdd(turns_.frame, b.getInt64(offset));
  }

  [[nodiscard]] std::size_t bytes() const { return llvm::alignTo(bytes_, workspace_alignment); }

private:
  const Turns& turns_;
  std::uint64_t bytes_ = 0;
};

void carry_across(const Crossing& crossing, Frame& frame) {
  llvm::Type* type = crossing.value->getType();
  llvm::Value* kept = frame.add(type);
  llvm::AllocaInst* variable = llvm::DemoteRegToStack(*crossing.value);
  for (const Pause& pause : crossing.pauses) {
    llvm::IRBuilder<> b(pause.before->getTerminator());
    b.CreateAlignedStore(b.CreateLoad(type, variable), kept, llvm::Align(1));
    b.SetInsertPoint(pause.after->getFirstInsertionPt());
    b.CreateStore(b.CreateAlignedLoad(type, kept, llvm::Align(1)), variable);
  }
}

} // namespace

std::size_t split_at_pauses(std::span<const Pause> pauses, const Turns& turns) {
  llvm::Function& function = *turns.dispatch->getFunction();
  promote_variables(function);

  // What is left are local arrays with subscripts that are not constants. On the stack, they could
  // overflow a host's thread.
  Frame frame(turns);
  for (llvm::Instruction& instruction : llvm::make_early_inc_range(function.getEntryBlock())) {
    if (auto* array = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
      array->replaceAllUsesWith(frame.add(array->getAllocatedType()));
      array->eraseFromParent();
    }
  }
  if (pauses.empty()) {
    return frame.bytes();
  }

  const std::vector<Pause> reached = reachable(pauses, function);
  for (const Crossing& crossing : find_crossings(reached, turns)) {
    carry_across(crossing, frame);
  }
  std::uint32_t state = first_paused_state;
  for (const Pause& pause : reached) {
    llvm::IRBuilder<> b(pause.before->getTerminator());
    b.CreateStore(b.getInt32(state), turns.state);
    pause.before->getTerminator()->setSuccessor(0, turns.next);
    // Only what a local array holds before it is written goes from one gang to the next.
    for (llvm::PHINode& unwritten : turns.next->phis()) {
      unwritten.addIncoming(llvm::Constant::getNullValue(unwritten.getType()), pause.before);
    }
    turns.dispatch->addCase(b.getInt32(state++), pause.after);
  }
  promote_variables(function);
  return frame.bytes();
}

} // namespace kiln::detail::native
