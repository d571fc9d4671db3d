// Attempts nest, as when the stages of a chain each choose their own plan.
#include "runtime/src/bundle/attempt.hpp"

#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <llvm/Support/SaveAndRestore.h>

namespace kiln::detail {
namespace {

struct ThreadsPlan {
  /// Where the innermost attempt notes its miss.
  std::shared_ptr<Program>* missing = nullptr;
  /// Whether launches only look for their kernels.
  bool is_looking = false;
  bool is_general = false;
};

thread_local ThreadsPlan threads_plan;

bool has_missed() { return threads_plan.missing != nullptr && *threads_plan.missing != nullptr; }

} // namespace

std::shared_ptr<Program> attempt(Launches work) {
  std::shared_ptr<Program> missing = has_missed() ? *threads_plan.missing : nullptr;
  const llvm::SaveAndRestore during(threads_plan.missing, &missing);
  work();
  return missing;
}

void report_missing(Program& program, Location at) {
  if (threads_plan.missing == nullptr) {
    program.compiler().refuse(program.function().header, at);
  }
  if (!has_missed()) {
    *threads_plan.missing = program.shared_from_this();
  }
}

void launch_together(const Device& device, Launches work) {
  if (Access::state(device).compiler().has_only_bundles() && !threads_plan.is_looking) {
    const llvm::SaveAndRestore during(threads_plan.is_looking, true);
    if (const std::shared_ptr<Program> missing = attempt(work)) {
      return report_missing(*missing);
    }
  }
  work();
}

bool admit_launch(Program& program, Location at) {
  if (!program.compiler().has_only_bundles()) {
    return true;
  }
  if (program.is_missing()) {
    report_missing(program, at);
  }
  return !has_missed() && !threads_plan.is_looking;
}

void as_general_plan(Launches work) {
  const llvm::SaveAndRestore during(threads_plan.is_general, true);
  work();
}

bool is_in_general_plan() { return threads_plan.is_general; }

} // namespace kiln::detail
