// A back end that passes its work to the simulator, and keeps the time itself.
#include "tests/runtime/tune/clocked_device.hpp"

#include "runtime/src/backends/open.hpp"
#include "runtime/src/backends/sim/backend.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/memory/access.hpp"

#include <cstdlib>

namespace kiln::test {
namespace {

using namespace detail;

/// Several streams may use one machine at once.
std::mutex clock_mutex;

struct Reading final : Marker {
  explicit Reading(double now) : microseconds(now) {}

  void await() const override {}
  [[nodiscard]] std::chrono::duration<double> time_since(const Marker& start) const override {
    return std::chrono::duration<double, std::micro>(
        microseconds - static_cast<const Reading&>(start).microseconds);
  }

  double microseconds;
};

struct Tape final : Recording {
  std::shared_ptr<Recording> work;
  std::vector<Machine::Launch> launches;
};

class ClockedQueue final : public Queue {
public:
  ClockedQueue(std::shared_ptr<Backend> backend, std::shared_ptr<Queue> simulator,
               std::shared_ptr<Machine> machine)
      : Queue(std::move(backend)), simulator_(std::move(simulator)), machine_(std::move(machine)) {}

  Address allocate(std::size_t bytes, Contents contents) override {
    if (ledger().in_use() > machine_->capacity) {
      throw Error(ErrorKind::OutOfMemory, "the device is full");
    }
    return simulator_->allocate(bytes, contents);
  }
  void release(Region memory, Borrowers /*borrowers*/) noexcept override {
    simulator_->release(memory, {});
  }
  void upload(Address to, std::span<const std::byte> bytes) override {
    simulator_->upload(to, bytes);
  }
  void download(Address from, std::span<std::byte> bytes) override {
    simulator_->download(from, bytes);
  }
  void fill(Address to, std::byte value, std::size_t bytes) override {
    simulator_->fill(to, value, bytes);
  }
  void copy(Address to, Address from, std::size_t bytes) override {
    simulator_->copy(to, from, bytes);
  }

  void launch(Program& program, const Launch& launch) override {
    const Machine::Launch noted{program.function().header.name, launch.tensors[0].address};
    program.executable(backend());
    simulator_->launch(program, launch);
    if (is_capturing()) {
      tape_->launches.push_back(noted);
    } else {
      tick(noted);
    }
  }

  void synchronize() override {}
  std::shared_ptr<Marker> mark() override {
    const std::scoped_lock lock(clock_mutex);
    return std::make_shared<Reading>(machine_->clock_microseconds);
  }
  void wait(const Marker& /*marker*/) override {}

  std::shared_ptr<Recording> capture(const std::function<void()>& work) override {
    tape_ = std::make_shared<Tape>();
    tape_->work = simulator_->capture(work);
    return std::move(tape_);
  }
  void replay(const Recording& recording) override {
    const auto& tape = static_cast<const Tape&>(recording);
    simulator_->replay(*tape.work);
    for (const Machine::Launch& launch : tape.launches) {
      tick(launch);
    }
  }
  bool is_capturing() override { return simulator_->is_capturing(); }
  void keep_with_capture(const std::shared_ptr<Storage>& storage) override {
    simulator_->keep_with_capture(storage);
  }

private:
  bool is_idle() override { return true; }

  void tick(const Machine::Launch& launch) {
    const std::scoped_lock lock(clock_mutex);
    machine_->launches.push_back(launch);
    machine_->clock_microseconds +=
        machine_->microseconds_of ? machine_->microseconds_of(launch)
                                  : std::max(std::strtod(launch.kernel.c_str(), nullptr), 1.0);
  }

  std::shared_ptr<Queue> simulator_;
  std::shared_ptr<Machine> machine_;
  std::shared_ptr<Tape> tape_;
};

class ClockedBackend final : public Backend {
public:
  explicit ClockedBackend(std::shared_ptr<Machine> machine)
      : Backend({.name = "clocked",
                 .description = "The simulator with a clock",
                 .target = Target::named("sm_90a"),
                 .is_timed = true,
                 .cache_bytes = machine->cache_bytes}),
        simulator_(sim::open(info().target, {})), machine_(std::move(machine)) {}

  std::shared_ptr<Queue> make_queue() override {
    return std::make_shared<ClockedQueue>(shared_from_this(), simulator_->make_queue(), machine_);
  }
  std::unique_ptr<Executable> load(Program& program) override {
    if (machine_->compiles) {
      program.compiled();
    }
    return simulator_->load(program);
  }
  [[nodiscard]] std::string identity() const override { return machine_->identity; }

private:
  std::shared_ptr<Backend> simulator_;
  std::shared_ptr<Machine> machine_;
};

} // namespace

Device open_clocked(const std::shared_ptr<Machine>& machine, const DeviceOptions& options) {
  return Access::device(open_state(std::make_shared<ClockedBackend>(machine), options));
}

} // namespace kiln::test
