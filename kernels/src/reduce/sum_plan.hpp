// Plans a one-shot sum. Pure host code: a problem and a target in, a plan out.
#pragma once

#include <kiln/kernels/sum.hpp>
#include <kiln/runtime/grid.hpp>

#include <optional>
#include <string>

namespace kiln::detail {

/// Views that hold each of the input's elements once.
struct SumParts {
  /// The elements that are read as vectors.
  Tensor body;
  /// What lies before each row's first aligned vector, and after its last.
  std::optional<Tensor> head{};
  std::optional<Tensor> tail{};
};

struct SumPlan {
  SumParts parts;
  /// Whether the input is one contiguous row.
  bool is_dense;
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
