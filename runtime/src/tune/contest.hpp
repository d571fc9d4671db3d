// Tunes one problem: compiles the candidates, checks them, and races those that are left.
#pragma once

#include <kiln/runtime/autotuner.hpp>

namespace kiln::detail {

/// Completes a report that has only its operation, its key and its trials' candidates. It waits for
/// `stream`, and leaves the outputs as they are. Throws what the first candidate throws.
TuningReport hold_contest(const Stream& stream, TuningReport blank, std::span<const Tensor> outputs,
                          const Autotuner::Launcher& launch, const AutotunerOptions& options);

} // namespace kiln::detail
