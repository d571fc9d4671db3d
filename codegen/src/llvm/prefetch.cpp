// Each access remembers its last address for each gang. A wrong guess costs only its instructions.
#include "codegen/src/llvm/prefetch.hpp"

namespace kiln::detail::native {
namespace {

using llvm::Value;

constexpr std::uint64_t cache_line_bytes = 64;
/// A kernel with more has enough loads in flight.
constexpr int most_prefetchers = 64;
/// A loop's shorter steps stay in a page, where the hardware follows them. With longer ones, the
/// lines tend to share a few sets of the cache, and push each other out.
constexpr std::uint64_t shortest_step = 4 << 10;
constexpr std::uint64_t longest_step = 32 << 10;
constexpr std::uint64_t laps_ahead = 4;

void prefetch(Builder& b, Value* address, std::uint64_t bytes, Intent intent) {
  // A run that is not aligned has one line more.
  for (std::uint64_t offset = 0; offset < bytes + cache_line_bytes; offset += cache_line_bytes) {
    b.CreateIntrinsic(llvm::Intrinsic::prefetch, {b.getPtrTy()},
                      {b.CreatePtrAdd(address, b.getInt64(std::min(offset, bytes - 1))),
                       b.getInt32(intent == Intent::Write ? 1 : 0), /*locality=*/b.getInt32(2),
                       /*is_data=*/b.getInt32(1)});
  }
}

} // namespace

void prefetch_next_run(Lowering& out, Value* address, std::uint64_t bytes, Intent intent) {
  if (bytes < cache_line_bytes || ++out.prefetchers > most_prefetchers) {
    return;
  }
  Builder& b = out.b;
  Value* memories = out.in_workspace(out.reserve(out.gangs.count * sizeof(std::uint64_t)));
  Value* memory = b.CreateGEP(b.getInt64Ty(), memories, out.gang);
  Value* now = b.CreatePtrToInt(address, b.getInt64Ty());
  Value* step = b.CreateSub(now, b.CreateLoad(b.getInt64Ty(), memory));
  b.CreateStore(now, memory);
  if (out.loop.end == nullptr) {
    return prefetch(b, b.CreatePtrAdd(address, step), bytes, intent);
  }
  Value* past_shortest = b.CreateSub(step, b.getInt64(shortest_step));
  out.if_then(b.CreateICmpULE(past_shortest, b.getInt64(longest_step - shortest_step)), [&] {
    prefetch(b, b.CreatePtrAdd(address, b.CreateMul(step, b.getInt64(laps_ahead))), bytes, intent);
  });
}

} // namespace kiln::detail::native
