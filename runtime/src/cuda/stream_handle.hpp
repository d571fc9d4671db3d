// The CUstream behind a queue: Kiln's own, or one that the host program lends.
#pragma once

#include "runtime/src/cuda/gpu.hpp"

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

  /// For the calling thread.
  [[nodiscard]] CUstream get() const {
    return stream_ == CU_STREAM_PER_THREAD && std::this_thread::get_id() == lender_
               ? stream_
               : for_any_thread();
  }
  /// The legacy stream stands in for a thread's default one, as each waits for the other.
  [[nodiscard]] CUstream for_any_thread() const {
    return stream_ == CU_STREAM_PER_THREAD ? CU_STREAM_LEGACY : stream_;
  }
  /// Whether it is one of CUDA's default streams, which mean that of the current context.
  [[nodiscard]] bool needs_context() const {
    return stream_ == nullptr || stream_ == CU_STREAM_LEGACY || stream_ == CU_STREAM_PER_THREAD;
  }

  [[nodiscard]] bool is_capturing() const;

  /// Lets the host program destroy a stream that it lent: one of Kiln's goes on from where that
  /// is now. No other function may run meanwhile. Throws within a capture that began after it was
  /// lent.
  void give_back(Handover handover);

private:
  [[nodiscard]] CUstream make_stream() const;

  Gpu& gpu_;
  CUstream stream_ = nullptr;
  bool is_own_;
  std::thread::id lender_ = std::this_thread::get_id();
  /// The capture that the stream was in when it was lent, if any.
  std::uint64_t first_capture_ = 0;
};

} // namespace kiln::detail::cuda
