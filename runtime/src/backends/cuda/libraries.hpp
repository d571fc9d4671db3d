// The code that is loaded on one GPU.
#pragma once

#include "runtime/src/backends/cuda/leftovers.hpp"
#include "runtime/src/support/weak_map.hpp"

namespace kiln::detail::cuda {

/// A stream that may have kernels queued.
class KernelRunner {
public:
  /// An event behind its work, or null if that is done. Throws while a capture is in the way.
  virtual std::shared_ptr<CudaEvent> end_of_kernels() = 0;

protected:
  ~KernelRunner() = default;
};

/// A library's one kernel, with its code on the GPU.
struct LoadedLibrary {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  /// The kernel's number in the table of faults, or 0 if it has no checks.
  std::uint32_t fault_number = 0;
};

/// The driver waits for every kernel of the context, both to load code and to unload it, and holds
/// up other threads' launches meanwhile. So dropped code is unloaded right after the next load,
/// or when the user asks, and never by a wait for one stream.
class Libraries {
public:
  explicit Libraries(Gpu& gpu) : gpu_(gpu) {}

  /// The image is a cubin, or PTX. The context is current, and capture relaxed.
  LoadedLibrary load(const char* image, const char* entry);
  /// Nothing will launch it again, but its kernel may still be queued.
  void drop(const LoadedLibrary& library) noexcept;

  /// Unloads the dropped code whose work is done. The driver may wait for other work.
  void unload_dropped();

  void add_runner(const std::shared_ptr<KernelRunner>& runner) { runners_.add(runner); }
  /// Forgets a runner that has closed. Unless its work is done, `end` marks the end of that work.
  void remove_runner(const KernelRunner& runner, const std::shared_ptr<CudaEvent>& end);

private:
  struct Batch {
    std::vector<LoadedLibrary> libraries;
    Events last_uses;
  };

  /// Marks the end of all queued kernels, for the code that has been dropped so far.
  void mark_dropped();
  /// Nothing if a capture is in the way.
  std::optional<Events> ends_of_all_kernels();
  void unload_done();

  Gpu& gpu_;
  WeakSet<KernelRunner> runners_;
  WeakSet<CudaEvent> last_kernels_;
  Mutex mutex_;
  std::vector<LoadedLibrary> dropped_;
  std::vector<Batch> marked_;
};

} // namespace kiln::detail::cuda
