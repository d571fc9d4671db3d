// Views. Every one is made by the constructor, which keeps it inside its memory.
#include "ir/src/fail.hpp"
#include "ir/src/function/signature.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/memory/storage.hpp"

#include <kiln/runtime/allocator.hpp>
#include <kiln/runtime/tensor.hpp>

#include <llvm/Support/MathExtras.h>

namespace kiln {
namespace {

int checked_axis(const Tensor& tensor, std::int64_t axis) {
  if (axis < -tensor.rank() || axis >= tensor.rank()) {
    fail(ErrorKind::InvalidArgument, "{} has no axis {}", describe(tensor), axis);
  }
  return static_cast<int>(axis < 0 ? axis + tensor.rank() : axis);
}

/// For a tensor that is not empty, and a shape of as many elements. From the last axis on, each new
/// axis takes its extent from a run of old axes that are contiguous with each other.
std::optional<Dims> reshaped_strides(const Tensor& tensor, const Dims& shape) {
  Dims strides = shape;
  int old = tensor.rank();
  std::int64_t stride = 1;
  std::int64_t steps_left = 1; // Of that stride, in the run.
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    while (steps_left % shape[axis] != 0) {
      --old;
      if (steps_left == 1) {
        stride = tensor.stride(old);
      } else if (tensor.shape(old) != 1 && tensor.stride(old) != stride * steps_left) {
        return std::nullopt;
      }
      steps_left *= tensor.shape(old);
    }
    strides[axis] = stride;
    stride *= shape[axis];
    steps_left /= shape[axis];
  }
  return strides;
}

} // namespace

Tensor::Tensor(std::shared_ptr<detail::Storage> storage, StorageType dtype, std::uintptr_t address,
               const Dims& shape, const Dims& strides)
    : storage_(std::move(storage)), address_(address), shape_(shape), strides_(strides),
      size_(element_count(shape)), dtype_(dtype),
      fits_32_bit_indices_(detail::fits_32_bit_index(size_) &&
                           detail::offsets_fit_32_bits(shape, strides)) {
  const std::optional<Reach> reach = detail::checked_reach(shape, strides);
  if (size_ == 0) {
    return;
  }
  const int element = detail::info(dtype).bytes;
  const std::int64_t capacity = in_vectors(static_cast<std::int64_t>(storage_->bytes()), element);
  const std::int64_t start =
      in_vectors(static_cast<std::int64_t>(address - storage_->address()), element);
  if (!reach || start < 0 || reach->begin < -start || reach->end > capacity - start) {
    fail(ErrorKind::InvalidArgument,
         "a view of shape {} and strides {} that starts at element {} leaves its memory of {} "
         "elements",
         to_string(shape), to_string(strides), start, capacity);
  }
  reach_begin_ = reach->begin;
  reach_end_ = reach->end;

  std::int64_t dense_stride = 1;
  std::int64_t multiples = max_lanes; // Its lowest bit is a factor of all that joins it.
  for (int axis = rank() - 1; axis >= 0; --axis) {
    is_contiguous_ = is_contiguous_ && (shape[axis] == 1 || strides[axis] == dense_stride);
    dense_stride *= shape[axis];
    multiples |= axis == rank() - 1 ? shape[axis] : strides[axis] * (shape[axis] > 1 ? 1 : 0);
  }
  if (rank() > 0 && strides[-1] == 1) {
    multiples |= in_vectors(static_cast<std::int64_t>(address % widest_access), element);
    widest_power_ = static_cast<std::uint8_t>(multiples & -multiples);
  }
}

Tensor Tensor::placeholder(StorageType dtype, const Dims& shape) {
  // Aligned as real memory is, and apart from all other memory, since both choose a variant.
  constexpr detail::Address first = detail::Address{1} << 62;
  static std::atomic<detail::Address> used = 0;
  const std::size_t bytes = detail::bytes_for(dtype, shape);
  const detail::Address address =
      first + (used.fetch_add(llvm::alignTo(bytes, Allocator::alignment)) % (first / 2));
  return {std::make_shared<detail::Storage>(detail::Region{address, bytes}), dtype, address, shape,
          row_major_strides(shape)};
}

Tensor detail::Access::without_memory(const Tensor& layout, std::uintptr_t address) {
  // It is never freed, so the views of every plan share it with no count.
  static auto* const everywhere = new Storage(Region{0, INT64_MAX});
  return moved(layout, {std::shared_ptr<void>(), everywhere}, address);
}

Tensor Tensor::vectorized(int lanes) const {
  if (lanes < 1 || lanes > max_lanes) {
    fail(ErrorKind::InvalidArgument, "a vector has 1 to {} lanes, not {}", max_lanes, lanes);
  }
  if ((lanes > widest_power_ || (lanes & (lanes - 1)) != 0) && !allows_vector(*this, lanes)) {
    fail(ErrorKind::InvalidArgument,
         "{0} cannot be moved in vectors of {1}: that needs an address aligned to {2} bytes, an "
         "innermost stride of 1, and multiples of {1} for the innermost extent and the other "
         "strides; widest_vector gives {3}",
         describe(*this), lanes, alignment_of(dtype_, lanes), widest_vector(*this));
  }
  Tensor result = *this;
  result.vector_size_ = static_cast<std::uint8_t>(lanes);
  return result;
}

