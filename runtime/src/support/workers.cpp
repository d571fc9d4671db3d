// One list of tasks, under one lock.
#include "runtime/src/support/workers.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/support/cpu_quota.hpp"

#include <llvm/Support/Threading.h>

#include <algorithm>

namespace kiln::detail {
namespace {

void run_dropping_errors(const std::function<void()>& task) {
  try {
    task();
  } catch (const std::exception&) { // NOLINT(bugprone-empty-catch)
  }
}

} // namespace

unsigned usable_cores() {
  static const std::optional<unsigned> quota = cpu_quota();
  const unsigned cores = llvm::hardware_concurrency().compute_thread_count();
  return std::min(cores, quota.value_or(cores));
}

Workers::Workers(unsigned most) : most_(std::min(most, usable_cores())) {}

Workers::~Workers() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  has_news_.notify_all();
  std::ranges::for_each(threads_, &std::thread::join);
}

void Workers::run(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (tasks_.size() >= idle_ && threads_.size() < most_) {
    try {
      threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {
      if (threads_.empty()) {
        lock.unlock();
        return run_dropping_errors(task);
      }
    }
  }
  tasks_.push_back(std::move(task));
  lock.unlock();
  has_news_.notify_one();
}

void Workers::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    has_news_.wait(lock, [&] { return !tasks_.empty() || is_ending_; });
    --idle_;
    if (tasks_.empty()) {
      return;
    }
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    run_dropping_errors(task);
    task = nullptr;
    lock.lock();
  }
}

void fail_to_start_thread(const std::system_error& cause) {
  fail(ErrorKind::OutOfMemory,
       "cannot start a thread ({}); raise the process's limit on threads, or on memory",
       cause.code().message());
}

} // namespace kiln::detail
