// A program is destroyed with no lock held, since that unloads its code.
#include "runtime/src/compile/program_store.hpp"

#include "runtime/src/compile/program.hpp"

namespace kiln::detail {
namespace {

/// Enough for a loop that makes many temporary Kernels. Small programs take some megabytes.
constexpr std::size_t most_dropped_programs = 128;

} // namespace

ProgramLease ProgramStore::add(const std::shared_ptr<Program>& program) {
  // The same IR from other lines is another program, so that a fault names the right line.
  std::shared_ptr<Program> kept = by_code_.add(program->expanded().identity(), program);
  std::unique_lock lock(mutex_);
  ++lease_counts_[kept.get()];
  if (kept != program) {
    std::erase(dropped_, kept);
  }
  lock.unlock();
  const auto end = [kept, store = weak_from_this()](const void* /*none*/) {
    if (const std::shared_ptr<ProgramStore> open = store.lock()) {
      open->end_lease(kept);
    }
  };
  return {std::shared_ptr<void>(nullptr, end), kept.get()};
}

void ProgramStore::end_lease(std::shared_ptr<Program> program) {
  std::shared_ptr<Program> oldest;
  const std::scoped_lock lock(mutex_);
  if (--lease_counts_[program.get()] > 0) {
    return;
  }
  lease_counts_.erase(program.get());
  dropped_.push_back(std::move(program));
  if (keeps_ == Keeps::Recent && dropped_.size() > most_dropped_programs) {
    oldest = std::move(dropped_.front());
    dropped_.pop_front();
  }
}

} // namespace kiln::detail
