// A launch notes nothing of its kernel. Instead, dropped code waits for all that was queued then.
#include "runtime/src/backends/cuda/libraries.hpp"

#include "runtime/src/backends/cuda/gpu.hpp"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/ScopeExit.h>

namespace kiln::detail::cuda {

LoadedLibrary Libraries::load(const char* image, const char* entry) {
  constexpr std::string_view action = "load a kernel";
  const Driver& driver = gpu_.driver();
  mark_dropped();
  LoadedLibrary loaded;
  gpu_.check(driver.load_library(&loaded.library, image, nullptr, nullptr, 0, nullptr, nullptr, 0),
             action);
  auto undo = llvm::make_scope_exit([&] { driver.unload_library(loaded.library); });
  gpu_.check(driver.library_kernel(&loaded.kernel, loaded.library, entry), action);
  // Asking for the function loads the code now, and not at the first launch.
  gpu_.check(driver.kernel_function(&loaded.function, loaded.kernel), action);
  undo.release();
  unload_done();
  return loaded;
}

void Libraries::drop(const LoadedLibrary& library) noexcept {
  const std::scoped_lock lock(mutex_);
  dropped_.push_back(library);
}

void Libraries::unload_dropped() {
  mark_dropped();
  unload_done();
}

void Libraries::remove_runner(const KernelRunner& runner, const std::shared_ptr<CudaEvent>& end) {
  if (end) {
    last_kernels_.add(end);
    gpu_.leftovers().add({nullptr, [this, end](const void*) { last_kernels_.remove(end.get()); }},
                         {end});
  }
  runners_.remove(&runner);
}

std::optional<Events> Libraries::ends_of_all_kernels() {
  Events ends;
  try {
    for (const std::shared_ptr<KernelRunner>& runner : runners_.alive()) {
      ends.push_back(runner->end_of_kernels());
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  llvm::append_range(ends, last_kernels_.alive());
  std::erase_if(ends, [](const auto& end) { return !end || end->is_reached(); });
  return ends;
}

void Libraries::mark_dropped() {
  std::unique_lock lock(mutex_);
  std::vector<LoadedLibrary> libraries = std::exchange(dropped_, {});
  lock.unlock();
  if (libraries.empty()) {
    return;
  }
  std::optional<Events> ends = ends_of_all_kernels();
  lock.lock();
  if (ends) {
    marked_.push_back({.libraries = std::move(libraries), .last_uses = std::move(*ends)});
  } else {
    llvm::append_range(dropped_, libraries);
  }
}

void Libraries::unload_done() {
  std::unique_lock lock(mutex_);
  std::vector<Batch> batches = std::exchange(marked_, {});
  lock.unlock();
  for (Batch& batch : batches) {
    if (!llvm::all_of(batch.last_uses, std::mem_fn(&CudaEvent::is_reached))) {
      const std::scoped_lock again(mutex_);
      marked_.push_back(std::move(batch));
      continue;
    }
    gpu_.faults().tracker()->collect(); // A record names its kernel only by number.
    for (const LoadedLibrary& library : batch.libraries) {
      gpu_.faults().remove_kernel(library.fault_number);
      gpu_.clean_up([&] { gpu_.driver().unload_library(library.library); });
    }
  }
}

} // namespace kiln::detail::cuda
