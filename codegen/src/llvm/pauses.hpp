// Splits a kernel where its gangs pause, and keeps what they need later in a frame for each.
//
// The body is lowered as if a pause were a plain jump, so that it is ordinary SSA and LLVM's own
// uses tell exactly which values cross one. Everything else stays in registers.
#pragma once

#include <llvm/IR/Instructions.h>

#include <span>

namespace kiln::detail::native {

/// `before` holds only a jump to `after`, which nothing else leads to.
struct Pause {
  llvm::BasicBlock* before;
  llvm::BasicBlock* after;
};

/// The loop that gives each gang its turns.
struct Turns {
  /// Goes by the gang's state. What is defined up to here is computed afresh on each turn.
  llvm::SwitchInst* dispatch;
  /// The addresses of the gang's i32 state and of its frame.
  llvm::Value* state;
  llvm::Value* frame;
  /// Where a gang goes at the end of its turn.
  llvm::BasicBlock* next;
};

/// The states of gangs that have paused count up from this, with one for each pause.
inline constexpr std::uint32_t first_paused_state = 2;

/// Turns variables into registers, and puts those that cannot be in the frame. Gives its bytes.
std::size_t split_at_pauses(std::span<const Pause> pauses, const Turns& turns);

} // namespace kiln::detail::native
