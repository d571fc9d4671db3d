// The simulator's work runs as it is queued.
#include "runtime/src/backends/sim/backend.hpp"

#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "runtime/src/backends/sim/heap.hpp"
#include "runtime/src/backends/sim/schedule.hpp"
#include "runtime/src/backends/sim/traffic.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/host_queue.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/host_allocator.hpp"
#include "runtime/src/memory/tensor_map.hpp"
#include "runtime/src/support/environment.hpp"

#include <kiln/ir/quote.hpp>

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/StringRef.h>

#include <cstring>

namespace kiln::detail::sim {
namespace {

std::uint64_t seed_from_environment() {
  const std::string text = environment("KILN_SIM_SEED");
  std::uint64_t seed = 0;
  if (!text.empty() && llvm::StringRef(text).getAsInteger(10, seed)) {
    fail(ErrorKind::InvalidArgument, "KILN_SIM_SEED is {}; set it to a whole number from 0",
         quote(text));
  }
  return seed;
}

class SimBackend final : public Backend {
public:
  SimBackend(DeviceInfo info, const SimulatorOptions& options, std::shared_ptr<Allocator> allocator)
      : Backend(std::move(info)), seed_(options.seed ? *options.seed : seed_from_environment()),
        traffic_(options.count_accesses ? std::make_unique<Traffic>() : nullptr),
        heap_(std::move(allocator)) {}

  std::shared_ptr<Queue> make_queue() override;
  std::unique_ptr<Executable> load(Program& program) override {
    return std::make_unique<Code>(program.function(), program.signature());
  }

  Heap& heap() { return heap_; }
  Written& written_at(Address address) { return heap_.written_at(address); }
  /// Null unless it counts accesses.
  [[nodiscard]] Traffic* traffic() const { return traffic_.get(); }

  /// Runs work while nothing else on the device does.
  template <class Work> auto exclusively(const Work& work) {
    const std::scoped_lock lock(mutex_);
    if (mutex_.take_interruption() && traffic_) {
      std::construct_at(traffic_.get()); // The old counts may be half changed, so they are left.
    }
    return work();
  }

  Run prepare(const Signature& signature, const Launch& launch) {
    Run run{.cubes = launch.cubes,
            .scalars = {launch.scalars.begin(), launch.scalars.end()},
            .seed = seed_,
            .traffic = traffic()};
    for (const auto& [layout, owner, address] : launch.tensors) {
      const Reach reach = Access::reach(*layout);
      run.tensors.push_back({.data = pointer_to(address),
                             .begin = reach.begin / layout->vector_size(),
                             .end = reach.end / layout->vector_size(),
                             .written = reach.size() == 0 ? nullptr : &written_at(address),
                             .gaps = Gaps(*layout)});
    }
    for (const MapSlot& map : signature.maps) {
      const Tensor& tensor = *launch.tensors[map.argument].layout;
      run.maps.push_back({.shape = tensor.shape(), .strides = mapped_strides(tensor)});
    }
    return run;
  }

private:
  std::uint64_t seed_;
  std::unique_ptr<Traffic> traffic_;
  Heap heap_;
  LongMutex mutex_;
};

class SimQueue final : public HostQueue {
public:
  using HostQueue::HostQueue;

  Address allocate(std::size_t bytes, Contents contents) override {
    return allocate_on_host(*this, bytes,
                            [&] { return device().heap().allocate(bytes, contents); });
  }

  void release(Region memory, Borrowers /*borrowers*/) noexcept override {
    device().heap().release(memory);
  }

  void expose(Region memory) override {
    device().exclusively([&] {
      Written& written = device().written_at(memory.address);
      written.add(written.memory());
    });
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    device().exclusively([&] {
      std::memcpy(pointer_to(address), bytes.data(), bytes.size());
      device().written_at(address).add({pointer_to(address), bytes.size()});
    });
  }

  void download(Address address, std::span<std::byte> bytes) override {
    device().exclusively([&] { std::memcpy(bytes.data(), pointer_to(address), bytes.size()); });
  }

  void fill(Address address, std::byte value, std::size_t bytes) override {
    submit_write(address, bytes,
                 [=] { std::memset(pointer_to(address), std::to_integer<int>(value), bytes); });
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    submit_write(to, bytes, [=] { std::memcpy(pointer_to(to), pointer_to(from), bytes); });
  }

  void launch(Program& program, const Launch& launch) override {
    const auto& code = static_cast<const Code&>(program.executable(backend()));
    submit([&owner = device(), kept = program.shared_from_this(), &code,
            run = device().prepare(code.signature, launch)](HostQueue& /*queue*/) {
      const DefaultFloatEnvironment environment;
      auto note_fault = llvm::make_scope_exit([] { ++known_faults; });
      owner.exclusively([&] { run_grid(code, run); });
      note_fault.release();
    });
  }

private:
  [[nodiscard]] SimBackend& device() const { return static_cast<SimBackend&>(backend()); }

  template <class Write> void submit_write(Address address, std::size_t bytes, Write write) {
    submit([&owner = device(), address, bytes, write](HostQueue& /*queue*/) {
      owner.exclusively([&] {
        write();
        owner.written_at(address).add({pointer_to(address), bytes});
      });
    });
  }
};

std::shared_ptr<Queue> SimBackend::make_queue() {
  return std::make_shared<SimQueue>(shared_from_this());
}

} // namespace

std::shared_ptr<Backend> open(const Target& target, const SimulatorOptions& options,
                              std::shared_ptr<Allocator> allocator) {
  return std::make_shared<SimBackend>(DeviceInfo{.name = "sim:" + target.name(),
                                                 .description = "The simulator",
                                                 .target = target,
                                                 .is_simulator = true},
                                      options, std::move(allocator));
}

} // namespace kiln::detail::sim

std::vector<kiln::AccessCounts> kiln::take_access_counts(const Device& device) {
  auto* simulator =
      dynamic_cast<detail::sim::SimBackend*>(&detail::Access::state(device).backend());
  if (simulator == nullptr || simulator->traffic() == nullptr) {
    fail(ErrorKind::InvalidArgument,
         "this {} counts no accesses; open sim with SimulatorOptions::count_accesses",
         device.name());
  }
  return simulator->exclusively([&] { return simulator->traffic()->take(); });
}
