// A program is destroyed with no lock held, since that unloads its code.
#include "runtime/src/program_store.hpp"

#include "runtime/src/compile/program.hpp"

namespace kiln::detail {
namespace {

/// Enough for a loop that makes many temporary Kernels. Small programs take some megabytes.
constexpr std::size_t most_dropped_programs = 128;

} // namespace

ProgramLease::~ProgramLease() {
  if (const std::shared_ptr<ProgramStore> store = store_.lock()) {
    store->keep_dropped(std::move(program_));
  }
}

ProgramLease ProgramStore::add(const std::shared_ptr<Program>& program) {
  // The same IR from other lines is another program, so that a fault names the right line.
  return {by_code_.add(program->expanded().identity(), program), weak_from_this()};
}

void ProgramStore::keep_dropped(std::shared_ptr<Program> program) {
  std::shared_ptr<Program> oldest;
  const std::scoped_lock lock(mutex_);
  std::erase(dropped_, program);
  dropped_.push_back(std::move(program));
  if (keeps_ == Keeps::Recent && dropped_.size() > most_dropped_programs) {
    oldest = std::move(dropped_.front());
    dropped_.pop_front();
  }
}

} // namespace kiln::detail
