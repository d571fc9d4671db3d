// Takes a reduction from its strategy to its launch, through the autotuner.
#pragma once

#include "kernels/src/reduce/kernel.hpp"
#include "kernels/src/strategy.hpp"

namespace kiln::detail {

/// Throws if an output may share an element with an input, with another output or with itself.
void refuse_overlap(std::string_view operation, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs);

/// Throws if the options name a dtype that a given output does not have.
void check_out_dtype(const ReduceOptions& options, StorageType output);

/// Throws if the reduction has no result for this problem, or cannot accumulate.
void check_call(const ReduceCall& call);

/// What every reduction's autotuner tries, `heuristic` first.
std::vector<std::string> reduce_candidates();
TuningKey tuning_key(const ReduceCall& call);

/// The operands' `Out` tensors.
std::vector<Tensor> outputs_of(const ReduceOperands& operands);

/// Each takes a strategy as `KernelReduceStrategy::text` gives it.
void run_reduce(const Stream& stream, const ReduceCall& call, std::string_view strategy,
                GeneralPlan general);
std::string describe_reduce(const Device& device, const ReduceCall& call,
                            std::string_view strategy);

} // namespace kiln::detail
