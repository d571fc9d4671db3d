// The entry point around a kernel's body:
//
//   for each cube:
//     until every gang has ended:
//       for each gang: run it from where it paused, to its next pause or its end
//
// In a kernel without pauses, the middle loop has one iteration and no state.
#include "codegen/src/llvm/emit.hpp"

#include "codegen/src/llvm/barriers.hpp"
#include "codegen/src/llvm/entry_point.hpp"
#include "codegen/src/llvm/reports.hpp"
#include "codegen/src/llvm/statements.hpp"
#include "codegen/src/llvm/unchecked_bounds.hpp"
#include "ir/src/math/expand_math.hpp"

#include <llvm/IR/Module.h>

namespace kiln::detail::native {
namespace {

using llvm::BasicBlock;
using llvm::Value;

/// The states of a gang that has not paused.
constexpr std::uint32_t not_started = 0;
constexpr std::uint32_t ended = 1;

/// At the end of the workspace, for a gather that reads a byte as a word.
constexpr std::size_t spare_bytes = 4;

llvm::Function& declare_entry(llvm::Module& module) {
  Builder b(module.getContext());
  auto* type = llvm::FunctionType::get(
      b.getInt32Ty(), {b.getPtrTy(), b.getPtrTy(), b.getInt64Ty(), b.getInt64Ty(), b.getInt32Ty()},
      false);
  auto* entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, entry_symbol, module);
  entry->addFnAttr(llvm::Attribute::NoUnwind);
  entry->addParamAttr(0, llvm::Attribute::NoAlias);
  entry->addParamAttr(1, llvm::Attribute::NoAlias);
  entry->addParamAttr(
      1, llvm::Attribute::getWithAlignment(b.getContext(), llvm::Align(workspace_alignment)));
  for (auto [argument, name] :
       llvm::zip(entry->args(), std::array{"launch", "workspace", "first", "end", "start"})) {
    argument.setName(name);
  }
  return *entry;
}

class EntryWriter {
public:
  explicit EntryWriter(Lowering& out)
      : out_(out), b_(out.b), states_(out.reserve(out.gangs.count * sizeof(std::uint32_t))) {
    reserve_counts(out);
  }

  Needs write() {
    read_parameters();
    open_loops();
    write_body();
    close_loops();
    const std::size_t frames = out_.reserve(0);
    const std::size_t frame_bytes = split_at_pauses(out_.pauses, turns_);
    const std::size_t stride = out_.pauses.empty() ? 0 : frame_bytes;
    llvm::cast<llvm::Instruction>(turns_.frame)->setOperand(1, frame_offset(frames, stride));
    return {.workspace_bytes = static_cast<std::int64_t>(
                frames + std::max(frame_bytes, stride * out_.gangs.count) + spare_bytes),
            .polls = out_.gangs.polls ? 1 : 0};
  }

private:
  void read_parameters() {
    Value* tensors = out_.read_launch(b_.getPtrTy(), offsetof(LaunchBlock, tensors));
    for (const ValueId id : out_.function.body) {
      if (out_.function[id].op != Op::Parameter) {
        break;
      }
      const std::size_t slot = out_.signature.position[index_of(id)];
      out_.define(id, is_tensor(out_.type_of(id))
                          ? b_.CreateLoad(b_.getPtrTy(),
                                          b_.CreateConstGEP1_64(b_.getPtrTy(), tensors, slot))
                          : out_.scalar_slot(slot));
    }
  }

  void open_loops() {
    out_.cube = cube_ = open_loop("cube", out_.entry->getArg(2));
    b_.CreateBr(set_up_); // It is filled in once it is known whether there are pauses.
    set_up_->moveAfter(cube_->getParent());
    next_round_->moveAfter(set_up_);
    b_.SetInsertPoint(next_round_);
    gang_ = open_loop("gang", b_.getInt64(0));
    out_.gang = out_.gangs.count == 1 ? static_cast<Value*>(b_.getInt64(0)) : gang_;

    BasicBlock* body = out_.new_block("body");
    turns_.state = b_.CreateGEP(b_.getInt32Ty(), out_.in_workspace(states_), out_.gang, "state");
    turns_.frame = b_.CreatePtrAdd(out_.entry->getArg(1), b_.getInt64(0), "frame");
    turns_.next = out_.new_block("turn.end");
    turns_.dispatch = b_.CreateSwitch(b_.getInt32(not_started), body);
    out_.enter(body);
  }

