// Reads strategies, and hands those that force nothing to the autotuner.
#include "kernels/src/strategy.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/pinned_revision.hpp"
#include "runtime/src/bundle/attempt.hpp"
#include "runtime/src/compile/compiler.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

namespace kiln::detail {
namespace {

bool forces_nothing(std::string_view strategy) { return strategy.empty() || strategy == autotune; }

bool may_fall_back(const Device& device, std::string_view strategy) {
  return Access::state(device).compiler().has_only_bundles() &&
         (forces_nothing(strategy) || strategy == heuristic);
}

/// Whether `setting` is "KNOB=N", for a knob that has no value yet.
bool set_knob(llvm::StringRef setting, std::initializer_list<Knob> knobs) {
  const auto [name, digits] = setting.split('=');
  const auto* knob = std::ranges::find(knobs, std::string_view(name.trim()), &Knob::name);
  std::int64_t number = 0;
  if (knob == knobs.end() || knob->value->has_value() || digits.trim().getAsInteger(10, number) ||
      number < 1 || number > largest_knob) {
    return false;
  }
  *knob->value = number;
  return true;
}

} // namespace

std::optional<std::size_t> parse_strategy(std::string_view operation, std::string_view text,
                                          std::initializer_list<std::string_view> routines,
                                          std::initializer_list<Knob> knobs) {
  llvm::SmallVector<llvm::StringRef, 8> parts;
  llvm::StringRef(text).split(parts, ',');
  const std::string_view name = parts.front().trim();
  const auto* routine = std::ranges::find(routines, name);
  if (text == general_strategy) {
    return std::nullopt;
  }
  if (name == autotune || name == general_strategy) {
    fail(ErrorKind::InvalidArgument, "{} cannot take {}; write {} alone, or the knobs after {}",
         operation, quote(text), name, heuristic);
  }
  if (routine == routines.end() && name != heuristic) {
    fail(ErrorKind::InvalidArgument, "{} has no strategy {}; write {}, {}, {} or one of {}",
         operation, quote(text), autotune, heuristic, general_strategy, fmt::join(routines, ", "));
  }
  for (const llvm::StringRef setting : llvm::drop_begin(parts)) {
    if (!set_knob(setting, knobs)) {
      fail(ErrorKind::InvalidArgument,
           "{} cannot take {} in its strategy; write KNOB=N at most once for each of {}, with N "
           "from 1 to {}",
           operation, quote(std::string_view(setting)),
           fmt::join(llvm::map_range(knobs, [](const Knob& knob) { return knob.name; }), ", "),
           largest_knob);
    }
  }
  return routine == routines.end() ? std::nullopt
                                   : std::optional<std::size_t>(routine - routines.begin());
}

Autotuner library_tuner(std::string_view family, std::string operation,
                        std::vector<std::string> candidates, AutotunerOptions options) {
  options.revision = pinned_revision(family);
  return {std::move(operation), std::move(candidates), std::move(options)};
}

void refuse_strategy(std::string_view strategy, std::string_view problem, std::string_view reason) {
  fail(ErrorKind::InvalidArgument, "the strategy {} does not fit {}: {}", quote(strategy), problem,
       reason);
}

void run_strategy(const Autotuner& tuner, std::string_view strategy, const Stream& stream,
                  const TuningKey& key, std::span<const Tensor> outputs,
                  const Autotuner::Launcher& launch, GeneralPlan general) {
  const auto launch_general = [&] { as_general_plan([&] { general(Forms::Fitting); }); };
  const auto launch_chosen = [&] {
    if (forces_nothing(strategy)) {
      tuner.run(stream, key, outputs, launch,
                strategy.empty() ? Tuning::IfSwitchedOn : Tuning::Always);
    } else if (strategy == general_strategy) {
      launch_general();
    } else {
      launch(stream, strategy, outputs);
    }
  };
  if (!may_fall_back(stream.device(), strategy)) {
    launch_chosen();
  } else if (const std::shared_ptr<Program> missing = attempt(launch_chosen);
             missing != nullptr && attempt(launch_general) != nullptr) {
    report_missing(*missing);
  }
  if (Access::state(stream.device()).compiler().is_building()) {
    as_general_plan([&] { general(Forms::All); });
  }
}

std::string describe_strategy(const Autotuner& tuner, std::string_view strategy,
                              const Device& device, const TuningKey& key,
                              const std::function<std::string(std::string_view)>& describe) {
  if (strategy == general_strategy) {
    return "general, whose kernels serve every size";
  }
  const char* otherwise =
      may_fall_back(device, strategy) ? "; or general, if no bundle has that" : "";
  if (!forces_nothing(strategy)) {
    return describe(strategy) + otherwise;
  }
  try {
    return describe(tuner.choice(device, key)) + otherwise;
  } catch (const Error&) { // The winner is another problem's, and does not fit this one.
    return describe(tuner.candidates().front()) + otherwise;
  }
}

} // namespace kiln::detail