Tensor Tensor::view(const Dims& shape, const Dims& strides, std::int64_t offset) const {
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(offset, size_of(dtype_), &bytes)) {
    fail(ErrorKind::InvalidArgument, "the offset {} leaves the memory of {}", offset,
         describe(*this));
  }
  Tensor result(storage_, dtype_, address_ + static_cast<std::uintptr_t>(bytes), shape, strides);
  result.has_strayed_ = has_strayed_ || !addresses_of(*this).holds(addresses_of(result));
  return result;
}

Tensor Tensor::reshape(const Dims& shape) const {
  if (element_count(shape) != size_) {
    fail(ErrorKind::InvalidArgument, "cannot reshape {} to {}; it must keep its number of elements",
         describe(*this), to_string(shape));
  }
  const std::optional<Dims> strides =
      is_contiguous_ ? row_major_strides(shape) : reshaped_strides(*this, shape);
  if (!strides) {
    fail(ErrorKind::InvalidArgument,
         "cannot reshape {} to {}, which merges axes that are not contiguous with each other; "
         "reshape a copy",
         describe(*this), to_string(shape));
  }
  return view(shape, *strides);
}

Tensor Tensor::select(int axis, std::int64_t position) const {
  const std::int64_t extent = shape_[checked_axis(*this, axis)];
  if (position < -extent || position >= extent) {
    fail(ErrorKind::InvalidArgument, "axis {} of {} has no position {}", axis, describe(*this),
         position);
  }
  const std::int64_t start = position < 0 ? position + extent : position;
  return slice(axis, start, start + 1).squeeze(axis);
}

Tensor Tensor::squeeze(int axis) const {
  axis = checked_axis(*this, axis);
  if (shape_[axis] != 1) {
    fail(ErrorKind::InvalidArgument,
         "cannot squeeze axis {} of {}, whose extent is not 1; select a position of it", axis,
         describe(*this));
  }
  std::vector shape(shape_.begin(), shape_.end());
  shape.erase(shape.begin() + axis);
  return reshape(shape);
}

Tensor Tensor::squeeze() const {
  std::vector shape(shape_.begin(), shape_.end());
  std::erase(shape, 1);
  return reshape(shape);
}

Tensor Tensor::unsqueeze(int axis) const {
  if (axis < -rank() - 1 || axis > rank()) {
    fail(ErrorKind::InvalidArgument, "a new axis of {} is from {} to {}, not {}", describe(*this),
         -rank() - 1, rank(), axis);
  }
  std::vector shape(shape_.begin(), shape_.end());
  shape.insert(shape.begin() + (axis < 0 ? axis + rank() + 1 : axis), 1);
  return reshape(shape);
}

Tensor Tensor::slice(int axis, std::int64_t start, std::int64_t stop, std::int64_t step) const {
  axis = checked_axis(*this, axis);
  if (start < 0 || stop < start || stop > shape_[axis] || step < 1) {
    fail(ErrorKind::InvalidArgument,
         "cannot slice [{}, {}) in steps of {} from axis {} of {}; keep 0 <= start <= stop <= {}, "
         "and a positive step",
         start, stop, step, axis, describe(*this), shape_[axis]);
  }
  Dims shape = shape_;
  Dims strides = strides_;
  shape[axis] = start == stop ? 0 : ((stop - start - 1) / step) + 1;
  strides[axis] *= shape[axis] > 1 && size_ > 0 ? step : 1;
  return view(shape, strides, start == stop || size_ == 0 ? 0 : start * strides_[axis]);
}

Tensor Tensor::permute(const Dims& axes) const {
  Dims shape;
  Dims strides;
  unsigned seen = 0;
  for (const std::int64_t given : axes) {
    const int axis = checked_axis(*this, given);
    seen |= 1U << axis;
    shape.push_back(shape_[axis]);
    strides.push_back(strides_[axis]);
  }
  if (axes.size() != rank() || std::popcount(seen) != rank()) {
    fail(ErrorKind::InvalidArgument, "{} must name each axis of {} once", to_string(axes),
         describe(*this));
  }
  return view(shape, strides);
}

Tensor Tensor::transpose() const {
  Dims axes;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    axes.push_back(axis);
  }
  return permute(axes);
}

Tensor Tensor::flip(int axis) const {
  axis = checked_axis(*this, axis);
  if (shape_[axis] == 1 || size_ == 0) {
    return view(shape_, strides_);
  }
  Dims strides = strides_;
  strides[axis] = -strides[axis];
  return view(shape_, strides, (shape_[axis] - 1) * strides_[axis]);
}

Tensor Tensor::broadcast_to(const Dims& shape) const {
  const int added = shape.size() - rank();
  bool fits = added >= 0;
  Dims strides;
  for (int axis = -added; fits && axis < rank(); ++axis) {
    const bool repeats = axis < 0 || shape_[axis] == 1;
    fits = repeats || shape_[axis] == shape[axis + added];
    strides.push_back(repeats ? 0 : strides_[axis]);
  }
  if (!fits) {
    fail(ErrorKind::InvalidArgument, "{} does not broadcast to {}", describe(*this),
         to_string(shape));
  }
  return view(shape, strides);
}

int widest_vector(const Tensor& tensor) {
  auto lanes = static_cast<int>(widest_access / size_of(tensor.dtype()));
  while (!allows_vector(tensor, lanes)) {
    lanes /= 2;
  }
  return lanes;
}

} // namespace kiln
