// The ReduceArgs of plain tensors, which is also the base of most others.
#pragma once

#include <kiln/kernels/reduce_args.hpp>

namespace kiln {
namespace detail {

/// The parameter itself if it is a tensor, or else its first field.
template <class P> ir::Value first_tensor(const P& parameter) {
  if constexpr (std::is_aggregate_v<P>) {
    return visit_fields(parameter,
                        [](const auto& first, const auto&...) { return first_tensor(first); });
  } else if constexpr (is_sequence<P>) {
    return first_tensor(parameter.front());
  } else {
    return parameter.value();
  }
}

using AxisHook = std::function<Int(int)>;

KILN_API Int expand_vector_count(const Int& rank, const AxisHook& shape, int lanes);
KILN_API Int expand_vector_span(const Int& rank, const AxisHook& shape, const AxisHook& stride,
                                int lanes);

} // namespace detail

/// The State of a TensorArgsOf.
template <class Input, class Output> struct TensorState {
  Input input;
  Output output;
};

/// Every hook, for an `I` and an `O` that are tensors, or structs whose first field is one. The
/// lengths follow from the other hooks, so a class that overrides a shape leaves them alone.
template <class I, class O = Out<Number>>
class TensorArgsOf : public ReduceArgs<I, O, TensorState<I, O>> {
public:
  using State = TensorState<I, O>;

  State expand_init_state(Scope& /*s*/, const I& input, const O& output) const override {
    return {input, output};
  }

  Number expand_read_input(Scope& /*s*/, const State& state, const Int& subscript) const override {
    return source(state)[subscript];
  }
  Number expand_read_output(Scope& /*s*/, const State& state, const Int& subscript) const override {
    return target(state)[subscript];
  }
  void expand_write_output(Scope& /*s*/, const State& state, const Int& subscript,
                           const Number& value) const override {
    target(state)[subscript] = value;
  }

  Int expand_len_input(Scope& s, const State& state) const override {
    const Int rank = this->expand_rank_input(s, state);
    return detail::expand_vector_count(
        rank, [&](int axis) { return this->expand_shape_input(s, state, axis); },
        this->expand_vector_size_input(s, state));
  }
  Int expand_len_output(Scope& s, const State& state) const override {
    const Int rank = this->expand_rank_output(s, state);
    return detail::expand_vector_count(
        rank, [&](int axis) { return this->expand_shape_output(s, state, axis); },
        this->expand_vector_size_output(s, state));
  }

  Int expand_buffer_len_input(Scope& s, const State& state) const override {
    const Int rank = this->expand_rank_input(s, state);
    return detail::expand_vector_span(
        rank, [&](int axis) { return this->expand_shape_input(s, state, axis); },
        [&](int axis) { return this->expand_stride_input(s, state, axis); },
        this->expand_vector_size_input(s, state));
  }
  Int expand_buffer_len_output(Scope& s, const State& state) const override {
    const Int rank = this->expand_rank_output(s, state);
    return detail::expand_vector_span(
        rank, [&](int axis) { return this->expand_shape_output(s, state, axis); },
        [&](int axis) { return this->expand_stride_output(s, state, axis); },
        this->expand_vector_size_output(s, state));
  }

  Int expand_rank_input(Scope& s, const State& state) const override {
    return s.constant(source(state).rank(), index_type);
  }
  Int expand_rank_output(Scope& s, const State& state) const override {
    return s.constant(target(state).rank(), index_type);
  }

  Int expand_shape_input(Scope& /*s*/, const State& state, int axis) const override {
    return source(state).shape(axis);
  }
  Int expand_shape_output(Scope& /*s*/, const State& state, int axis) const override {
    return target(state).shape(axis);
  }

  Int expand_stride_input(Scope& /*s*/, const State& state, int axis) const override {
    return source(state).stride(axis);
  }
  Int expand_stride_output(Scope& /*s*/, const State& state, int axis) const override {
    return target(state).stride(axis);
  }

  int expand_vector_size_input(Scope& /*s*/, const State& state) const override {
    return source(state).vector_size();
  }
  int expand_vector_size_output(Scope& /*s*/, const State& state) const override {
    return target(state).vector_size();
  }

private:
  static In<Number> source(const State& state) {
    return In<Number>(detail::first_tensor(state.input));
  }
  static Out<Number> target(const State& state) {
    return Out<Number>(detail::first_tensor(state.output));
  }
};

/// One tensor in, and one out, each in the vectors that its argument has.
using TensorArgs = TensorArgsOf<In<Number>>;

} // namespace kiln
