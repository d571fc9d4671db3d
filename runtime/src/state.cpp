// A stream's scratch memory, and a device's programs.
#include "runtime/src/state.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/passes/pipeline.hpp"
#include "ir/src/text/quote.hpp"
#include "runtime/src/access.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/inspect/dump_folder.hpp"
#include "runtime/src/inspect/log.hpp"
#include "runtime/src/inspect/miss.hpp"
#include "runtime/src/layout.hpp"
#include "runtime/src/storage.hpp"
#include "runtime/src/tune/journal.hpp"

#include <llvm/Support/MathExtras.h>

namespace kiln::detail {
namespace {

/// What each stream keeps grows from 256 KiB to 4 MiB. A call that needs more gets memory of its
/// own.
constexpr std::uint64_t least_kept_words = 32768;
constexpr std::int64_t most_kept_words = 524288;

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

} // namespace

Tensor StreamState::allocate(StorageType dtype, const Dims& shape, Contents contents) const {
  if (dtype == index_type) {
    fail(ErrorKind::InvalidArgument, "a tensor cannot hold index; use i32 or i64");
  }
  const std::size_t bytes = static_cast<std::size_t>(element_count(shape)) * size_of(dtype);
  auto storage = std::make_shared<Storage>(queue_, bytes, contents);
  const Address address = storage->address();
  return Access::tensor(std::move(storage), dtype, address, shape, row_major_strides(shape));
}

Tensor StreamState::scratch(std::int64_t words) {
  if (words > most_kept_words || queue_->is_capturing()) {
    return allocate(u64, {words}, Contents::Zeros);
  }
  const std::scoped_lock lock(mutex_);
  if (!scratch_ || scratch_->size() < words) {
    const std::uint64_t kept = llvm::alignTo(std::max<std::int64_t>(words, 1), least_kept_words);
    scratch_ = allocate(u64, {static_cast<std::int64_t>(kept)}, Contents::Zeros);
  }
  return *scratch_;
}

DeviceState::DeviceState(std::shared_ptr<Backend> backend, DeviceOptions options,
                         std::shared_ptr<const Compiler> compiler)
    : backend_(std::move(backend)), options_(std::move(options)), serial_(next_serial()),
      stream_(std::make_shared<StreamState>(backend_->make_queue())),
      compiler_(compiler ? std::move(compiler)
                         : Compiler::open(options_, backend_->info().is_timed)),
      tuning_journal_(std::make_shared<TuningJournal>()) {
  options_.line_info |= is_switched_on("KILN_LINE_INFO");
  options_.autotune |= is_switched_on("KILN_AUTOTUNE");
  options_.deterministic |= is_switched_on("KILN_DETERMINISTIC");
}

Program& DeviceState::program_for(Function function) {
  const Stopwatch stopwatch;
  canonicalize(function);
  const auto program = std::make_shared<Program>(
      std::move(function), compiler_, options_.line_info ? LineTables::On : LineTables::Off);
  if (is_logging()) {
    const std::string time = stopwatch.text();
    log_event("expanded {} for {}, with {} in passes; not in memory: {}",
              quote(program->function().header.name), backend_->info().name, time,
              explain_miss(*program, programs()));
  }
  Program& kept = keep(program);
  if (&kept == program.get() && !kept.is_missing()) {
    dump_stages(Access::compiled(program));
  }
  return kept;
}

Program& DeviceState::keep(const std::shared_ptr<Program>& program) {
  // The same IR from other lines is another program, so that a fault names the right line.
  std::string identity = program->expanded().identity();
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = by_code_.try_emplace(std::move(identity), program.get());
  if (is_new) {
    programs_.push_back(program);
  }
  return *entry->second;
}

std::vector<std::shared_ptr<Program>> DeviceState::programs() {
  const std::scoped_lock lock(mutex_);
  return programs_;
}

} // namespace kiln::detail
