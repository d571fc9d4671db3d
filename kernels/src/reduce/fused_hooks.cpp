// Computes as it reads, and again as it writes.
#include "kernels/src/reduce/fused_hooks.hpp"

#include <kiln/frontend/casts.hpp>

namespace kiln::detail {

Number FusedHooks::expand_read_input(Scope& s, const State& state, const Int& position) const {
  return state.input.load.apply(s, state.input.load.inputs.read(position));
}

Number FusedHooks::expand_read_output(Scope& /*s*/, const State& state, const Int& position) const {
  const FusedStore& store = state.output.store;
  const Sink& sink = store.sinks.front();
  const Source old{In<Number>(sink.tensor.value()), std::nullopt, std::nullopt, sink.transfer};
  return cast(store.extras.traversal.at(position).read(old), store.dtype);
}

void FusedHooks::expand_write_output(Scope& s, const State& state, const Int& position,
                                     const Number& value) const {
  state.output.store.write(s, position, value, state.output.store.extras.read(position));
}

Int FusedHooks::expand_rank_output(Scope& s, const State& state) const {
  return s.constant(state.output.kept.size(), index_type);
}

Int FusedHooks::expand_shape_output(Scope& s, const State& state, int axis) const {
  return expand_shape_input(s, state, static_cast<int>(state.output.kept[axis]));
}

Int FusedHooks::expand_stride_input(Scope& s, const State& state, int axis) const {
  if (axis == state.input.shape.rank() - 1) {
    return s.constant(1, index_type);
  }
  const Int inner = expand_stride_input(s, state, axis + 1);
  return inner * expand_shape_input(s, state, axis + 1);
}

Int FusedHooks::expand_stride_output(Scope& s, const State& state, int axis) const {
  if (axis == state.output.kept.size() - 1) {
    return s.constant(1, index_type);
  }
  const Int inner = expand_stride_output(s, state, axis + 1);
  return inner * expand_shape_output(s, state, axis + 1);
}

int FusedHooks::expand_vector_size_input(Scope& /*s*/, const State& state) const {
  return state.input.load.function.lanes();
}

int FusedHooks::expand_vector_size_output(Scope& /*s*/, const State& state) const {
  return state.output.store.extras.traversal.lanes;
}

} // namespace kiln::detail
