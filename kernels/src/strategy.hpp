// Strategies as text, and the step from a strategy to the plan that runs.
//
// A strategy is "", "autotune", "heuristic", "general", or a routine with some knobs:
// "cube,units=512". The planner chooses each knob that is left out.
#pragma once

#include <kiln/runtime/autotuner.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <initializer_list>
#include <optional>
#include <string_view>

namespace kiln::detail {

/// The planner's own choice, whatever has been tuned. It is each Autotuner's first candidate.
inline constexpr std::string_view heuristic = "heuristic";
inline constexpr std::string_view autotune = "autotune";
inline constexpr std::string_view general_strategy = "general";

/// An operation's general plan is a closed set of kernels, its forms, whose source depends on the
/// operation and its dtypes alone. Each problem fits one of them.
enum class Forms : std::uint8_t {
  Fitting, ///< Launch the one for this call.
  All,     ///< Launch each, on tensors of no account, so that a BundleBuilder's device sees them.
};
using GeneralPlan = llvm::function_ref<void(Forms)>;

/// Far beyond any knob's use, and small enough for a planner to multiply.
inline constexpr std::int64_t largest_knob = std::int64_t{1} << 30;

/// A number that a strategy may force, and where to put it.
struct Knob {
  std::string_view name;
  std::optional<std::int64_t>* value;
};

/// Reads "ROUTINE[,KNOB=N]...", and gives the routine's position among `routines`, or nothing for
/// `heuristic`, which takes knobs too. Throws, with what `operation` takes, if the text is neither.
std::optional<std::size_t> parse_strategy(std::string_view operation, std::string_view text,
                                          std::initializer_list<std::string_view> routines,
                                          std::initializer_list<Knob> knobs);

/// An Autotuner whose stored winners go stale when its family's pins change.
Autotuner library_tuner(std::string_view family, std::string operation,
                        std::vector<std::string> candidates, AutotunerOptions options = {});

/// Throws that a forced strategy cannot serve a problem.
[[noreturn]] void refuse_strategy(std::string_view strategy, std::string_view problem,
                                  std::string_view reason);

/// Launches the strategy itself if it forces a plan, and else the tuner's choice. Where the choice
/// is the library's, and the device has only bundles that lack its kernels, the general plan runs.
void run_strategy(const Autotuner& tuner, std::string_view strategy, const Stream& stream,
                  const TuningKey& key, std::span<const Tensor> outputs,
                  const Autotuner::Launcher& launch, GeneralPlan general);

/// What `describe` says of the strategy that `run_strategy` would launch without tuning.
std::string describe_strategy(const Autotuner& tuner, std::string_view strategy,
                              const Device& device, const TuningKey& key,
                              const std::function<std::string(std::string_view)>& describe);

} // namespace kiln::detail
