// Other memory in the place of some of a caller's.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/runtime/stream.hpp>

namespace kiln::detail {

/// The bytes of one allocation from the lowest element of some tensors to their highest.
struct ByteRange {
  explicit ByteRange(const Tensor& tensor);

  /// Grows to hold another tensor of the same allocation.
  void include(const Tensor& tensor);
  [[nodiscard]] std::size_t bytes() const { return end - begin; }

  std::shared_ptr<Storage> storage;
  Address begin;
  Address end;
};

/// As much memory as a byte range, aligned just as that is. It starts with no values.
class Replica {
public:
  Replica(const Stream& stream, ByteRange original);

  /// A view of this memory with the layout and the offset that `tensor` has in the original.
  [[nodiscard]] Tensor view_like(const Tensor& tensor) const;
  /// All of it, gaps included, on one axis.
  [[nodiscard]] Tensor whole(StorageType dtype) const;

  void copy_original() const;
  void copy(const Replica& other) const;
  void fill(std::byte value) const;

private:
  Queue& queue_;
  ByteRange original_;
  std::shared_ptr<Storage> storage_;
  Address begin_;
};

} // namespace kiln::detail
