// What each reduction must give, by a plain loop.
#pragma once

#include "tests/support/fixtures.hpp"

namespace kiln::test {

inline constexpr std::array all_reduce_ops{ReduceOp::Sum,    ReduceOp::Prod,   ReduceOp::Mean,
                                           ReduceOp::Min,    ReduceOp::Max,    ReduceOp::MaxAbs,
                                           ReduceOp::ArgMin, ReduceOp::ArgMax, ReduceOp::Any,
                                           ReduceOp::All,    ReduceOp::Var,    ReduceOp::LogSumExp};

/// Of row-major `values`: each output's elements, in row-major order too. No axes stand for all.
std::vector<Values> rows_of(const Values& values, const Dims& shape, const Dims& axes);

Real reduced(ReduceOp op, const Values& row);
Values reduced(ReduceOp op, const Values& values, const Dims& shape, const Dims& axes);

std::vector<KernelReduceStrategy> all_routines();

/// Small integers of both signs with many ties, whose sums are exact in any order.
Values scattered(std::int64_t count);

} // namespace kiln::test
