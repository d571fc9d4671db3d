// A loop is taken to go forwards through memory. Outside one, the next cube's run is taken to lie
// as far beyond this one as this one lies beyond the last. A wrong guess changes no result.
#include "codegen/src/llvm/prefetch.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

constexpr std::uint64_t cache_line_bytes = 64;
/// A kernel with more has enough loads in flight.
constexpr int most_prefetchers = 64;

void prefetch(Lowering& out, Value* address, std::uint64_t bytes, Intent intent) {
  Builder& b = out.b;
  Value* locality = b.getInt32(out.features.prefetches_to_l1 ? 3 : 2); // LLVM's L1 and L2.
  for (std::uint64_t offset = 0; offset < bytes; offset += cache_line_bytes) {
    b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                      {b.CreatePtrAdd(address, b.getInt64(offset)),
                       b.getInt32(intent == Intent::Write ? 1 : 0), locality,
                       /*is_data=*/b.getInt32(1)});
  }
}

/// How far this gang's access has moved since the thread's last cube.
Value* last_step(Lowering& out, Value* address) {
  Builder& b = out.b;
  Value* memories = out.in_workspace(out.reserve(out.gangs.count * sizeof(std::uint64_t)));
  Value* memory = b.CreateGEP(b.getInt64Ty(), memories, out.gang);
  Value* now = b.CreatePtrToInt(address, b.getInt64Ty());
  Value* step = b.CreateSub(now, b.CreateLoad(b.getInt64Ty(), memory));
  b.CreateStore(now, memory);
  return step;
}

} // namespace

void prefetch_after(Lowering& out, Value* address, std::uint64_t bytes, Spread spread,
                    Intent intent) {
  Builder& b = out.b;
  const bool is_in_loop = out.loop.end != nullptr;
  // Outside a loop, a ramp mostly follows the last gang's in memory.
  if (bytes < cache_line_bytes || !(is_in_loop || spread.is_varying()) ||
      ++out.prefetchers > most_prefetchers) {
    return;
  }
  if (is_in_loop) {
    return prefetch(out, b.CreatePtrAdd(address, b.getInt64(out.features.bytes_ahead)), bytes,
                    intent);
  }
  Value* next = b.CreatePtrAdd(address, last_step(out, address));
  prefetch(out, next, bytes, intent);
  prefetch(out, b.CreatePtrAdd(next, b.getInt64(bytes - 1)), 1, intent); // It may not be aligned.
}

} // namespace kiln::detail::native
