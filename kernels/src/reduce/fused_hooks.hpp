// The ReduceArgs behind FusedArgs. Both sides look contiguous, so a subscript is a position in
// row-major order, from which each operand finds its own offset.
#pragma once

#include "kernels/src/map/fusion.hpp"

#include <kiln/kernels/tensor_args.hpp>

namespace kiln::detail {

struct FusedInput {
  /// Any tensor of the shape that is reduced.
  In<Number> shape;
  FusedLoad load;
};

struct FusedOutput {
  FusedStore store;
  /// The input's axes that it has.
  Dims kept;
};

class FusedHooks final : public TensorArgsOf<FusedInput, FusedOutput> {
public:
  Number expand_read_input(Scope& s, const State& state, const Int& position) const override;
  Number expand_read_output(Scope& s, const State& state, const Int& position) const override;
  void expand_write_output(Scope& s, const State& state, const Int& position,
                           const Number& value) const override;

  Int expand_rank_output(Scope& s, const State& state) const override;
  Int expand_shape_output(Scope& s, const State& state, int axis) const override;
  Int expand_stride_input(Scope& s, const State& state, int axis) const override;
  Int expand_stride_output(Scope& s, const State& state, int axis) const override;
  int expand_vector_size_input(Scope& s, const State& state) const override;
  int expand_vector_size_output(Scope& s, const State& state) const override;
};

} // namespace kiln::detail
