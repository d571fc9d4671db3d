// One core copies at a fraction of the bus's speed, so several share a large transfer.
#include "runtime/src/backends/cuda/staging.hpp"

#include "runtime/src/backends/cuda/pointers.hpp"

#include <kiln/runtime/layout.hpp>

#include <condition_variable>

namespace kiln::detail::cuda {
namespace {

/// Many small uploads can be queued behind a long kernel before one has to wait.
constexpr std::size_t small_bytes = Queue::lent_bytes;
constexpr int most_small = 64;
/// Large enough to hide the driver's calls, and small enough to share out evenly.
constexpr std::size_t large_bytes = std::size_t{1} << 20;
constexpr int most_large = 32;
/// Besides the caller. A server's core copies about 3 GB/s, and PCIe 5 takes about 40. More threads
/// contend for the driver's lock.
constexpr unsigned most_helpers = 11;

/// The numbered pieces of one transfer. A helper may come after they are all done, since another
/// transfer can keep it, so nobody waits for helpers.
class Pieces {
public:
  Pieces(std::size_t count, std::function<void(std::size_t)> move)
      : count_(count), move_(std::move(move)), unfinished_(count) {}

  void take_some() {
    for (std::size_t piece = 0; (piece = next_++) < count_;) {
      std::exception_ptr error;
      try {
        move_(piece);
      } catch (...) {
        error = std::current_exception();
      }
      const std::scoped_lock lock(mutex_);
      error_ = error_ ? error_ : error;
      if (--unfinished_ == 0) {
        finished_.notify_one();
      }
    }
  }

  /// Throws the first error.
  void wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return unfinished_ == 0; });
    if (error_) {
      std::rethrow_exception(error_);
    }
  }

private:
  std::size_t count_;
  std::function<void(std::size_t)> move_;
  std::atomic<std::size_t> next_ = 0;
  std::mutex mutex_;
  std::condition_variable finished_;
  std::size_t unfinished_;
  std::exception_ptr error_;
};

} // namespace

Staging::Staging(Gpu& gpu)
    : gpu_(gpu), small_(gpu, small_bytes, most_small), large_(gpu, large_bytes, most_large),
      helpers_(most_helpers) {}

void Staging::upload(StreamHandle& stream, Address to, std::span<const std::byte> bytes) {
  if (goes_direct(bytes)) {
    gpu_.check(gpu_.driver().copy_to_device(to, bytes.data(), bytes.size(), stream.get()),
               "upload");
    return gpu_.check(gpu_.driver().synchronize_stream(stream.get()), "upload");
  }
  in_pieces(stream, bytes.size(),
            [&](PinnedBuffers& buffers, CUstream on, std::size_t at, std::size_t count) {
              buffers.upload(on, to + at, bytes.subspan(at, count));
            });
}

void Staging::download(StreamHandle& stream, Address from, std::span<std::byte> bytes) {
  if (goes_direct(bytes)) {
    gpu_.check(gpu_.driver().copy_to_host(bytes.data(), from, bytes.size(), stream.get()),
               "download");
    return gpu_.check(gpu_.driver().synchronize_stream(stream.get()), "download");
  }
  if (bytes.size() > small_bytes) { // Other transfers need the buffers and the helpers meanwhile.
    gpu_.check(gpu_.driver().synchronize_stream(stream.get()), "download");
  }
  in_pieces(stream, bytes.size(),
            [&](PinnedBuffers& buffers, CUstream on, std::size_t at, std::size_t count) {
              buffers.download(on, from + at, bytes.subspan(at, count));
            });
}

bool Staging::goes_direct(std::span<const std::byte> bytes) {
  return bytes.size() > small_bytes && is_pinned(gpu_, bytes);
}

void Staging::in_pieces(StreamHandle& stream, std::size_t bytes, MovePiece move) {
  PinnedBuffers& buffers = bytes <= small_bytes ? small_ : large_;
  const std::size_t each = buffers.bytes_each();
  if (bytes <= each) {
    return move(buffers, stream.get(), 0, bytes);
  }
  const std::size_t count =
      ceil_div(static_cast<std::int64_t>(bytes), static_cast<std::int64_t>(each));
  stream.share_among_threads([&](CUstream shared) {
    const auto pieces = std::make_shared<Pieces>(count, [&](std::size_t piece) {
      const Gpu::Relaxed relaxed(gpu_);
      move(buffers, shared, piece * each, std::min(each, bytes - (piece * each)));
    });
    for (std::size_t i = 0; i < std::min(helpers_.most(), count - 1); ++i) {
      helpers_.run([pieces] { pieces->take_some(); });
    }
    pieces->take_some();
    pieces->wait();
  });
}

} // namespace kiln::detail::cuda
