// Typed, strided views of device memory.
#pragma once

#include <kiln/ir/dtype.hpp>
#include <kiln/runtime/dims.hpp>

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <memory>

namespace kiln {
namespace detail {
class Storage;
struct Access;
} // namespace detail

/// A view of device memory, which a Stream makes. Copies and views share the memory, and it
/// returns to the device's pool when the last of them and the work queued on them are done.
/// A negative axis counts from the end. Every view has a vector size of 1, but `vectorized`'s.
class KILN_API Tensor {
public:
  /// A contiguous tensor with no memory and no device. It serves `infer` and planning, and can
  /// have views, but no stream runs work on it.
  [[nodiscard]] static Tensor placeholder(StorageType dtype, const Dims& shape);

  [[nodiscard]] StorageType dtype() const { return dtype_; }
  [[nodiscard]] int rank() const { return shape_.size(); }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  /// The extent of one axis.
  [[nodiscard]] std::int64_t shape(int axis) const { return shape_[axis]; }
  /// The strides, in elements. They may be zero or negative.
  [[nodiscard]] const Dims& strides() const { return strides_; }
  /// The stride of one axis.
  [[nodiscard]] std::int64_t stride(int axis) const { return strides_[axis]; }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// How many elements a kernel moves with each subscript.
  [[nodiscard]] int vector_size() const { return vector_size_; }
  /// Whether the elements lie in row-major order with no gaps.
  [[nodiscard]] bool is_contiguous() const { return is_contiguous_; }
  /// The device address of the element whose coordinates are all 0.
  [[nodiscard]] std::uintptr_t address() const { return address_; }

  /// A view whose elements kernels move `lanes` at a time. Throws unless the address, the innermost
  /// extent and the strides allow it.
  [[nodiscard]] Tensor vectorized(int lanes) const;

  /// Any view within the memory. It starts `offset` elements after this one.
  [[nodiscard]] Tensor view(const Dims& shape, const Dims& strides, std::int64_t offset = 0) const;
  /// A view of the elements, in row-major order, in another shape. Throws if no strides give that.
  [[nodiscard]] Tensor reshape(const Dims& shape) const;
  /// Every `step`th position of [start, stop) along an axis.
  [[nodiscard]] Tensor slice(int axis, std::int64_t start, std::int64_t stop,
                             std::int64_t step = 1) const;
  /// One position of an axis, without that axis. A negative position counts from the end.
  [[nodiscard]] Tensor select(int axis, std::int64_t position) const;
  /// Without an axis whose extent is 1.
  [[nodiscard]] Tensor squeeze(int axis) const;
  /// Without any axis whose extent is 1.
  [[nodiscard]] Tensor squeeze() const;
  /// A view with a new axis of extent 1, which is the result's `axis`.
  [[nodiscard]] Tensor unsqueeze(int axis) const;
  /// The view whose axis i is this one's `axes[i]`.
  [[nodiscard]] Tensor permute(const Dims& axes) const;
  /// The axes in reverse order.
  [[nodiscard]] Tensor transpose() const;
  /// A view with one axis reversed.
  [[nodiscard]] Tensor flip(int axis) const;
  /// Repeats axes of extent 1 and adds leading ones, as NumPy does.
  [[nodiscard]] Tensor broadcast_to(const Dims& shape) const;

private:
  friend struct detail::Access;
  Tensor(std::shared_ptr<detail::Storage> storage, StorageType dtype, std::uintptr_t address,
         const Dims& shape, const Dims& strides);

  std::shared_ptr<detail::Storage> storage_;
  std::uintptr_t address_;
  Dims shape_;
  Dims strides_;
  std::int64_t size_;
  /// Every element's offset from `address_` is in [reach_begin_, reach_end_).
  std::int64_t reach_begin_ = 0;
  std::int64_t reach_end_ = 0;
  std::uint8_t vector_size_ = 1;
  StorageType dtype_;
  bool is_contiguous_ = true;
  bool fits_32_bit_indices_;
  /// `vectorized` allows each power of two up to this, and need not check those again.
  std::uint8_t widest_power_ = 1;
  /// Whether this view reaches outside its parent, or any of its ancestors outside theirs.
  bool has_strayed_ = false;
};

/// The largest vector size, among the powers of two that fit one 16-byte access, that
/// `vectorized` allows.
KILN_API int widest_vector(const Tensor& tensor);

/// The largest that all of them allow.
template <std::same_as<Tensor>... Rest>
int widest_vector(const Tensor& first, const Tensor& second, const Rest&... rest) {
  return std::min({widest_vector(first), widest_vector(second), widest_vector(rest)...});
}

/// Whether a `TensorMap` can load from it. It needs 1 to 5 axes and some elements. The last axis is
/// contiguous, and the address and the other strides are multiples of 16 bytes.
KILN_API bool allows_tma_load(const Tensor& tensor);

/// Whether one can store to it too. TMA writes 16 bytes at a time, so each row must end at that.
KILN_API bool allows_tma_store(const Tensor& tensor);

} // namespace kiln
