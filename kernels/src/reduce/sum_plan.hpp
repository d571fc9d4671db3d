// Plans a one-shot sum. Pure host code: a problem and a target in, a plan out.
#pragma once

#include <kiln/kernels/sum.hpp>
#include <kiln/runtime/grid.hpp>

#include <optional>
#include <string>

namespace kiln::detail {

struct SumPlan {
  /// The elements that are read as vectors.
  Tensor body;
  /// For a contiguous input, what lies before the first aligned vector and after the last.
  std::optional<Tensor> head;
  std::optional<Tensor> tail;
  /// Each cube adds one stretch of the body, in which each unit has this many vectors.
  std::int64_t vectors_per_unit;
  Grid grid;
  /// The loads that a unit issues before it waits for any.
  int batch;
};

SumPlan plan_sum(const Target& target, const Tensor& x, const SumStrategy& strategy,
                 std::optional<int> vector_size);

/// One line, which starts with the strategy that forces this plan.
std::string to_string(const SumPlan& plan);

} // namespace kiln::detail
