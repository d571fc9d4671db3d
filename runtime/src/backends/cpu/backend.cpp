// The cpu's work runs as it is queued. As on a GPU, a kernel's fault is thrown by the next wait.
#include "runtime/src/backends/cpu/backend.hpp"

#include "runtime/src/backends/cpu/jit_call.hpp"
#include "runtime/src/backends/cpu/run.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/host_queue.hpp"
#include "runtime/src/memory/host_allocator.hpp"
#include "runtime/src/memory/storage.hpp"
#include "runtime/src/support/digest.hpp"
#include "runtime/src/support/environment.hpp"
#include "runtime/src/support/workers.hpp"

#include <llvm/ADT/StringRef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <memory>

namespace kiln::detail::cpu {
namespace {

constexpr int most_threads = 1024;

/// Aligned to a huge page, a large tensor would be mapped afresh by each allocation, and never
/// reuse the last one's memory.
constexpr std::align_val_t tensor_alignment{Allocator::alignment};

/// Asks for huge pages wherever the memory covers one, since its first touch is then much quicker.
void prefer_huge_pages(void* memory, std::size_t bytes) {
  constexpr std::size_t page_bytes = std::size_t{2} << 20;
  if (memory != nullptr && std::align(page_bytes, page_bytes, memory, bytes) != nullptr) {
    madvise(memory, bytes - (bytes % page_bytes), MADV_HUGEPAGE);
  }
}

int thread_count(const DeviceOptions& options) {
  const std::string text =
      options.threads ? std::to_string(*options.threads) : environment("KILN_CPU_THREADS");
  if (text.empty()) {
    return std::min(static_cast<int>(usable_cores()), most_threads);
  }
  int count = 0;
  if (llvm::StringRef(text).trim().getAsInteger(10, count) || count < 1 || count > most_threads) {
    fail(ErrorKind::InvalidArgument, "{} is {}; set it to a whole number from 1 to {}",
         options.threads ? "the option threads" : "KILN_CPU_THREADS",
         options.threads ? text : quote(text), most_threads);
  }
  return count;
}

class CpuBackend final : public Backend {
public:
  CpuBackend(DeviceInfo info, std::shared_ptr<Allocator> allocator)
      : Backend(std::move(info)), allocator_(std::move(allocator)),
        pool_(this->info().target.multiprocessors - 1) {}

  std::shared_ptr<Queue> make_queue() override;

  std::unique_ptr<Executable> load(Program& program) override {
    const std::string& object = program.compiled().binary.code;
    const JitCall call;
    return std::make_unique<NativeKernel>(program.function(), Jit::get().load(object));
  }

  void check() override { faults_->check(); }

  [[nodiscard]] std::string identity() const override {
    return fmt::format("{}, {} threads", Jit::get().host().identity, info().target.multiprocessors);
  }

  /// Null unless the host program has given one.
  [[nodiscard]] Allocator* allocator() const { return allocator_.get(); }
  ThreadPool& pool() { return pool_; }

private:
  std::shared_ptr<Allocator> allocator_;
  ThreadPool pool_;
  std::shared_ptr<FaultTracker> faults_ =
      std::make_shared<FaultTracker>([] { return std::make_shared<HostFaultSlot>(); });
};

class CpuQueue final : public HostQueue {
public:
  using HostQueue::HostQueue;

  Address allocate(std::size_t bytes, Contents contents) override {
    const Address address = allocate_on_host(*this, bytes, [&] {
      if (Allocator* const allocator = device().allocator()) {
        return allocate_from(*allocator, bytes, nullptr);
      }
      void* const memory = operator new(bytes, tensor_alignment, std::nothrow);
      prefer_huge_pages(memory, bytes);
      return reinterpret_cast<Address>(memory);
    });
    if (contents == Contents::Zeros) {
      std::memset(pointer_to(address), 0, bytes);
    }
    return address;
  }

  void release(Region memory, Borrowers /*borrowers*/) noexcept override {
    if (Allocator* const allocator = device().allocator()) {
      allocator->deallocate(pointer_to(memory.address), memory.bytes, nullptr);
    } else {
      operator delete(pointer_to(memory.address), tensor_alignment);
    }
  }

