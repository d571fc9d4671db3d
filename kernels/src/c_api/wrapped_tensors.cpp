// A thread that finds its bucket busy wraps the tensor anew, so none ever waits.
#include "kernels/src/c_api/wrapped_tensors.hpp"

#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"

#include <llvm/ADT/ScopeExit.h>

#include <cstring>
#include <utility>

namespace kiln::detail::c_api {
namespace {

Address address_of(const DLTensor& given) {
  return reinterpret_cast<Address>(given.data) + given.byte_offset;
}

} // namespace

bool WrappedTensors::Entry::holds(const DLTensor& given) const {
  if (tensor.address() != address_of(given) || given.byte_offset >= tensor.address() ||
      tensor.rank() != given.ndim || (given.ndim > 0 && given.shape == nullptr) ||
      std::memcmp(&device, &given.device, sizeof device) != 0 ||
      std::memcmp(&dtype, &given.dtype, sizeof dtype) != 0) {
    return false;
  }
  const std::int64_t* const shape = tensor.shape().begin();
  const std::int64_t* const strides = tensor.strides().begin();
  std::int64_t dense_stride = 1;
  for (int axis = given.ndim - 1; axis >= 0; --axis) {
    const std::int64_t stride = given.strides != nullptr ? given.strides[axis] : dense_stride;
    if (shape[axis] != given.shape[axis] || strides[axis] != stride) {
      return false;
    }
    dense_stride *= shape[axis];
  }
  return true;
}

void WrappedTensors::append(llvm::SmallVectorImpl<Tensor>& tensors, const Stream& stream,
                            const DLTensor& given) {
  constexpr std::uint64_t golden_ratio = 0x9e37'79b9'7f4a'7c15;
  Bucket& bucket = buckets_[(address_of(given) * golden_ratio) >> (64 - hash_bits)];
  if (given.dtype.lanes != 1 || bucket.is_busy.test_and_set(std::memory_order_acquire)) {
    return tensors.push_back(from_dlpack(stream, given));
  }
  const auto done = llvm::make_scope_exit([&] { bucket.is_busy.clear(std::memory_order_release); });
  for (const std::optional<Entry>& entry : bucket.entries) {
    if (entry && entry->holds(given)) {
      Access::storage(entry->tensor)->admit();
      return tensors.push_back(entry->tensor);
    }
  }
  tensors.push_back(from_dlpack(stream, given));
  bucket.entries[1] = std::move(bucket.entries[0]);
  bucket.entries[0] = Entry{given.device, given.dtype, tensors.back()};
}

} // namespace kiln::detail::c_api
