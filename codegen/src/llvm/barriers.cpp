// Each barrier has three counts in the workspace. The last gang to come opens it and goes straight
// on. As on a GPU, gangs that have ended count as having come, but not to a named barrier.
#include "codegen/src/llvm/barriers.hpp"

#include "codegen/src/llvm/statements.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

enum class Count : std::uint8_t { Arrived, Ended, Completed };
constexpr std::size_t counts_per_barrier = 3;

/// The barriers are the cube's, then the named ones, then those of the planes.
constexpr int named_barriers = 16;
constexpr int first_plane_barrier = 1 + named_barriers;

int gangs_per_plane(const Lowering& out) { return plane_units / out.gangs.size; }

std::size_t count_bytes(const Lowering& out) {
  const std::size_t planes = llvm::divideCeil(out.gangs.count, gangs_per_plane(out));
  return (first_plane_barrier + planes) * counts_per_barrier * sizeof(std::uint32_t);
}

class Barrier {
public:
  /// `number` and `gangs`, which is how many it joins, are i64.
  Barrier(Lowering& out, Value* number, Value* gangs)
      : out_(out), b_(out.b), number_(number), gangs_(b_.CreateTrunc(gangs, b_.getInt32Ty())) {}

  static Barrier of_cube(Lowering& out) {
    return {out, out.b.getInt64(0), out.b.getInt64(out.gangs.count)};
  }

  static Barrier of_plane(Lowering& out) {
    Builder& b = out.b;
    Value* most = b.getInt64(gangs_per_plane(out));
    Value* plane = b.CreateUDiv(out.gang, most);
    Value* left = b.CreateSub(b.getInt64(out.gangs.count), b.CreateMul(plane, most));
    Value* gangs = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, left, most);
    return {out, b.CreateAdd(plane, b.getInt64(first_plane_barrier)), gangs};
  }

  Value* read(Count count) { return b_.CreateLoad(b_.getInt32Ty(), address(count)); }
  void raise(Count count) {
    Value* raised = b_.CreateAdd(read(count), b_.getInt32(1));
    b_.CreateStore(raised, address(count));
  }

  void arrive() {
    raise(Count::Arrived);
    open_if_full();
  }

  void leave_for_good() {
    raise(Count::Ended);
    open_if_full();
  }

  void meet() {
    Value* before = read(Count::Completed);
    arrive();
    llvm::BasicBlock* look = out_.new_block("barrier");
    llvm::BasicBlock* wait = out_.new_block("barrier.wait");
    llvm::BasicBlock* end = out_.new_block("barrier.end");
    out_.enter(look);
    b_.CreateCondBr(b_.CreateICmpEQ(read(Count::Completed), before), wait, end);
    out_.enter(wait);
    pause_gang(out_);
    b_.CreateBr(look);
    out_.enter(end);
  }

private:
  Value* address(Count count) {
    Value* counts = out_.in_workspace(out_.counts_offset);
    return b_.CreateGEP(llvm::ArrayType::get(b_.getInt32Ty(), counts_per_barrier), counts,
                        {number_, b_.getInt32(static_cast<std::uint32_t>(count))});
  }

  void open_if_full() {
    Value* arrived = read(Count::Arrived);
    out_.if_then(b_.CreateICmpUGE(b_.CreateAdd(arrived, read(Count::Ended)), gangs_), [&] {
      b_.CreateStore(b_.getInt32(0), address(Count::Arrived));
      raise(Count::Completed);
    });
  }

  Lowering& out_;
  Builder& b_;
  Value* number_;
  Value* gangs_;
};

/// Every unit of a plane names the same barrier.
Barrier named_barrier(Lowering& out, const Instruction& user) {
  Builder& b = out.b;
  Value* given = out.pick(out.value(user.operands[0]), 1, [](int) { return 0; });
  Value* number = b.CreateAnd(b.CreateZExt(given, b.getInt64Ty()), named_barriers - 1);
  return {out, b.CreateAdd(number, b.getInt64(1)), b.getInt64(user.attributes[0] / out.gangs.size)};
}

} // namespace

void pause_gang(Lowering& out) {
  llvm::BasicBlock* before = out.new_block("pause");
  llvm::BasicBlock* after = out.new_block("resume");
  out.enter(before);
  out.enter(after);
  out.pauses.push_back({.before = before, .after = after});
}

void lower_barrier(Lowering& out, ValueId id) {
  const Instruction& barrier = out.function[id];
  if (barrier.op == Op::PlaneBarrier) {
    sync_plane(out);
  } else if (barrier.op == Op::NamedArrive) {
    named_barrier(out, barrier).arrive();
  } else if (barrier.op == Op::NamedBarrier) {
    named_barrier(out, barrier).meet();
  } else if (out.gangs.count > 1) {
    Barrier::of_cube(out).meet();
  }
}

bool splits_planes(const Lowering& out) {
  return out.gangs.count > 1 && out.gangs.size < plane_units;
}

Value* plane_barrier_count(Lowering& out) { return Barrier::of_plane(out).read(Count::Completed); }

void sync_plane(Lowering& out) {
  if (splits_planes(out)) {
    Barrier::of_plane(out).meet();
  }
}

void reserve_counts(Lowering& out) { out.counts_offset = out.reserve(count_bytes(out)); }

void reset_counts(Lowering& out) {
  out.b.CreateMemSet(out.in_workspace(out.counts_offset), out.b.getInt8(0), count_bytes(out),
                     llvm::MaybeAlign());
}

void count_as_ended(Lowering& out) {
  Barrier::of_cube(out).leave_for_good();
  if (splits_planes(out)) {
    Barrier::of_plane(out).leave_for_good();
  }
}

Value* have_all_ended(Lowering& out) {
  return out.b.CreateICmpEQ(Barrier::of_cube(out).read(Count::Ended),
                            out.b.getInt32(out.gangs.count));
}

} // namespace kiln::detail::native
