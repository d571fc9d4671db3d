// The CUstream behind a queue: Kiln's own, or one that the host program lends.
#pragma once

#include "runtime/src/backends/cuda/gpu.hpp"

#include <llvm/ADT/STLFunctionalExtras.h>

#include <optional>
#include <thread>

namespace kiln::detail::cuda {

/// How a stream of Kiln's comes to follow the work on one that is given back.
enum class Handover : std::uint8_t {
  /// A new stream waits for an event.
  OnDevice,
  /// The caller waits, and the side stream takes over. The driver has nothing to make.
  OnHost
};

class StreamHandle {
public:
  /// With no handle, it makes a stream. Throws if the handle is of another context.
  StreamHandle(Gpu& gpu, std::optional<CUstream> lent);
  StreamHandle(const StreamHandle&) = delete;
  StreamHandle& operator=(const StreamHandle&) = delete;
  ~StreamHandle();

  /// For the calling thread. No other thread can name a thread's default stream, so there the
  /// legacy stream stands in for it, as each waits for the other.
  [[nodiscard]] CUstream get() const {
    return stream_ == CU_STREAM_PER_THREAD && std::this_thread::get_id() != lender_
               ? CU_STREAM_LEGACY
               : stream_;
  }
  [[nodiscard]] bool needs_context() const { return is_default_stream(stream_); }

  [[nodiscard]] bool is_capturing() const;

  /// Calls `use` with a handle on which any thread can queue work, in this stream's order. The
  /// context is current.
  void share_among_threads(llvm::function_ref<void(CUstream)> use);

  /// Lets the host program destroy a stream that it lent: one of Kiln's goes on from where that
  /// is now. No other function may run meanwhile. Throws within a capture that began after it was
  /// lent.
  void give_back(Handover handover);

private:
  [[nodiscard]] CUstream make_stream() const;
  /// Makes later work on `then` wait for the work so far on `first`.
  void order(CUstream first, CUstream then) const;

  Gpu& gpu_;
  CUstream stream_ = nullptr;
  bool is_own_;
  /// Carries such work for a thread's default stream. Only that thread makes and uses it.
  CUstream relay_ = nullptr;
  std::thread::id lender_ = std::this_thread::get_id();
  /// The capture that the stream was in when it was lent, if any.
  std::uint64_t first_capture_ = 0;
};

} // namespace kiln::detail::cuda
