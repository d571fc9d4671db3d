// Each cube has one word for each 32 bits of its number.
#include "kernels/src/reduce/mailbox.hpp"

#include <kiln/frontend/atomics.hpp>
#include <kiln/frontend/casts.hpp>

namespace kiln::detail {
namespace {

constexpr int half_bits = 32;
constexpr std::uint64_t has_come = std::uint64_t{1} << half_bits;

int halves_of(StorageType dtype) { return static_cast<int>(size_of(dtype) / size_of(u32)); }

} // namespace

std::int64_t Mailbox::words_for(std::int64_t cubes, StorageType dtype) {
  return cubes * halves_of(dtype);
}

void Mailbox::post(const Int& cube, const Number& value) const {
  const int halves = halves_of(dtype_);
  const Int bits = cast(reinterpret(value, halves == 1 ? u32 : u64), u64);
  for (int half = 0; half < halves; ++half) {
    const Int letter = (bits >> (half * half_bits) & (has_come - 1)) | has_come;
    atomic_store(words_[cube * halves + half], letter,
                 is_ordered_ ? MemoryOrder::Release : MemoryOrder::Relaxed);
  }
}

Number Mailbox::take(const Int& cube) const {
  const Int first = cube * halves_of(dtype_);
  const Int low = take_half(first);
  if (halves_of(dtype_) == 1) {
    return reinterpret(cast(low, u32), dtype_);
  }
  return reinterpret(take_half(first + 1) << half_bits | low, dtype_);
}

Int Mailbox::take_half(const Int& word) const {
  const MemoryOrder order = is_ordered_ ? MemoryOrder::Acquire : MemoryOrder::Relaxed;
  Var letter = atomic_load(words_[word], order);
  s_.while_([&] { return letter == 0; }, [&] { letter = atomic_load(words_[word], order); });
  atomic_store(words_[word], 0);
  return letter ^ has_come;
}

} // namespace kiln::detail
