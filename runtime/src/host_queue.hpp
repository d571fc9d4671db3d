// The queue of a back end whose work is done by the time it has been queued.
#pragma once

#include "runtime/src/backend.hpp"

#include <mutex>

namespace kiln::detail {

/// Supplies events and graphs. A back end adds memory and launches.
class HostQueue : public Queue {
public:
  using Queue::Queue;

  void synchronize() override {}
  std::shared_ptr<Marker> mark() final;
  void wait(const Marker& /*marker*/) final {}

  std::shared_ptr<Recording> capture(const std::function<void()>& work) final;
  void replay(const Recording& recording) override;
  bool is_capturing() final;
  void keep_with_capture(const std::shared_ptr<Storage>& storage) final;

protected:
  /// Runs a step now, or adds it to the capture.
  void submit(std::function<void()> step);
  /// Held while work runs, since threads that share a stream also share its scratch memory.
  std::mutex& running() { return running_; }

private:
  struct Steps;

  bool is_idle() final { return true; }

  std::mutex running_;
  std::mutex mutex_;
  std::shared_ptr<Steps> capture_;
};

} // namespace kiln::detail
