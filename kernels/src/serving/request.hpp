// One request of a batch kernel, from its arrival to its answer.
#pragma once

#include <kiln/kernels/batch_service.hpp>

#include <atomic>

namespace kiln::detail {

using BatchClock = std::chrono::steady_clock;

/// The deadline of a request that has none.
inline constexpr BatchClock::time_point no_deadline = BatchClock::time_point::max();

/// The time at which a timeout ends, or `no_deadline` if that would be too far off to count.
BatchClock::time_point deadline_after(std::chrono::duration<double> timeout);

/// Where a request joins its queue.
enum class Priority : std::uint8_t {
  Usual,
  /// Before the others. It takes none of their places, so the queue is never full for it.
  Urgent,
};

/// A request's answer is whichever of `deliver` and `fail` comes first, on any thread.
class BatchRequest {
public:
  /// The kernel's id outlives it.
  BatchRequest(std::string_view kernel, ExecutionContext context, std::shared_ptr<BatchJob> job,
               Priority priority)
      : kernel_(kernel), context_(std::move(context)), job_(std::move(job)), priority_(priority) {}

  [[nodiscard]] const ExecutionContext& context() const { return context_; }
  [[nodiscard]] BatchJob& job() const { return *job_; }
  [[nodiscard]] Priority priority() const { return priority_; }
  /// A request has no deadline once it is answered.
  [[nodiscard]] BatchClock::time_point deadline() const;

  void deliver();
  void fail(const std::exception_ptr& error);
  /// Fails for its deadline. `stage` completes "while it was ...".
  void expire(std::string_view stage);

  /// Logs a failure. Gives a plain `Error` with the request's name in front, and others unchanged.
  [[nodiscard]] std::exception_ptr blame(const std::exception_ptr& error) const;
  void log(std::string_view event) const;

private:
  /// As in `"reduce_sum" request "a7" (deadline 50.0 ms after it came)`.
  [[nodiscard]] std::string name() const;

  std::string_view kernel_;
  ExecutionContext context_;
  std::shared_ptr<BatchJob> job_;
  Priority priority_;
  BatchClock::time_point arrival_ = BatchClock::now();
  std::atomic<bool> is_answered_ = false;
};

/// For people.
std::string message_of(const std::exception_ptr& error);

} // namespace kiln::detail
