// A buffer is put back while its copy is still queued. Its event tells when it is free.
#include "runtime/src/backends/cuda/pinned_buffers.hpp"

#include "runtime/src/backends/cuda/copy_past_cache.hpp"
#include "runtime/src/backends/cuda/gpu.hpp"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallPtrSet.h>

#include <algorithm>
#include <cstring>

namespace kiln::detail::cuda {
namespace {

/// Tells streams apart. Each thread has a default stream of its own, under one handle.
const void* identity_of(CUstream stream) {
  thread_local const char own_default = 0;
  return stream == CU_STREAM_PER_THREAD ? static_cast<const void*>(&own_default) : stream;
}

} // namespace

/// A buffer that no copy uses.
class PinnedBuffers::Loan {
public:
  Loan(PinnedBuffers& lender, CUstream stream) : lender_(lender), buffer_(lender.take(stream)) {
    if (!buffer_) {
      buffer_ = lender.make();
    }
    buffer_->stream = identity_of(stream);
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { lender_.put_back(std::move(buffer_)); }

  const Buffer* operator->() const { return buffer_.get(); }

private:
  PinnedBuffers& lender_;
  std::unique_ptr<Buffer> buffer_;
};

void PinnedBuffers::upload(CUstream stream, Address to, std::span<const std::byte> bytes) {
  const Loan buffer(*this, stream);
  copy_past_cache(static_cast<std::byte*>(buffer->memory), bytes);
  gpu_.check(gpu_.driver().copy_to_device(to, buffer->memory, bytes.size(), stream), "upload");
  buffer->last_use.record(stream);
}

void PinnedBuffers::download(CUstream stream, Address from, std::span<std::byte> bytes) {
  const Loan buffer(*this, stream);
  gpu_.check(gpu_.driver().copy_to_host(buffer->memory, from, bytes.size(), stream), "download");
  // After a failure, the copy must not land on the next borrower's bytes.
  auto finish = llvm::make_scope_exit([&] { gpu_.driver().synchronize_stream(stream); });
  buffer->last_use.record(stream);
  buffer->last_use.await();
  finish.release();
  std::memcpy(bytes.data(), buffer->memory, bytes.size());
}

void PinnedBuffers::lend(CUstream stream, const std::function<void(std::byte*)>& use) {
  const Loan buffer(*this, stream);
  auto finish = llvm::make_scope_exit([&] { gpu_.driver().synchronize_stream(stream); });
  use(static_cast<std::byte*>(buffer->memory));
  finish.release();
}

std::unique_ptr<PinnedBuffers::Buffer> PinnedBuffers::take(CUstream stream) {
  const auto is_own = [&](const auto& buffer) { return buffer->stream == identity_of(stream); };
  // Queries contend with other threads' copies. If a stream's oldest is not done, none is.
  llvm::SmallPtrSet<const void*, 8> asked;
  const auto is_done = [&](const auto& buffer) {
    return asked.insert(buffer->stream).second && buffer->last_use.is_reached();
  };
  std::unique_lock lock(mutex_);
  const bool has_its_fill = std::ranges::count_if(returned_, is_own) >= most_queued_;
  const auto chosen = has_its_fill ? std::ranges::find_if(returned_, is_own)
                                   : std::ranges::find_if(returned_, is_done);
  if (chosen == returned_.end()) {
    return nullptr;
  }
  std::unique_ptr<Buffer> buffer = std::move(*chosen);
  returned_.erase(chosen);
  lock.unlock();

  if (has_its_fill) {
    auto undo = llvm::make_scope_exit([&] { put_back(std::move(buffer)); });
    buffer->last_use.await();
    undo.release();
  }
  return buffer;
}

std::unique_ptr<PinnedBuffers::Buffer> PinnedBuffers::make() {
  auto buffer = std::make_unique<Buffer>(gpu_);
  gpu_.check(gpu_.driver().allocate_on_host(&buffer->memory, bytes_each_, 0),
             "pin memory for a transfer");
  return buffer;
}

void PinnedBuffers::put_back(std::unique_ptr<Buffer> buffer) {
  const std::scoped_lock lock(mutex_);
  returned_.push_back(std::move(buffer));
}

} // namespace kiln::detail::cuda
