// Threads claim runs of cubes from counters. Each thread has a workspace, which holds a cube's
// shared memory and what its units keep across a barrier.
#include "runtime/src/backends/cpu/run.hpp"

#include "ir/src/default_float_environment.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/backends/cpu/jit_call.hpp"
#include "runtime/src/device/fault_site.hpp"
#include "runtime/src/device/printing.hpp"

#include <list>

namespace kiln::detail::cpu {
namespace {

using native::Ending;
using native::LaunchBlock;
using native::Start;

/// A thread takes about this many runs of cubes, so that a slow one holds up little.
constexpr std::int64_t claims_per_thread = 32;
/// A thread with only waiting cubes starts another after this many rounds, in case they wait for
/// it. Mostly they wait for an earlier one on another thread, and then that would not help.
constexpr int patience = 256;
/// Or one for each of the device's threads, if that is more, since the caller may be left alone.
constexpr int most_cubes_per_thread = 32;

/// Untouched pages cost nothing, and the allocator gives a thread the same memory again.
class CubeMemory {
public:
  explicit CubeMemory(const NativeKernel& kernel)
      : memory_(operator new(kernel.code.needs.workspace_bytes, alignment, std::nothrow)) {}
  CubeMemory(const CubeMemory&) = delete;
  CubeMemory& operator=(const CubeMemory&) = delete;
  ~CubeMemory() { operator delete(memory_, alignment); }

  /// Null if there was no memory.
  [[nodiscard]] std::byte* get() const { return static_cast<std::byte*>(memory_); }

private:
  static constexpr std::align_val_t alignment{native::workspace_alignment};

  void* memory_;
};

class Run : LaunchBlock {
public:
  Run(const NativeKernel& kernel, const Arguments& arguments, HostFaultSlot& faults)
      : LaunchBlock{.tensors = arguments.tensors.data(),
                    .scalars = arguments.scalars.data(),
                    .cubes = {arguments.cubes.x, arguments.cubes.y, arguments.cubes.z},
                    .report_fault = on_fault,
                    .print = on_print},
        kernel_(kernel), faults_(faults), count_(arguments.cubes.count()),
        shares_(polls() ? 1 : std::min<std::int64_t>(threads(), count_)) {
    for (std::int64_t i = 0; Share & share : shares_) {
      share.next = start_of_share(i);
      share.end = start_of_share(++i);
    }
  }

  /// One thread's part. A thread that gets no workspace leaves the cubes to the others.
  void work(int thread) {
    const DefaultFloatEnvironment environment;
    polls() ? take_turns() : run_through(thread);
  }

  [[nodiscard]] bool is_complete() const {
    return std::ranges::all_of(shares_, [](const Share& share) { return share.next >= share.end; });
  }

private:
  /// Consecutive cubes. Cubes that may wait for each other must start in order, so they are one.
  struct alignas(native::workspace_alignment) Share {
    std::atomic<std::int64_t> next = 0;
    std::int64_t end = 0;
  };

  [[nodiscard]] int threads() const { return kernel_.function.header.target.multiprocessors; }
  [[nodiscard]] bool polls() const { return kernel_.code.needs.polls != 0; }
  [[nodiscard]] std::int64_t start_of_share(std::int64_t i) const {
    const auto [each, extra] = std::div(count_, std::ssize(shares_));
    return (i * each) + std::min(i, extra);
  }

  /// A thread starts with its own share, whose memory its cache may hold from the last launch. Then
  /// it helps with the others.
  void run_through(std::size_t thread) {
    const std::int64_t length = std::max<std::int64_t>(count_ / (threads() * claims_per_thread), 1);
    const CubeMemory workspace(kernel_);
    for (std::size_t i = 0; i < shares_.size() && workspace.get() != nullptr; ++i) {
      Share& share = shares_[(thread + i) % shares_.size()];
      for (std::int64_t first = 0; (first = share.next.fetch_add(length)) < share.end;) {
        kernel_.code.entry(this, workspace.get(), first, std::min(first + length, share.end),
                           Start::Afresh);
      }
    }
  }

