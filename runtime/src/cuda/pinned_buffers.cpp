// A buffer is put back while its copy is still queued. Its event tells when it is free.
#include "runtime/src/cuda/pinned_buffers.hpp"

#include "runtime/src/cuda/copy_past_cache.hpp"
#include "runtime/src/cuda/gpu.hpp"

#include <llvm/ADT/ScopeExit.h>

#include <algorithm>
#include <cstring>

namespace kiln::detail::cuda {

/// A buffer that no copy uses.
class PinnedBuffers::Loan {
public:
  explicit Loan(PinnedBuffers& lender) : lender_(lender), buffer_(lender.take()) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { lender_.put_back(std::move(buffer_)); }

  const Buffer* operator->() const { return buffer_.get(); }

private:
  PinnedBuffers& lender_;
  std::unique_ptr<Buffer> buffer_;
};

void PinnedBuffers::upload(CUstream stream, Address to, std::span<const std::byte> bytes) {
  const Loan buffer(*this);
  copy_past_cache(static_cast<std::byte*>(buffer->memory), bytes);
  gpu_.check(gpu_.driver().copy_to_device(to, buffer->memory, bytes.size(), stream), "upload");
  buffer->last_use.record(stream);
}

void PinnedBuffers::download(CUstream stream, Address from, std::span<std::byte> bytes) {
  const Loan buffer(*this);
  gpu_.check(gpu_.driver().copy_to_host(buffer->memory, from, bytes.size(), stream), "download");
  // After a failure, the copy must not land on the next borrower's bytes.
  auto finish = llvm::make_scope_exit([&] { gpu_.driver().synchronize_stream(stream); });
  buffer->last_use.record(stream);
  buffer->last_use.await();
  finish.release();
  std::memcpy(bytes.data(), buffer->memory, bytes.size());
}

void PinnedBuffers::lend(CUstream stream, const std::function<void(std::byte*)>& use) {
  const Loan buffer(*this);
  auto finish = llvm::make_scope_exit([&] { gpu_.driver().synchronize_stream(stream); });
  use(static_cast<std::byte*>(buffer->memory));
  finish.release();
}

std::unique_ptr<PinnedBuffers::Buffer> PinnedBuffers::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !idle_.empty() || unmade_ > 0; });
  const auto free =
      std::ranges::find_if(idle_, [](const auto& idle) { return idle->last_use.is_reached(); });
  const bool is_free = free != idle_.end();
  const auto chosen = is_free || unmade_ > 0 ? free : idle_.begin();
  std::unique_ptr<Buffer> buffer;
  if (chosen == idle_.end()) {
    --unmade_;
  } else {
    buffer = std::move(*chosen);
    idle_.erase(chosen);
  }
  lock.unlock();

  auto undo = llvm::make_scope_exit([&] { put_back(std::move(buffer)); });
  if (!buffer) {
    buffer = make();
  } else if (!is_free) {
    buffer->last_use.await();
  }
  undo.release();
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
  if (buffer) {
    idle_.push_back(std::move(buffer));
  } else {
    ++unmade_;
  }
  returned_.notify_one();
}

} // namespace kiln::detail::cuda
