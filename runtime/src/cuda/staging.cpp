// One core copies at a fraction of the bus's speed, so several share a large transfer.
#include "runtime/src/cuda/staging.hpp"

#include "runtime/src/cuda/pointers.hpp"

namespace kiln::detail::cuda {
namespace {

/// Many small uploads can be queued behind a long kernel before one has to wait.
constexpr std::size_t small_bytes = Queue::lent_bytes;
constexpr int most_small = 64;
/// Large enough to hide the driver's calls, and small enough to share out evenly.
constexpr std::size_t large_bytes = std::size_t{1} << 20;
constexpr int most_large = 64;
/// Besides the caller. A server's core copies about 3 GB/s, and PCIe 5 takes over 40.
constexpr unsigned most_helpers = 13;

} // namespace

Staging::Staging(Gpu& gpu)
    : gpu_(gpu), small_(gpu, small_bytes, most_small), large_(gpu, large_bytes, most_large),
      helpers_({.ThreadsRequested = most_helpers, .Limit = true}) {}

void Staging::upload(CUstream stream, Address to, std::span<const std::byte> bytes) {
  if (goes_direct(bytes)) {
    gpu_.check(gpu_.driver().copy_to_device(to, bytes.data(), bytes.size(), stream), "upload");
    return gpu_.check(gpu_.driver().synchronize_stream(stream), "upload");
  }
  in_pieces(bytes.size(), [&](PinnedBuffers& buffers, std::size_t at, std::size_t count) {
    buffers.upload(stream, to + at, bytes.subspan(at, count));
  });
}

void Staging::download(CUstream stream, Address from, std::span<std::byte> bytes) {
  if (goes_direct(bytes)) {
    gpu_.check(gpu_.driver().copy_to_host(bytes.data(), from, bytes.size(), stream), "download");
    return gpu_.check(gpu_.driver().synchronize_stream(stream), "download");
  }
  if (bytes.size() > small_bytes) { // Other transfers need the buffers and the helpers meanwhile.
    gpu_.check(gpu_.driver().synchronize_stream(stream), "download");
  }
  in_pieces(bytes.size(), [&](PinnedBuffers& buffers, std::size_t at, std::size_t count) {
    buffers.download(stream, from + at, bytes.subspan(at, count));
  });
}

bool Staging::goes_direct(std::span<const std::byte> bytes) {
  return bytes.size() > small_bytes && is_pinned(gpu_, bytes);
}

void Staging::in_pieces(std::size_t bytes, MovePiece move) {
  PinnedBuffers& buffers = bytes <= small_bytes ? small_ : large_;
  const std::size_t piece = buffers.bytes_each();
  if (bytes <= piece) {
    return move(buffers, 0, bytes);
  }
  std::atomic<std::size_t> next = 0;
  const auto take_pieces = [&] {
    const Gpu::Relaxed relaxed(gpu_);
    for (std::size_t at = 0; (at = next.fetch_add(piece)) < bytes;) {
      move(buffers, at, std::min(piece, bytes - at));
    }
  };
  std::vector<std::shared_future<void>> shares;
  {
    llvm::ThreadPoolTaskGroup group(helpers_); // Its destructor waits.
    while (shares.size() < std::min<std::size_t>(helpers_.getMaxConcurrency(), bytes / piece)) {
      shares.push_back(group.async(take_pieces));
    }
    take_pieces();
  }
  for (const std::shared_future<void>& share : shares) {
    share.get();
  }
}

} // namespace kiln::detail::cuda
