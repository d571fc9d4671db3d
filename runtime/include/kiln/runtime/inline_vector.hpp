// A vector whose first elements need no allocation, for the launch path. Not public API.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <vector>

namespace kiln::detail {

/// Holds up to `N` trivial elements in itself, and more on the heap.
template <class T, std::size_t N> class InlineVector {
public:
  [[nodiscard]] std::span<const T> span() const {
    return heap_.empty() ? std::span<const T>(inline_.data(), inline_size_) : heap_;
  }
  [[nodiscard]] std::size_t size() const { return span().size(); }

  void insert(std::size_t position, std::span<const T> values) {
    if (heap_.empty() && inline_size_ + values.size() <= N) {
      T* const gap = inline_.data() + position;
      T* const end = inline_.data() + inline_size_;
      std::copy_backward(gap, end, end + values.size());
      std::copy(values.begin(), values.end(), gap);
      inline_size_ += values.size();
      return;
    }
    heap_.insert(heap_.end(), inline_.data(), inline_.data() + inline_size_);
    inline_size_ = 0;
    heap_.insert(heap_.begin() + static_cast<std::ptrdiff_t>(position), values.begin(),
                 values.end());
  }
  void append(std::span<const T> values) { insert(size(), values); }
  void push_back(const T& value) { append({&value, 1}); }

private:
  std::array<T, N> inline_{};
  std::size_t inline_size_ = 0;
  std::vector<T> heap_;
};

} // namespace kiln::detail
