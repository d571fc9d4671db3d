// The part of a CUDA queue that knows where its work ends, and holds back what must wait for that:
// frees, the owners of wrapped memory, fault records, and the return of a lent stream.
#pragma once

#include "runtime/src/backends/cuda/graph.hpp"
#include "runtime/src/backends/cuda/memory.hpp"
#include "runtime/src/backends/cuda/stream_handle.hpp"

namespace kiln::detail::cuda {

class OrderedQueue : public Queue, public KernelRunner {
public:
  OrderedQueue(std::shared_ptr<Backend> backend, Memory& memory, std::optional<CUstream> lent);

  void close() noexcept override;
  void release(Region memory, Borrowers borrowers) noexcept override;
  void hold_until_done(const std::shared_ptr<void>& owner,
                       const Borrowers& borrowers) noexcept override;
  void collect() override;
  std::shared_ptr<CudaEvent> end_of_kernels() override;
  void settle_if_idle();

protected:
  /// A capture that Kiln started, as opposed to the host program.
  struct Capture {
    std::shared_ptr<CudaEvent> start;
    GraphNeeds needs;
  };

  /// The caller holds the lock.
  std::shared_ptr<CudaEvent> record_with_faults(CUevent_flags flags);

  Memory& memory_;
  Gpu& gpu_;
  const Driver& driver_;
  /// Whoever holds no Stream, as a tensor that is being freed, uses the handle under this lock.
  /// That keeps its work out of a capture that is starting, and off a stream that has been given
  /// back.
  std::mutex mutex_;
  StreamHandle stream_;
  Capture* capture_ = nullptr;
  /// Set once it has closed. Another queue may go on with the same stream and its faults.
  std::optional<FaultMark> last_faults_;
  std::atomic<bool> has_run_kernels_ = false;
  /// Whether the host program has the handle.
  std::atomic<bool> is_exposed_;
  bool is_lent_;

private:
  bool is_idle() override;
  /// Marks the end of a closing queue's work. Its kernels may outlast it, and with them their code
  /// and their records.
  void mark_last_work() noexcept;
  void mark_end();
  void give_stream_back() noexcept;
  /// False if it should be tried again, as when a capture is in its way. With the GPU lost, there
  /// is nothing left to do.
  template <class Work> bool try_to(const Work& work) noexcept;
  void retry_later(std::function<void()> work);
  void free(Region memory, const Borrowers& borrowers);
  static Events ends_of(const Borrowers& borrowers);
  std::shared_ptr<CudaEvent> locked_end_of_work();
  // The next four need the lock.
  std::shared_ptr<CudaEvent> end_of_work();
  bool has_no_work();
  FaultMark faults_so_far();
  std::shared_ptr<CudaEvent> record_event(CUevent_flags flags);
};

} // namespace kiln::detail::cuda