  void upload(Address address, std::span<const std::byte> bytes) override {
    std::memcpy(pointer_to(address), bytes.data(), bytes.size());
  }

  void download(Address address, std::span<std::byte> bytes) override {
    synchronize();
    std::memcpy(bytes.data(), pointer_to(address), bytes.size());
  }

  void fill(Address address, std::byte value, std::size_t bytes) override {
    submit([=](HostQueue& /*queue*/) {
      std::memset(pointer_to(address), std::to_integer<int>(value), bytes);
    });
  }

  void copy(Address to, Address from, std::size_t bytes) override {
    submit([=](HostQueue& /*queue*/) { std::memcpy(pointer_to(to), pointer_to(from), bytes); });
  }

  void launch(Program& program, const Launch& launch) override {
    const auto& kernel = static_cast<const NativeKernel&>(program.executable(backend()));
    llvm::SmallVector<std::byte*, 16> tensors;
    for (const PlacedTensor& tensor : launch.tensors) {
      tensors.push_back(pointer_to(tensor.address));
    }
    if (!launch.is_captured) { // This way allocates nothing.
      run(kernel, {launch.cubes, tensors, launch.scalars});
      return note_writes(*this, program, launch);
    }
    submit([kept = program.shared_from_this(), &kernel, tensors, cubes = launch.cubes,
            outputs = outputs_of(program, launch),
            scalars = std::vector(launch.scalars.begin(), launch.scalars.end())](HostQueue& queue) {
      static_cast<CpuQueue&>(queue).run(kernel, {cubes, tensors, scalars});
      for (const std::shared_ptr<Storage>& output : outputs) {
        output->note_write(queue);
      }
    });
  }

private:
  [[nodiscard]] CpuBackend& device() const { return static_cast<CpuBackend&>(backend()); }

  /// One at a time, since threads that share a stream also share its scratch memory.
  void run(const NativeKernel& kernel, const Arguments& arguments) {
    faults()->with_slot([&](FaultSlot& slot, StreamPosition offset) {
      auto& own = static_cast<HostFaultSlot&>(slot);
      own.set_offset(offset);
      run_cubes(kernel, arguments, device().pool(), own);
    });
  }
};

std::shared_ptr<Queue> CpuBackend::make_queue() {
  return std::make_shared<CpuQueue>(shared_from_this(), std::make_shared<StreamFaults>(faults_));
}

class LlvmToolchain final : public Toolchain {
public:
  [[nodiscard]] ToolchainInfo info() const override {
    return {.source_extension = "ll", .binary_extension = "o", .has_ptx = false};
  }
  [[nodiscard]] bool is_installed() const override { return Jit::is_installed(); }

  [[nodiscard]] GeneratedSource generate(const Function& function,
                                         const Signature& signature) const override {
    const JitCall call;
    return {.text = Jit::get().lower(function, signature)};
  }
  [[nodiscard]] std::string cache_key(const CompileJob& job) const override {
    return digest({job.source, Jit::get().host().identity});
  }
  [[nodiscard]] Binary compile(const CompileJob& job) const override {
    const JitCall call;
    return {.code = Jit::get().compile(job.source)};
  }
};

} // namespace

const Toolchain& toolchain() {
  static constexpr LlvmToolchain instance;
  return instance;
}

std::shared_ptr<Backend> open(const DeviceOptions& options) {
  Target target = Target::named("cpu");
  target.multiprocessors = thread_count(options);
  const Host& host = Jit::get().host();
  target.vector_bytes = host.vector_bytes;
  target.vector_registers = host.vector_registers;
  target.has_bf16_dot = host.has_bf16_dot;
  return std::make_shared<CpuBackend>(
      DeviceInfo{.name = "cpu",
                 .description = fmt::format("{}, {} {}", host.name, target.multiprocessors,
                                            target.multiprocessors == 1 ? "thread" : "threads"),
                 .target = target,
                 .is_timed = true,
                 .cache_bytes =
                     static_cast<std::size_t>(std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), 0L))},
      options.allocator);
}

} // namespace kiln::detail::cpu
