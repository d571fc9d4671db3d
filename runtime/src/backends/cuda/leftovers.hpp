// Objects that cannot be dropped yet: queued work uses them, or the caller may not call the driver.
#pragma once

#include "runtime/src/backends/cuda/event.hpp"

#include <deque>
#include <mutex>

namespace kiln::detail::cuda {

using Events = std::vector<std::shared_ptr<CudaEvent>>;

/// A list of objects to drop once the GPU is done with them. It never waits. Objects are dropped
/// with no lock held, since their destructors may add more.
class Leftovers {
public:
  explicit Leftovers(Gpu& gpu) : gpu_(gpu) {}

  /// Keeps an object until some later call, by which the events have been reached.
  void add(std::shared_ptr<const void> object, Events last_uses = {});

  [[nodiscard]] bool has_any() const { return has_any_.load(std::memory_order_relaxed); }
  /// Stops at the first that is not done, so a long backlog costs one query.
  void drop_oldest_done() { drop_done(Search::Oldest); }
  void drop_all_done() { drop_done(Search::All); }

private:
  enum class Search : std::uint8_t { Oldest, All };

  struct Leftover {
    std::shared_ptr<const void> object;
    Events last_uses;
  };

  void drop_done(Search search);
  std::vector<Leftover> take_done(Search search);

  Gpu& gpu_;
  std::atomic<bool> has_any_ = false;
  /// Guards `added_` alone, and is never held across a driver call: the driver's own thread adds.
  std::mutex adding_;
  std::vector<Leftover> added_;
  std::mutex searching_;
  std::deque<Leftover> waiting_;
};

} // namespace kiln::detail::cuda
