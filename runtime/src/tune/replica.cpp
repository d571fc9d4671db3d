// Allocates a replica with room to shift it into the original's alignment.
#include "runtime/src/tune/replica.hpp"

#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"

namespace kiln::detail {
namespace {

/// More than a cache line, so that planners and caches see a replica as they see its original.
constexpr std::size_t kept_alignment = 256;

} // namespace

ByteRange::ByteRange(const Tensor& tensor)
    : storage(Access::storage(tensor)), begin(addresses_of(tensor).begin),
      end(addresses_of(tensor).end) {}

void ByteRange::include(const Tensor& tensor) {
  const ByteRange other(tensor);
  begin = std::min(begin, other.begin);
  end = std::max(end, other.end);
}

Replica::Replica(const Stream& stream, ByteRange original)
    : queue_(Access::state(stream).queue()), original_(std::move(original)),
      storage_(std::make_shared<Storage>(queue_.shared_from_this(),
                                         original_.bytes() + kept_alignment, Contents::Undefined)),
      begin_(storage_->address() + ((original_.begin - storage_->address()) % kept_alignment)) {
  original_.storage->prepare_for(queue_);
}

Tensor Replica::view_like(const Tensor& tensor) const {
  const Address address = begin_ + (tensor.address() - original_.begin);
  return Access::tensor(storage_, tensor.dtype(), address, tensor.shape(), tensor.strides())
      .vectorized(tensor.vector_size());
}

Tensor Replica::whole(StorageType dtype) const {
  const auto length = static_cast<std::int64_t>(original_.bytes() / size_of(dtype));
  return Access::tensor(storage_, dtype, begin_, {length}, {1});
}

void Replica::copy_original() const { queue_.copy(begin_, original_.begin, original_.bytes()); }

void Replica::copy(const Replica& other) const {
  queue_.copy(begin_, other.begin_, original_.bytes());
}

void Replica::fill(std::byte value) const { queue_.fill(begin_, value, original_.bytes()); }

} // namespace kiln::detail
