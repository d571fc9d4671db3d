// Threads that share out tasks. LLVM's pool would abort the host program if it could not start one.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace kiln::detail {

/// The cores in the process's affinity mask, or fewer if its container's quota allows fewer.
unsigned usable_cores();

/// A pool for tasks. It starts threads as tasks come, and makes do with those that the system
/// allows. With none, a task runs on its caller's thread.
class Workers {
public:
  /// At most this many, and no more than there are cores.
  explicit Workers(unsigned most = -1U);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  /// Waits for every task.
  ~Workers();

  [[nodiscard]] std::size_t most() const { return most_; }
  /// What the task throws is dropped.
  void run(std::function<void()> task);

private:
  void serve();

  std::size_t most_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::thread> threads_;
  std::size_t idle_ = 0;
  bool is_ending_ = false;
};

/// Throws the failure to start a thread that nothing else can stand in for.
[[noreturn]] void fail_to_start_thread(const std::system_error& cause);

} // namespace kiln::detail
