// A loop is taken to go forwards through memory. Outside one, the next cube's run is taken to lie
// as far beyond this one as this one lies beyond the last. A wrong guess changes no result.
#include "codegen/src/llvm/prefetch.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

constexpr std::uint64_t cache_line_bytes = 64;
/// A kernel with more has enough loads in flight.
constexpr int most_prefetchers = 64;
/// In a loop. Fewer would not cover the memory's latency, and more would overshoot short rows.
constexpr std::uint64_t accesses_ahead = 8;
/// The next step of a loop over tiles mostly lies this far along each row.
constexpr std::uint64_t tile_row_bytes = 256;

/// By LLVM's numbers for locality.
enum class Cache : std::uint8_t { L2 = 2, L1 = 3 };

/// A store's lines are fetched as if to be read, since x86's prefetch for writing always fills L1.
void prefetch(Builder& b, Value* address, std::uint64_t bytes, Cache cache) {
  for (std::uint64_t offset = 0; offset < bytes; offset += cache_line_bytes) {
    b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                      {b.CreatePtrAdd(address, b.getInt64(offset)), /*is_write=*/b.getInt32(0),
                       b.getInt32(static_cast<std::uint32_t>(cache)), /*is_data=*/b.getInt32(1)});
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

void prefetch_after(Lowering& out, Value* address, std::uint64_t bytes, Spread spread) {
  Builder& b = out.b;
  const bool is_in_loop = out.loop.end != nullptr;
  // Outside a loop, a ramp mostly follows the last gang's in memory.
  if (out.shared_site != nullptr || bytes < cache_line_bytes ||
      !(is_in_loop || spread.is_varying()) || ++out.prefetchers > most_prefetchers) {
    return;
  }
  if (is_in_loop) {
    return prefetch(b, b.CreatePtrAdd(address, b.getInt64(accesses_ahead * bytes)), bytes,
                    Cache::L1);
  }
  // Rows that lie a power of two apart share a few sets of L1, and would evict each other there.
  Value* next = b.CreatePtrAdd(address, last_step(out, address));
  prefetch(b, next, bytes, Cache::L2);
  prefetch(b, b.CreatePtrAdd(next, b.getInt64(bytes - 1)), 1, Cache::L2); // It may not be aligned.
}

void prefetch_along_row(Lowering& out, Value* address) {
  if (out.loop.end != nullptr && out.shared_site == nullptr) {
    prefetch(out.b, out.b.CreatePtrAdd(address, out.b.getInt64(tile_row_bytes)), 1, Cache::L2);
  }
}

} // namespace kiln::detail::native
