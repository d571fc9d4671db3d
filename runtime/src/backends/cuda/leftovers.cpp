// An object that waits for no event never queues behind one that does.
#include "runtime/src/backends/cuda/leftovers.hpp"

#include "runtime/src/backends/cuda/gpu.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail::cuda {

void Leftovers::add(std::shared_ptr<const void> object, Events last_uses) {
  const std::scoped_lock lock(adding_);
  added_.push_back({.object = std::move(object), .last_uses = std::move(last_uses)});
  has_any_ = true;
}

void Leftovers::drop_done(Search search) {
  if (!has_any()) {
    return;
  }
  std::vector<Leftover> done = take_done(search);
  // An owner may call cudaFree, which would otherwise ruin a capture on any of the host's threads.
  gpu_.clean_up([&] { done.clear(); });
}

std::vector<Leftovers::Leftover> Leftovers::take_done(Search search) {
  std::vector<Leftover> done;
  const std::scoped_lock searching(searching_);
  {
    const std::scoped_lock adding(adding_);
    for (Leftover& leftover : added_) {
      leftover.last_uses.empty() ? done.push_back(std::move(leftover))
                                 : waiting_.push_back(std::move(leftover));
    }
    added_.clear();
  }
  for (auto at = waiting_.begin(); at != waiting_.end();) {
    if (llvm::all_of(at->last_uses, std::mem_fn(&CudaEvent::is_reached))) {
      done.push_back(std::move(*at));
      at = waiting_.erase(at);
    } else if (search == Search::All) {
      ++at;
    } else {
      break;
    }
  }
  const std::scoped_lock adding(adding_);
  has_any_ = !added_.empty() || !waiting_.empty();
  return done;
}

} // namespace kiln::detail::cuda
