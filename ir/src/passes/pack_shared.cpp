// Finds each array's lifetime as a range of the text, then places them by a linear scan.
#include "ir/src/passes/pack_shared.hpp"

#include "ir/src/function/signature.hpp"
#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"

#include <llvm/ADT/MapVector.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>
#include <limits>

namespace kiln::detail {
namespace {

/// Counts the instructions in the order of the text, from 1.
using Moment = std::size_t;
constexpr Moment never = std::numeric_limits<Moment>::max();

struct Lifetime {
  ValueId array{};
  /// A barrier before all its uses, or 0.
  Moment start = 0;
  /// The array's last use, or 0 if it has none.
  Moment end = 0;
};

class LifetimeFinder {
public:
  explicit LifetimeFinder(const Function& function) : function_(function) {}

  std::vector<Lifetime> find() && {
    visit_block(function_.body);
    std::vector<Lifetime> lifetimes;
    for (auto [array, use] : uses_) {
      while (fences_[use.fence].block_end < use.last) { // Some use can be reached without it.
        use.fence = fences_[use.fence].outer;
      }
      lifetimes.push_back({static_cast<ValueId>(array), fences_[use.fence].moment, use.last});
    }
    return lifetimes;
  }

private:
  /// The last barrier so far of some block. It comes before the rest of that block.
  struct Fence {
    Moment moment = 0;
    Moment block_end = never;
    /// The fence of the nearest enclosing block.
    std::size_t outer = 0;
  };
  struct Use {
    std::size_t fence = 0;
    Moment last = 0;
  };

  void visit_block(const Block& block) {
    const std::size_t outer = fence_;
    std::vector<std::size_t> own;
    for (const ValueId id : block) {
      const Instruction& instruction = function_[id];
      ++now_;
      if (instruction.op == Op::Barrier || instruction.op == Op::ClusterBarrier) {
        fence_ = own.emplace_back(fences_.size());
        fences_.push_back({.moment = now_, .outer = outer});
      } else if (is_loop(instruction.op)) {
        visit_loop(instruction);
      } else {
        note_uses(id);
        std::ranges::for_each(instruction.blocks, [&](const Block& inner) { visit_block(inner); });
      }
    }
    for (const std::size_t fence : own) {
      fences_[fence].block_end = now_;
    }
    fence_ = outer;
  }

  /// A turn can follow any other, so the whole loop is one moment.
  void visit_loop(const Instruction& loop) {
    for (const Block& block : loop.blocks) {
      walk(function_, block, [&](ValueId id) { note_uses(id); });
    }
  }

  void note_uses(ValueId id) {
    const Instruction& user = function_[id];
    if (user.op == Op::Shared) {
      uses_[index_of(id)] = {};
    }
    for (const ValueId array : user.operands) {
      if (function_[array].op != Op::Shared) {
        continue;
      }
      Use& use = uses_[index_of(array)];
      if (!is_access(user.op)) {
        use = {.fence = 0, .last = never};
      } else if (use.last == 0) {
        use = {.fence = fence_, .last = now_};
      } else {
        use.last = std::max(use.last, now_);
      }
    }
  }

  const Function& function_;
  /// By `index_of`, in the order of the text.
  llvm::MapVector<std::size_t, Use> uses_;
  /// The first is the start of the kernel.
  std::vector<Fence> fences_{1};
  std::size_t fence_ = 0;
  Moment now_ = 0;
};

} // namespace

void pack_shared_memory(Function& function) {
  std::vector<Lifetime> lifetimes = LifetimeFinder(function).find();
  if (std::ranges::any_of(lifetimes, [&](const Lifetime& lifetime) {
        return function[lifetime.array].attributes[1] != unplaced;
      })) {
    return;
  }
  std::ranges::stable_sort(lifetimes, {}, &Lifetime::start);

  struct Room {
    std::size_t begin;
    std::size_t end;
    Moment until;
  };
  const std::vector<std::size_t> alignments = shared_alignments(function);
  std::vector<Room> taken; // By address.
  for (const Lifetime& lifetime : lifetimes) {
    std::erase_if(taken, [&](const Room& room) { return room.until < lifetime.start; });
    const std::size_t bytes = array_bytes(function, function[lifetime.array]);
    std::size_t offset = 0;
    auto next = taken.begin();
    for (; next != taken.end() && next->begin < offset + bytes; ++next) {
      offset = llvm::alignTo(next->end, alignments[index_of(lifetime.array)]);
    }
    if (std::cmp_greater(offset + bytes, function.header.target.max_shared_bytes)) {
      return; // The signature refuses the kernel, and names this array.
    }
    taken.insert(next, {.begin = offset, .end = offset + bytes, .until = lifetime.end});
    function[lifetime.array].attributes[1] = static_cast<std::int64_t>(offset);
  }
}

} // namespace kiln::detail
