// Learns a problem from a user's hooks and steps, by expanding each once in a probe.
#pragma once

#include "kernels/src/reduce/problem.hpp"

namespace kiln::detail {

/// The dtype that `finish` gives for an input of this one.
StorageType natural_dtype(const Target& target, const Reduction& reduction, StorageType input);

/// Sets a problem's `result` and `partial_bytes`, and adds a user's own steps to its fingerprint.
void survey_steps(const Target& target, const Reduction& reduction, ReduceProblem& problem);

/// What the hooks say with these arguments. Throws if they contradict each other, or the axes.
ReduceProblem survey_hooks(const Target& target, std::string_view operation,
                           const ReduceOperands& operands, const Dims& axes);

} // namespace kiln::detail
