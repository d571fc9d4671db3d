// The queue of a back end whose work is done by the time it has been queued.
#pragma once

#include "runtime/src/device/backend.hpp"

namespace kiln::detail {

/// Supplies events and graphs. A back end adds memory and launches.
class HostQueue : public Queue {
public:
  using Queue::Queue;

  void synchronize() final;
  std::shared_ptr<Marker> mark() final;
  void wait(const Marker& /*marker*/) final {}

  std::shared_ptr<Recording> capture(const std::function<void()>& work) final;
  void replay(const Recording& recording) final;
  bool is_capturing() final;
  void keep_with_capture(const std::shared_ptr<Storage>& storage) final;

protected:
  /// A step is given the queue that runs it, which for a graph may not be the one that captured it.
  using Step = std::function<void(HostQueue&)>;

  /// Runs a step now, or adds it to the capture.
  void submit(Step step);

private:
  struct Steps;

  bool is_idle() final { return true; }

  /// The thread that is capturing, or 0.
  std::atomic<ThreadSerial> capturer_ = 0;
  Mutex mutex_;
  std::shared_ptr<Steps> capture_;
};

} // namespace kiln::detail
