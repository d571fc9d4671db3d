// The tensors that a stream makes: new ones, the host program's, and its own scratch memory.
#include "ir/src/fail.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/memory/storage.hpp"

#include <llvm/Support/MathExtras.h>

namespace kiln::detail {
namespace {

/// What each stream keeps grows from 256 KiB to 4 MiB. A call that needs more gets memory of its
/// own.
constexpr std::uint64_t least_kept_words = 32768;
constexpr std::int64_t most_kept_words = 524288;

/// A stream keeps a workspace up to this size. Kernels that need more hide an allocation's cost.
constexpr std::size_t most_kept_workspace_bytes = std::size_t{32} << 20;

/// The memory from a tensor's lowest element to its highest.
Region region_of(Address data, StorageType dtype, const Dims& shape, const Dims& strides) {
  const bool is_empty = bytes_for(dtype, shape) == 0;
  const std::optional<Reach> reach = checked_reach(shape, strides);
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

StreamState::StreamState(std::shared_ptr<Queue> queue)
    : queue_(std::move(queue)), workspace_(std::make_shared<KeptMemory>()) {
  queue_->ledger().add_reclaimable(workspace_);
}

StreamState::~StreamState() {
  scratch_.reset();
  if (queue_) {
    queue_->ledger().remove_reclaimable(*workspace_);
    workspace_->reclaim();
    queue_->close();
  }
}

void StreamState::refuse(std::string_view action) {
  fail(ErrorKind::InvalidArgument,
       "cannot {} within compile_in_background, a plan or a candidate that is being tuned; those "
       "can only make tensors and launch Kiln's kernels",
       action);
}

Tensor StreamState::allocate(StorageType dtype, const Dims& shape) const {
  return recorder_ ? recorder_->add_temporary(dtype, shape)
                   : allocate(dtype, shape, Contents::Undefined);
}

Tensor StreamState::allocate(StorageType dtype, const Dims& shape, Contents contents) const {
  std::shared_ptr<Storage> storage;
  while (!storage) {
    try {
      storage = make_storage(queue_, bytes_for(dtype, shape), contents);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::OutOfMemory || !queue_->ledger().reclaim()) {
        throw;
      }
    }
  }
  const Address address = storage->address();
  return Access::tensor(std::move(storage), dtype, address, shape, row_major_strides(shape));
}

Tensor StreamState::wrap(Address data, StorageType dtype, const Dims& shape, const Dims& strides,
                         std::shared_ptr<void> owner) const {
  const Region memory = region_of(data, dtype, shape, strides);
  if (recorder_ && recorder_->options().purpose != PlanRecorder::Purpose::WarmUp) {
    refuse("wrap memory");
  }
  return Access::tensor(recorder_ ? make_storage(memory)
                                  : make_storage(queue_, memory, std::move(owner)),
                        dtype, data, shape, strides);
}

void StreamState::prepare(std::span<const Tensor* const> tensors) const {
  if (queue_) {
    PlanRecorder::refuse_stray_work(queue_->backend());
    for (const Tensor* tensor : tensors) {
      Access::storage(*tensor)->prepare_for(*queue_);
    }
  }
}

Tensor StreamState::scratch(std::int64_t words) {
  if (recorder_) {
    return recorder_->add_scratch(words);
  }
  if (words > most_kept_words || queue_->is_capturing()) {
    return allocate(u64, {words}, Contents::Zeros);
  }
  const std::uint32_t mishaps = fork_count() + known_faults;
  std::unique_lock lock(mutex_);
  if (scratch_ && scratch_->size() >= words && scratch_mishaps_ == mishaps) {
    return *scratch_;
  }
  lock.unlock(); // Allocating and freeing may run the host program's code.
  const std::uint64_t kept = llvm::alignTo(std::max<std::int64_t>(words, 1), least_kept_words);
  Tensor made = allocate(u64, {static_cast<std::int64_t>(kept)}, Contents::Zeros);
  lock.lock();
  const std::optional<Tensor> outgrown = std::exchange(scratch_, made);
  scratch_mishaps_ = mishaps;
  lock.unlock();
  return made;
}

Workspace::Workspace(StreamState& stream, std::size_t bytes) : stream_(stream) {
  if (bytes == 0) {
    return;
  }
  // A graph may be replayed on any stream. The simulator reports a read of new memory.
  is_kept_ = stream.queue_ && bytes <= most_kept_workspace_bytes &&
             !stream.queue_->backend().info().is_simulator && !stream.queue_->is_capturing();
  if (is_kept_) {
    stream.workspace_->swap(memory_);
  }
  if (!memory_ || std::cmp_less(memory_->size(), bytes)) {
    memory_.reset();
    memory_ = stream.allocate(u8, {static_cast<std::int64_t>(bytes)});
  }
}

Workspace::~Workspace() {
  if (is_kept_) {
    stream_.workspace_->swap(memory_);
  }
}

const Tensor& Workspace::memory() const {
  if (!memory_) { // All the temporaries are empty.
    memory_ = stream_.allocate(u8, {0});
  }
  return *memory_;
}

} // namespace kiln::detail
