// A bit set that is read and written a range at a time.
#include "runtime/src/backends/sim/written.hpp"

#include "runtime/src/support/fork.hpp"

#include <algorithm>
#include <bit>

namespace kiln::detail::sim {
namespace {

constexpr std::size_t word_bits = 64;

} // namespace

template <class Visit>
void Written::for_each_word(std::span<const std::byte> bytes, Visit visit) const {
  auto first = static_cast<std::size_t>(bytes.data() - memory_.data());
  const std::size_t end = first + bytes.size();
  while (first < end) {
    const std::size_t count = std::min(end - first, word_bits - (first % word_bits));
    visit(first / word_bits, ~std::uint64_t{0} >> (word_bits - count) << (first % word_bits));
    first += count;
  }
}

bool Written::has(std::span<const std::byte> bytes) const {
  if (words_.empty()) {
    return is_complete();
  }
  bool has_all = true;
  for_each_word(bytes, [&](std::size_t word, std::uint64_t bits) {
    has_all = has_all && (words_[word] & bits) == bits;
  });
  return has_all;
}

void Written::add(std::span<const std::byte> bytes) {
  if (bytes.size() == memory_.size()) {
    missing_ = 0;
  } else if (!is_complete()) {
    if (words_.empty()) {
      const ForkDelay delay; // A child must not find the vector half changed.
      words_.resize((memory_.size() / word_bits) + 1);
    }
    for_each_word(bytes, [&](std::size_t word, std::uint64_t bits) {
      missing_ -= static_cast<std::size_t>(std::popcount(bits & ~words_[word]));
      words_[word] |= bits;
    });
  }
  if (is_complete() && words_.capacity() > 0) {
    const ForkDelay delay;
    words_ = std::vector<std::uint64_t>();
  }
}

void Written::clear() {
  missing_ = memory_.size();
  words_.clear();
}

} // namespace kiln::detail::sim
