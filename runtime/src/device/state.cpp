// A device's programs.
#include "runtime/src/device/state.hpp"

#include "ir/src/passes/pipeline.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/plan_cache.hpp"
#include "runtime/src/device/tuning_journal.hpp"
#include "runtime/src/inspect/dump_folder.hpp"
#include "runtime/src/inspect/miss.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/support/log.hpp"

#include <kiln/ir/quote.hpp>

namespace kiln::detail {
namespace {

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

} // namespace

DeviceState::DeviceState(std::shared_ptr<Backend> backend, DeviceOptions options,
                         std::shared_ptr<const Compiler> compiler)
    : backend_(std::move(backend)), options_(std::move(options)), serial_(next_serial()),
      stream_(std::make_shared<StreamState>(backend_->make_queue())),
      compiler_(std::move(compiler)), tuning_journal_(std::make_shared<TuningJournal>()),
      programs_(std::make_shared<ProgramStore>(
          backend_->info().has_memory ? ProgramStore::Keeps::Recent : ProgramStore::Keeps::All)),
      plans_(std::make_unique<PlanCache>()) {
  options_.line_info |= is_switched_on("KILN_LINE_INFO");
  options_.autotune |= is_switched_on("KILN_AUTOTUNE");
  options_.deterministic |= is_switched_on("KILN_DETERMINISTIC");
}

DeviceState::~DeviceState() {
  programs_.reset();
  for (const std::shared_ptr<DeviceObserver>& observer : observers_.alive()) {
    observer->forget(serial_);
  }
}

ProgramLease DeviceState::program_for(Function function) {
  const Stopwatch stopwatch;
  canonicalize(function);
  // Apart from its counts, which the store keeps for a while after it is gone.
  const std::shared_ptr<Program> program = std::make_unique<Program>(
      std::move(function), compiler_, options_.line_info ? LineTables::On : LineTables::Off);
  if (is_logging()) {
    const std::string time = stopwatch.text();
    log_event("expanded {} for {}, with {} in passes; not in memory: {}",
              quote(program->function().header.name), backend_->info().name, time,
              explain_miss(*program, programs()));
  }
  ProgramLease kept = programs_->add(program);
  if (kept == program && !program->is_missing()) {
    dump_stages(Access::compiled(program));
  }
  return kept;
}

} // namespace kiln::detail