  struct Resident {
    explicit Resident(const NativeKernel& kernel) : workspace(kernel) {}

    CubeMemory workspace;
    std::int64_t cube = 0;
    Start start = Start::Afresh;
  };

  /// A cube that polls may wait for any other, so the thread keeps several going.
  void take_turns() {
    std::list<Resident> residents;
    int fruitless_rounds = 0;
    while (!residents.empty() || admit(residents)) {
      const std::size_t ended = residents.remove_if([&](Resident& resident) {
        return kernel_.code.entry(this, resident.workspace.get(), resident.cube, resident.cube + 1,
                                  std::exchange(resident.start, Start::WhereItPaused)) ==
               Ending::Finished;
      });
      fruitless_rounds = ended == 0 ? fruitless_rounds + 1 : 0;
      if (fruitless_rounds == patience) {
        fruitless_rounds = 0;
        if (std::ssize(residents) == std::max(most_cubes_per_thread, threads()) ||
            !admit(residents)) {
          std::this_thread::yield();
        }
      }
    }
  }

  bool admit(std::list<Resident>& residents) {
    Resident& resident = residents.emplace_back(kernel_);
    resident.cube = resident.workspace.get() == nullptr ? count_ : shares_.front().next++;
    if (resident.cube < count_) {
      return true;
    }
    residents.pop_back();
    return false;
  }

  static void on_fault(const LaunchBlock* launch, std::int64_t instruction, std::int64_t cube,
                       std::int64_t unit, std::int64_t index, std::int64_t start,
                       std::int64_t length) noexcept {
    const Run& run = *static_cast<const Run*>(launch);
    if (run.faults_.is_full()) {
      return;
    }
    const Function& function = run.kernel_.function;
    const auto id = static_cast<ValueId>(instruction);
    const Instruction& faulty = function[id];
    CheckSite check{.instruction = id, .subject = CheckSite::Subject::Assertion, .dtype = boolean};
    if (faulty.op != Op::Assert) {
      check.subject =
          is_checked(faulty) ? CheckSite::Subject::Subscript : CheckSite::Subject::Divisor;
      check.dtype = function.lowered(function[faulty.operands[1]].type.dtype);
    }
    run.faults_.offer(
        FaultSite(function, check).error(function.header.name, {cube, unit, index, start, length}));
  }

  static void on_print(const LaunchBlock* launch, std::int64_t instruction,
                       const std::uint64_t* lanes) noexcept {
    const Function& function = static_cast<const Run*>(launch)->kernel_.function;
    write_printed(printed_line(function, function[static_cast<ValueId>(instruction)],
                               [&](ValueId /*operand*/, int /*lane*/) { return *lanes++; }));
  }

  const NativeKernel& kernel_;
  HostFaultSlot& faults_;
  std::int64_t count_;
  std::vector<Share> shares_;
};

} // namespace

NativeKernel::~NativeKernel() {
  if (ExitGuard::is_exiting()) { // LLVM's statics may be gone.
    return;
  }
  try {
    const JitCall call;
    Jit::get().unload(code);
  } catch (const Error&) { // NOLINT(bugprone-empty-catch): the exit has begun meanwhile.
  }
}

void run_cubes(const NativeKernel& kernel, const Arguments& arguments, ThreadPool& pool,
               HostFaultSlot& faults) {
  Run run(kernel, arguments, faults);
  if (arguments.cubes.count() == 1) {
    run.work(0);
  } else {
    pool.share([&](int thread) { run.work(thread); });
  }
  if (!run.is_complete()) {
    fail(ErrorKind::OutOfMemory,
         "cannot allocate the {} bytes in which a thread runs a cube; free some memory, or use "
         "smaller arrays",
         kernel.code.needs.workspace_bytes);
  }
}

} // namespace kiln::detail::cpu