  void write_body() {
    const std::int64_t last = out_.function.header.cube_dim.count() % out_.gangs.size;
    out_.mask = out_.all_units();
    if (last != 0) {
      out_.mask = b_.CreateSelect(b_.CreateICmpEQ(out_.gang, b_.getInt64(out_.gangs.count - 1)),
                                  b_.getIntN(out_.gangs.size, (1U << last) - 1), out_.mask);
    }
    out_.returned = out_.new_variable(out_.mask->getType(), out_.no_units());
    out_.faulted = out_.new_variable(out_.mask->getType(), out_.no_units());
    out_.region_end = out_.new_block("body.end");
    lower_block(out_, out_.function.body);
    out_.enter(out_.region_end);
  }

  void close_loops() {
    const bool has_pauses = !out_.pauses.empty();
    if (has_pauses) {
      b_.CreateStore(b_.getInt32(ended), turns_.state);
      count_as_ended(out_);
    }
    out_.enter(turns_.next);
    report_fault(out_);
    close_loop(gang_, b_.getInt64(out_.gangs.count));
    if (has_pauses) {
      end_round();
    }
    close_loop(cube_, out_.entry->getArg(3));
    b_.CreateRet(b_.getInt32(static_cast<std::uint32_t>(Ending::Finished)));

    b_.SetInsertPoint(out_.entry->getEntryBlock().getTerminator());
    clear_fault(out_);
    b_.SetInsertPoint(set_up_);
    if (has_pauses) {
      out_.if_then(
          b_.CreateICmpEQ(out_.entry->getArg(4), b_.getInt32(std::uint32_t(Start::Afresh))), [&] {
            reset_counts(out_);
            b_.CreateMemSet(out_.in_workspace(states_), b_.getInt8(not_started),
                            out_.gangs.count * sizeof(std::uint32_t), llvm::MaybeAlign());
          });
      turns_.dispatch->setCondition(
          Builder(turns_.dispatch).CreateLoad(b_.getInt32Ty(), turns_.state));
      turns_.dispatch->addCase(b_.getInt32(ended), turns_.next);
    }
    b_.CreateBr(next_round_);
  }

  /// Gives the counter. The loop has at least one iteration.
  llvm::PHINode* open_loop(const std::string& name, Value* first) {
    BasicBlock* before = b_.GetInsertBlock();
    out_.enter(out_.new_block(name + "s"));
    llvm::PHINode* counter = b_.CreatePHI(b_.getInt64Ty(), 2, name);
    counter->addIncoming(first, before);
    return counter;
  }

  void close_loop(llvm::PHINode* counter, Value* end) {
    BasicBlock* top = counter->getParent();
    Value* next = b_.CreateAdd(counter, b_.getInt64(1));
    counter->addIncoming(next, b_.GetInsertBlock());
    BasicBlock* after = out_.new_block(top->getName().str() + ".end");
    b_.CreateCondBr(b_.CreateICmpULT(next, end), top, after);
    out_.enter(after);
  }

  /// A gang that polls may be waiting for a cube which only the host can start.
  void end_round() {
    BasicBlock* done = out_.new_block("rounds.end");
    BasicBlock* unfinished = out_.gangs.polls ? out_.new_block("paused") : next_round_;
    b_.CreateCondBr(have_all_ended(out_), done, unfinished);
    if (out_.gangs.polls) {
      out_.enter(unfinished);
      b_.CreateRet(b_.getInt32(static_cast<std::uint32_t>(Ending::Paused)));
    }
    out_.enter(done);
  }

  Value* frame_offset(std::size_t frames, std::size_t stride) {
    b_.SetInsertPoint(llvm::cast<llvm::Instruction>(turns_.frame));
    return b_.CreateAdd(b_.CreateMul(out_.gang, b_.getInt64(stride)), b_.getInt64(frames));
  }

  Lowering& out_;
  Builder& b_;
  /// Where the gangs' states lie in the workspace.
  std::size_t states_;
  BasicBlock* set_up_ = out_.new_block("cube.start");
  BasicBlock* next_round_ = out_.new_block("rounds");
  llvm::PHINode* cube_ = nullptr;
  llvm::PHINode* gang_ = nullptr;
  Turns turns_{};
};

} // namespace

void emit_llvm(Function function, const Signature& signature, VectorFeatures features,
               llvm::Module& module) {
  fold_unchecked_bounds(function);
  expand_math(function);
  Lowering out(function, signature, features, declare_entry(module));
  const Needs needs = EntryWriter(out).write();
  llvm::Constant* fields = llvm::ConstantStruct::getAnon(
      {out.b.getInt64(needs.workspace_bytes), out.b.getInt64(needs.polls)});
  auto* symbol =
      llvm::cast<llvm::GlobalVariable>(module.getOrInsertGlobal(needs_symbol, fields->getType()));
  symbol->setInitializer(fields);
  symbol->setConstant(true);
}

} // namespace kiln::detail::native
