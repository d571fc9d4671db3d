// Two atomics: one wakes the helpers, and the other counts those at work.
#include "runtime/src/backends/cpu/thread_pool.hpp"

#include "runtime/src/support/fork.hpp"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

namespace kiln::detail::cpu {
namespace {

constexpr std::uint32_t is_open = 1U << 31;

/// Waking a thread takes longer than a small kernel, and launches tend to come in runs.
constexpr std::chrono::microseconds wakefulness{100};

/// Waits until the atomic is no longer `old`, and gives its value.
std::uint32_t await_change(const std::atomic<std::uint32_t>& atomic, std::uint32_t old) {
  const auto bedtime = std::chrono::steady_clock::now() + wakefulness;
  while (atomic == old && std::chrono::steady_clock::now() < bedtime) {
    std::this_thread::yield();
  }
  atomic.wait(old);
  return atomic;
}

} // namespace

ThreadPool::~ThreadPool() {
  if (!helpers_->empty() && forks_at_start_ != fork_count()) {
    // A forked child has the handles, but not the threads.
    std::ignore = helpers_.release();
    return;
  }
  is_ending_ = true;
  ++news_;
  news_.notify_all();
  std::ranges::for_each(*helpers_, &std::thread::join);
}

void ThreadPool::share(Job job) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) {
    return job(0);
  }
  start_helpers();
  job_ = job;
  joined_ = is_open;
  ++news_;
  news_.notify_all();
  job(0);
  for (std::uint32_t working = joined_ &= ~is_open; working != 0;) {
    working = await_change(joined_, working);
  }
}

void ThreadPool::start_helpers() {
  if (wanted_ == 0) {
    return;
  }
  const ForkDelay delay;
  forks_at_start_ = fork_count();
  try {
    for (int count = std::exchange(wanted_, 0); count > 0; --count) {
      helpers_->emplace_back([this, count, seen = news_.load()] { help(count, seen); });
    }
  } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch): fewer will do.
  }
}

void ThreadPool::help(int thread, std::uint32_t seen) {
  while (!is_ending_) {
    seen = await_change(news_, seen);
    if (try_to_join()) {
      job_(thread);
      --joined_;
      joined_.notify_one();
    }
  }
}

bool ThreadPool::try_to_join() {
  std::uint32_t now = joined_;
  while ((now & is_open) != 0) {
    if (joined_.compare_exchange_weak(now, now + 1)) {
      return true;
    }
  }
  return false;
}

} // namespace kiln::detail::cpu
