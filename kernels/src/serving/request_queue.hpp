// A bounded queue with two threads: one runs its requests in order, and one keeps their deadlines.
#pragma once

#include "kernels/src/serving/request.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace kiln::detail {

/// The queue's threads each hold it, and end once it is closed and empty. So any thread may drop
/// the last handle to a kernel, even one of these.
class RequestQueue {
public:
  struct Load {
    std::size_t waiting;
    std::size_t depth;
    bool is_closed;
    BatchClock::time_point running_deadline;
  };

  static std::shared_ptr<RequestQueue> start(std::string kernel, Stream stream,
                                             const KernelConfig& config);
  ~RequestQueue();

  [[nodiscard]] const std::string& kernel() const { return kernel_; }
  [[nodiscard]] std::shared_ptr<const KernelConfig> config();
  void configure(const KernelConfig& config);
  [[nodiscard]] Load load();

  /// Throws if it is closed.
  void require_open();
  /// Throws if it is closed or full.
  void push(const std::shared_ptr<BatchRequest>& request);
  /// Refuses from now on. Unless it is called by a request, it waits for all that were taken.
  void close();

private:
  RequestQueue(std::string kernel, Stream stream, const KernelConfig& config);

  void work();
  /// Null once there will be no more.
  std::shared_ptr<BatchRequest> next();
  /// Gives its error, if it has one.
  std::exception_ptr run(BatchRequest& request);
  void keep_deadlines();
  /// The caller of these three functions holds the lock.
  [[nodiscard]] std::size_t places_taken() const;
  [[nodiscard]] BatchClock::time_point soonest_deadline() const;
  void refuse_if_closed() const;

  std::string kernel_;
  Stream stream_;
  std::vector<std::thread> threads_;
  std::once_flag joined_;

  std::mutex mutex_;
  std::shared_ptr<const KernelConfig> config_;
  std::deque<std::shared_ptr<BatchRequest>> waiting_;
  std::shared_ptr<BatchRequest> running_;
  bool is_closed_ = false;
  bool has_work_ended_ = false;
  /// When the timer next looks.
  BatchClock::time_point alarm_ = no_deadline;
  /// Whether the worker would find something to do. It can be read without the lock.
  std::atomic<bool> has_news_ = false;
  std::condition_variable wakes_worker_;
  std::condition_variable wakes_timer_;
};

} // namespace kiln::detail
