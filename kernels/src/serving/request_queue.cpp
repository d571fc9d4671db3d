// No request is answered or dropped under the lock, since both run the user's code.
#include "kernels/src/serving/request_queue.hpp"

#include "kernels/src/common/throw_error.hpp"
#include "runtime/src/support/workers.hpp"

#include <kiln/runtime/profile.hpp>

#include <llvm/ADT/ScopeExit.h>

#include <thread>

namespace kiln::detail {
namespace {

/// Waking a thread takes about as long as a small request, so the worker stays awake this long
/// for the next.
constexpr std::chrono::microseconds linger{200};

/// The queue that this thread serves.
thread_local const RequestQueue* served_queue = nullptr;

} // namespace

RequestQueue::RequestQueue(std::string kernel, Stream stream, const KernelConfig& config)
    : kernel_(std::move(kernel)), stream_(std::move(stream)),
      config_(std::make_shared<KernelConfig>(config)) {}

std::shared_ptr<RequestQueue> RequestQueue::start(std::string kernel, Stream stream,
                                                  const KernelConfig& config) {
  std::shared_ptr<RequestQueue> queue(
      new RequestQueue(std::move(kernel), std::move(stream), config));
  auto undo = llvm::make_scope_exit([&] { queue->close(); });
  for (const auto duty : {&RequestQueue::work, &RequestQueue::keep_deadlines}) {
    try {
      queue->threads_.emplace_back([queue, duty] {
        served_queue = queue.get();
        std::invoke(duty, *queue);
      });
    } catch (const std::system_error& error) {
      fail_to_start_thread(error);
    }
  }
  undo.release();
  return queue;
}

RequestQueue::~RequestQueue() {
  for (std::thread& thread : threads_) {
    if (thread.joinable()) { // A request closed the queue, and this is the last thread to end.
      thread.detach();
    }
  }
}

std::shared_ptr<const KernelConfig> RequestQueue::config() {
  const std::scoped_lock lock(mutex_);
  return config_;
}

void RequestQueue::configure(const KernelConfig& config) {
  const std::scoped_lock lock(mutex_);
  config_ = std::make_shared<KernelConfig>(config);
}

RequestQueue::Load RequestQueue::load() {
  const std::scoped_lock lock(mutex_);
  return {.waiting = places_taken(),
          .depth = config_->queue_depth,
          .is_closed = is_closed_,
          .running_deadline =
              running_ ? running_->context().deadline.value_or(no_deadline) : no_deadline};
}

void RequestQueue::require_open() {
  const std::scoped_lock lock(mutex_);
  refuse_if_closed();
}

void RequestQueue::refuse_if_closed() const {
  if (is_closed_) {
    throw_error(ErrorKind::ShutDown, "the kernel has been shut down; make a new one");
  }
}

void RequestQueue::push(const std::shared_ptr<BatchRequest>& request) {
  const Priority priority = request->priority();
  std::unique_lock lock(mutex_);
  refuse_if_closed();
  // A request that finds the worker free is as good as running.
  const std::size_t taken = places_taken() + (running_ ? 1 : 0);
  if (priority == Priority::Usual && taken > config_->queue_depth) {
    throw_error(ErrorKind::QueueFull,
                "the queue is full, with {} waiting; try again later, or raise queue_depth from {}",
                taken - 1, config_->queue_depth);
  }
  waiting_.insert(priority == Priority::Usual ? waiting_.end() : waiting_.begin(), request);
  const bool is_soonest = request->deadline() < alarm_;
  lock.unlock();
  has_news_ = true;
  wakes_worker_.notify_one();
  if (is_soonest) {
    wakes_timer_.notify_one();
  }
}

void RequestQueue::close() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  has_news_ = true;
  wakes_worker_.notify_one();
  if (served_queue != this) {
    std::call_once(joined_, [&] { std::ranges::for_each(threads_, &std::thread::join); });
  }
}

void RequestQueue::work() {
  while (const std::shared_ptr<BatchRequest> request = next()) {
    const std::exception_ptr error = run(*request);
    {
      // Whoever has the answer must find the request's place free.
      const std::scoped_lock lock(mutex_);
      running_.reset();
    }
    if (BatchClock::now() >= request->deadline()) {
      request->expire("running");
    }
    error ? request->fail(error) : request->deliver();
  }
}

std::shared_ptr<BatchRequest> RequestQueue::next() {
  const BatchClock::time_point bedtime = BatchClock::now() + linger;
  while (!has_news_ && BatchClock::now() < bedtime) {
    std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  wakes_worker_.wait(lock, [&] { return !waiting_.empty() || is_closed_; });
  if (waiting_.empty()) {
    has_work_ended_ = true;
    wakes_timer_.notify_one();
    return nullptr;
  }
  running_ = std::move(waiting_.front());
  waiting_.pop_front();
  has_news_ = !waiting_.empty() || is_closed_;
  return running_;
}

std::exception_ptr RequestQueue::run(BatchRequest& request) {
  if (BatchClock::now() >= request.context().deadline.value_or(no_deadline)) {
    request.expire("queued");
    return nullptr;
  }
  std::exception_ptr first_error;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (...) {
      first_error = first_error ? first_error : std::current_exception();
    }
  };
  const ProfileRange range(kernel_, request.context().request_id);
  attempt([&] {
    request.log("starts");
    request.job().compute({.stream = stream_, .config = *config(), .context = request.context()});
  });
  attempt([&] { stream_.synchronize(); }); // The device may still be reading the input.
  return first_error;
}

void RequestQueue::keep_deadlines() {
  std::unique_lock lock(mutex_);
  while (!has_work_ended_) {
    const BatchClock::time_point now = BatchClock::now();
    std::shared_ptr<BatchRequest> overrunning =
        running_ && running_->deadline() <= now ? running_ : nullptr;
    const auto late = std::ranges::stable_partition(
        waiting_, [&](const auto& request) { return request->deadline() > now; });
    std::vector<std::shared_ptr<BatchRequest>> cancelled(late.begin(), late.end());
    waiting_.erase(late.begin(), late.end());

    if (!overrunning && cancelled.empty()) {
      alarm_ = soonest_deadline();
      wakes_timer_.wait_until(lock, alarm_);
      continue;
    }
    lock.unlock();
    if (overrunning) {
      overrunning->expire("running");
    }
    for (const std::shared_ptr<BatchRequest>& request : cancelled) {
      request->expire("queued");
    }
    overrunning.reset();
    cancelled.clear();
    lock.lock();
  }
}

std::size_t RequestQueue::places_taken() const {
  return waiting_.end() - std::ranges::find(waiting_, Priority::Usual, &BatchRequest::priority);
}

BatchClock::time_point RequestQueue::soonest_deadline() const {
  BatchClock::time_point soonest = running_ ? running_->deadline() : no_deadline;
  for (const std::shared_ptr<BatchRequest>& request : waiting_) {
    soonest = std::min(soonest, request->deadline());
  }
  return soonest;
}

} // namespace kiln::detail
