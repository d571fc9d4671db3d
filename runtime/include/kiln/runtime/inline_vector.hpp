// A vector whose first elements need no allocation, for the launch path. Not public API.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace kiln::detail {

/// Holds up to `N` trivial elements in itself, and more on the heap.
template <class T, std::size_t N> class InlineVector {
public:
  // With `= default`, every launch would clear the inline elements.
  InlineVector() {} // NOLINT(modernize-use-equals-default)

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const T> span() const {
    return {size_ <= N ? inline_.data() : heap_.data(), size_};
  }
  [[nodiscard]] T* data() { return size_ <= N ? inline_.data() : heap_.data(); }

  /// Adds `count` elements whose values are not set, and gives the first.
  T* grow(std::size_t count) {
    const std::size_t old_size = size_;
    if (old_size + count > N && old_size + count > heap_.size()) [[unlikely]] {
      grow_heap(old_size + count);
    }
    size_ += count;
    return data() + old_size;
  }
  void push_back(const T& value) { *grow(1) = value; }

private:
  [[gnu::noinline]] void grow_heap(std::size_t size) {
    if (size_ <= N) {
      heap_.assign(inline_.data(), inline_.data() + size_);
    }
    heap_.resize(2 * size);
  }

  std::size_t size_ = 0;
  std::vector<T> heap_;
  std::array<T, N> inline_;
};

/// The bytes that choose a variant.
using Key = InlineVector<char, 192>;

template <class T> void add_bytes(Key& key, const T& value) {
  std::memcpy(key.grow(sizeof value), &value, sizeof value);
}

} // namespace kiln::detail
