// One number for each axis of a tensor.
#pragma once

#include <kiln/ir/export.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

namespace kiln {

/// The most axes that a tensor can have.
inline constexpr int max_rank = 8;

/// A shape, strides or a list of axes. Making one of more than `max_rank` numbers throws.
class KILN_API Dims {
public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values);
  Dims(const std::vector<std::int64_t>& values);

  void push_back(std::int64_t value);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const std::int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return values_.data() + size_; }
  /// A negative axis counts from the end. Throws if there is no such axis.
  [[gnu::always_inline]] std::int64_t& operator[](int axis) { return values_[position(axis)]; }
  [[gnu::always_inline]] std::int64_t operator[](int axis) const { return values_[position(axis)]; }

  friend bool operator==(const Dims&, const Dims&) = default;

private:
  [[nodiscard, gnu::always_inline]] std::size_t position(int axis) const {
    if (axis < -size_ || axis >= size_) {
      refuse_axis(axis);
    }
    return static_cast<std::size_t>(axis < 0 ? axis + size_ : axis);
  }
  [[noreturn]] void refuse_axis(int axis) const;

  std::array<std::int64_t, max_rank> values_{};
  int size_ = 0;
};

/// "[4096, 512]".
KILN_API std::string to_string(const Dims& dims);

} // namespace kiln
