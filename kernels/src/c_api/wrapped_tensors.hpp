// Spares a C caller the wrapping of a DLTensor that an earlier call was given.
#pragma once

#include <kiln/dlpack.hpp>

#include <llvm/ADT/SmallVector.h>

#include <array>
#include <atomic>
#include <optional>

namespace kiln::detail::c_api {

/// The tensors that `from_dlpack` made lately for one stream. They own no memory. It is
/// thread-safe.
class WrappedTensors {
public:
  /// Appends what `from_dlpack` would give, after all its checks of the memory, which the caller
  /// may since have freed.
  void append(llvm::SmallVectorImpl<Tensor>& tensors, const Stream& stream, const DLTensor& given);

private:
  struct Entry {
    DLDevice device;
    DLDataType dtype;
    Tensor tensor;

    [[nodiscard]] bool holds(const DLTensor& given) const;
  };

  /// The last two tensors whose addresses have one hash.
  struct Bucket {
    std::atomic_flag is_busy;
    std::array<std::optional<Entry>, 2> entries;
  };

  static constexpr int hash_bits = 7;
  std::array<Bucket, std::size_t{1} << hash_bits> buckets_;
};

} // namespace kiln::detail::c_api
