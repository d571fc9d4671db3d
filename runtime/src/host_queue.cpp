// An event is a reading of the clock, and a graph is a list of closures.
#include "runtime/src/host_queue.hpp"

#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail {
namespace {

class Moment final : public Marker {
public:
  explicit Moment(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  void synchronize() const override { backend_->check(); }
  [[nodiscard]] std::chrono::duration<double> time_since(const Marker& start) const override {
    return time_ - static_cast<const Moment&>(start).time_;
  }

private:
  std::shared_ptr<Backend> backend_;
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

} // namespace

struct HostQueue::Steps final : Recording {
  std::vector<std::function<void()>> steps;
  /// A graph has one set of scratch memory, whichever streams replay it.
  mutable std::mutex running;
};

std::shared_ptr<Marker> HostQueue::mark() {
  return std::make_shared<Moment>(backend().shared_from_this());
}

std::shared_ptr<Recording> HostQueue::capture(const std::function<void()>& work) {
  const auto set_capture = [&](std::shared_ptr<Steps> steps) {
    const std::scoped_lock lock(mutex_);
    capture_ = std::move(steps);
  };
  auto steps = std::make_shared<Steps>();
  set_capture(steps);
  const auto end = llvm::make_scope_exit([&] { set_capture(nullptr); });
  work();
  return steps;
}

void HostQueue::replay(const Recording& recording) {
  const auto& recorded = static_cast<const Steps&>(recording);
  const std::scoped_lock lock(running_, recorded.running);
  for (const std::function<void()>& step : recorded.steps) {
    step();
  }
}

bool HostQueue::is_capturing() {
  const std::scoped_lock lock(mutex_);
  return capture_ != nullptr;
}

void HostQueue::keep_with_capture(const std::shared_ptr<Storage>& storage) {
  const std::scoped_lock lock(mutex_);
  if (capture_) {
    capture_->storages.insert(storage);
  }
}

void HostQueue::submit(std::function<void()> step) {
  std::unique_lock lock(mutex_);
  if (capture_) {
    capture_->steps.push_back(std::move(step));
    return;
  }
  lock.unlock();
  const std::scoped_lock turn(running_);
  step();
}

} // namespace kiln::detail
