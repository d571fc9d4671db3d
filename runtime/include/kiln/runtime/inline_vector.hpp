// A vector whose first elements need no allocation, for the launch path. Not public API.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

namespace kiln::detail {

/// Holds up to `N` trivial elements in itself, and more on the heap.
template <class T, std::size_t N> class InlineVector {
public:
  // With `= default`, every launch would clear the inline elements.
  InlineVector() {} // NOLINT(modernize-use-equals-default)
  InlineVector(const InlineVector& other) { *this = other; }
  InlineVector& operator=(const InlineVector& other) {
    if (this != &other) {
      size_ = 0;
      std::copy_n(other.data_, other.size_, grow(other.size_));
    }
    return *this;
  }
  ~InlineVector() = default;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<const T> span() const { return {data_, size_}; }
  [[nodiscard]] T* data() { return data_; }

  /// Adds `count` elements whose values are not set, and gives the first.
  [[gnu::always_inline]] T* grow(std::size_t count) {
    const std::size_t old_size = size_;
    if (old_size + count > capacity_) [[unlikely]] {
      reserve(2 * (old_size + count));
    }
    size_ = old_size + count;
    return data_ + old_size;
  }
  void push_back(const T& value) { *grow(1) = value; }

private:
  [[gnu::noinline]] void reserve(std::size_t capacity) {
    auto larger = std::make_unique<T[]>(capacity); // NOLINT(*-avoid-c-arrays)
    std::copy_n(data_, size_, larger.get());
    heap_ = std::move(larger);
    data_ = heap_.get();
    capacity_ = capacity;
  }

  std::array<T, N> inline_;
  T* data_ = inline_.data();
  std::size_t size_ = 0;
  std::size_t capacity_ = N;
  std::unique_ptr<T[]> heap_; // NOLINT(*-avoid-c-arrays)
};

/// The bytes that choose a variant.
using Key = InlineVector<char, 192>;

template <class T> void add_bytes(Key& key, const T& value) {
  std::memcpy(key.grow(sizeof value), &value, sizeof value);
}

} // namespace kiln::detail
