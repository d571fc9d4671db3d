// The threads that help a caller through one launch.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace kiln::detail::cpu {

/// The caller works too, and waits only for helpers that have joined in. So the work gets done
/// with whatever threads there are: none, in a forked child.
class ThreadPool {
public:
  using Job = llvm::function_ref<void(int thread)>;

  /// The helpers start at the first job.
  explicit ThreadPool(int helpers) : wanted_(helpers) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Runs `job` here, and on each helper that gets to it before that ends. While the helpers are
  /// with another caller, this one works alone. The job must not throw. It is given 0 here,
  /// and on a helper a number from 1, which is the same for every job.
  void share(Job job);

private:
  void start_helpers();
  void help(int thread, std::uint32_t seen);
  bool try_to_join();

  int wanted_;
  /// Nobody waits for it. If a fork leaves it locked, the child works alone.
  std::mutex mutex_;
  std::unique_ptr<std::vector<std::thread>> helpers_ = std::make_unique<std::vector<std::thread>>();
  /// The `fork_count` when they were started.
  std::uint32_t forks_at_start_ = 0;
  Job job_;
  /// Counts the jobs, and the end.
  std::atomic<std::uint32_t> news_ = 0;
  /// The helpers in the job, and a bit that lets more in.
  std::atomic<std::uint32_t> joined_ = 0;
  std::atomic<bool> is_ending_ = false;
};

} // namespace kiln::detail::cpu
