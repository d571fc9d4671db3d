// The tensors that a stream makes: new ones, the host program's, and its own scratch memory.
#include "ir/src/fail.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"

#include <llvm/Support/MathExtras.h>

namespace kiln::detail {
namespace {

/// What each stream keeps grows from 256 KiB to 4 MiB. A call that needs more gets memory of its
/// own.
constexpr std::uint64_t least_kept_words = 32768;
constexpr std::int64_t most_kept_words = 524288;

void require_storable(StorageType dtype) {
  if (dtype == index_type) {
    fail(ErrorKind::InvalidArgument, "a tensor cannot hold index; use i32 or i64");
  }
}

/// From a tensor's lowest element to its highest.
Region region_of(Address data, StorageType dtype, const Dims& shape, const Dims& strides) {
  const bool is_empty = element_count(shape) == 0;
  const std::optional<Reach> reach = reach_of(shape, strides);
  const std::size_t element = size_of(dtype);
  if (is_empty) {
    return {.address = data, .bytes = 0};
  }
  if (data == 0 || data % element != 0) {
    fail(ErrorKind::InvalidArgument,
         "cannot wrap {} {} at the address {:#x}; it must be a multiple of {}, and not null",
         name_of(dtype), to_string(shape), data, element);
  }
  constexpr std::int64_t beyond_any_memory = std::int64_t{1} << 56;
  if (!reach || reach->end > beyond_any_memory || reach->begin < -beyond_any_memory ||
      static_cast<std::size_t>(-reach->begin) * element >= data) {
    fail(ErrorKind::InvalidArgument,
         "cannot wrap {} {} with strides {}, as no memory is that large; strides count elements",
         name_of(dtype), to_string(shape), to_string(strides));
  }
  return {.address = data - (static_cast<std::size_t>(-reach->begin) * element),
          .bytes = static_cast<std::size_t>(reach->size()) * element};
}

} // namespace

Tensor StreamState::allocate(StorageType dtype, const Dims& shape, Contents contents) const {
  require_storable(dtype);
  const std::size_t bytes = static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
  auto storage = std::make_shared<Storage>(queue_, bytes, contents);
  const Address address = storage->address();
  return Access::tensor(std::move(storage), dtype, address, shape, row_major_strides(shape));
}

Tensor StreamState::wrap(Address data, StorageType dtype, const Dims& shape, const Dims& strides,
                         std::shared_ptr<void> owner) const {
  require_storable(dtype);
  const Region memory = region_of(data, dtype, shape, strides);
  return Access::tensor(std::make_shared<Storage>(queue_, memory, std::move(owner)), dtype, data,
                        shape, strides);
}

Tensor StreamState::scratch(std::int64_t words) {
  if (words > most_kept_words || queue_->is_capturing()) {
    return allocate(u64, {words}, Contents::Zeros);
  }
  std::unique_lock lock(mutex_);
  if (scratch_ && scratch_->size() >= words && scratch_forks_ == fork_count()) {
    return *scratch_;
  }
  lock.unlock(); // Allocating and freeing may run the host program's code.
  const std::uint64_t kept = llvm::alignTo(std::max<std::int64_t>(words, 1), least_kept_words);
  Tensor made = allocate(u64, {static_cast<std::int64_t>(kept)}, Contents::Zeros);
  lock.lock();
  const std::optional<Tensor> outgrown = std::exchange(scratch_, made);
  scratch_forks_ = fork_count();
  lock.unlock();
  return made;
}

} // namespace kiln::detail
