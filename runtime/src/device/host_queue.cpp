// An event is a reading of the clock, and a graph is a list of closures.
#include "runtime/src/device/host_queue.hpp"

#include "runtime/src/memory/storage.hpp"

#include <llvm/ADT/ScopeExit.h>

#include <cstring>

namespace kiln::detail {
namespace {

class Moment final : public Marker {
public:
  void await() const override {}
  [[nodiscard]] std::chrono::duration<double> time_since(const Marker& start) const override {
    return time_ - static_cast<const Moment&>(start).time_;
  }

private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

} // namespace

struct HostQueue::Steps final : Recording {
  std::vector<Step> steps;
  /// A graph has one set of scratch memory, whichever streams replay it.
  mutable LongMutex running;
  /// `known_faults` at the last replay.
  mutable std::uint32_t earlier_faults = 0;
};

void HostQueue::synchronize() {
  if (faults()) {
    faults()->mark().throw_for_stream();
  }
}

std::shared_ptr<Marker> HostQueue::mark() {
  const FaultMark before = faults() ? faults()->mark() : FaultMark{};
  before.settle();
  auto moment = std::make_shared<Moment>();
  moment->faults = before;
  return moment;
}

std::shared_ptr<Recording> HostQueue::capture(const std::function<void()>& work) {
  const auto set_capture = [&](std::shared_ptr<Steps> steps) {
    const std::scoped_lock lock(mutex_);
    capture_.swap(steps);
    capturer_ = capture_ ? this_thread_serial() : 0;
  };
  auto steps = std::make_shared<Steps>();
  set_capture(steps);
  const auto end = llvm::make_scope_exit([&] { set_capture(nullptr); });
  work();
  return steps;
}

void HostQueue::replay(const Recording& recording) {
  const auto& recorded = static_cast<const Steps&>(recording);
  const std::scoped_lock lock(recorded.running);
  const std::uint32_t faults = known_faults;
  const bool follows_fault = std::exchange(recorded.earlier_faults, faults) != faults;
  if (recorded.running.take_interruption() || follows_fault) {
    recorded.clear_scratch(*this);
  }
  for (const Step& step : recorded.steps) {
    step(*this);
  }
}

bool HostQueue::is_capturing() {
  const ThreadSerial capturer = capturer_;
  return capturer != 0 && !is_left_behind(capturer);
}

void HostQueue::keep_with_capture(const std::shared_ptr<Storage>& storage) {
  const std::scoped_lock lock(mutex_);
  if (is_capturing()) {
    capture_->storages.insert(storage);
  }
}

void HostQueue::submit(Step step) {
  std::unique_lock lock(mutex_);
  if (is_capturing()) {
    capture_->steps.push_back(std::move(step));
    return;
  }
  lock.unlock();
  step(*this);
}

} // namespace kiln::detail
