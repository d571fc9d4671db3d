// The simulator's memory is the host's, and its work runs as it is queued.
#include "runtime/src/sim/backend.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/host_queue.hpp"
#include "runtime/src/sim/schedule.hpp"

#include <unistd.h>

#include <cstring>
#include <new>

namespace kiln::detail::sim {
namespace {

constexpr std::align_val_t alignment{256};

class SimBackend final : public Backend {
public:
  using Backend::Backend;

  std::shared_ptr<Queue> make_queue() override;
  std::unique_ptr<Executable> load(Program& program) override {
    return std::make_unique<Code>(program.function(), program.signature());
  }

  /// Runs work while nothing else on the device does.
  template <class Work> void exclusively(const Work& work) {
    const std::scoped_lock lock(mutex_);
    work();
  }

private:
  std::mutex mutex_;
};

class SimQueue final : public HostQueue {
public:
  using HostQueue::HostQueue;

  Address allocate(std::size_t bytes, Contents contents) override {
    // The system would grant more than it has, and then kill the process for touching it.
    const auto capacity = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    const std::size_t in_use = backend().bytes_in_use();
    void* memory =
        in_use + bytes > capacity ? nullptr : operator new(bytes, alignment, std::nothrow);
    if (memory == nullptr) {
      fail(ErrorKind::OutOfMemory,
           "cannot allocate {} bytes on {}, which holds {} of the host's {}; free some tensors, or "
           "use smaller ones",
           bytes, backend().info().name, in_use, capacity);
    }
    std::memset(memory, contents == Contents::Zeros ? 0 : static_cast<int>(unset_byte), bytes);
    return reinterpret_cast<Address>(memory);
  }

  void release(Address address, Borrowers /*borrowers*/) noexcept override {
    operator delete(host_pointer(address), alignment);
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    std::memcpy(host_pointer(address), bytes.data(), bytes.size());
  }

  void download(Address address, std::span<std::byte> bytes) override {
    device().exclusively([&] { std::memcpy(bytes.data(), host_pointer(address), bytes.size()); });
  }

  void fill_zeros(Address address, std::size_t bytes) override {
    submit([=] { std::memset(host_pointer(address), 0, bytes); });
  }

  void launch(const Executable& executable, const Launch& launch) override {
    const auto& code = static_cast<const Code&>(executable);
    submit([&owner = device(), &code, run = Run(launch)] {
      owner.exclusively([&] { run_grid(code, run); });
    });
  }

private:
  [[nodiscard]] SimBackend& device() const { return static_cast<SimBackend&>(backend()); }
};

std::shared_ptr<Queue> SimBackend::make_queue() {
  return std::make_shared<SimQueue>(shared_from_this());
}

} // namespace

std::shared_ptr<Backend> open(const Target& target, const SimulatorOptions& /*options*/) {
  return std::make_shared<SimBackend>(
      DeviceInfo{.name = "sim:" + target.name(), .description = "The simulator", .target = target});
}

} // namespace kiln::detail::sim
