// The seam between the reduction engine and where its data lives.
#pragma once

#include <kiln/frontend/parameters.hpp>
#include <kiln/frontend/scope.hpp>

#include <functional>
#include <memory>

namespace kiln {

/// How a reduction reads its input and writes its output. `Input` and `Output` are a kernel's
/// parameters, such as structs of handles, and `State` is what the hooks share.
///
/// Each side looks like a strided tensor whose vectors lie along its last axis. A subscript counts
/// vectors: it is the sum of each coordinate times its stride, over the vector size. The host
/// computes the lengths, the rank, the shape and the strides too, so those cannot load. A unit may
/// read a subscript twice, and no hook may wait for another unit.
template <class I, class O, class S> class ReduceArgs {
public:
  using Input = I;
  using Output = O;
  using State = S;

  virtual ~ReduceArgs() = default;

  /// Runs once in each unit, before the others.
  virtual State expand_init_state(Scope& s, const Input& input, const Output& output) const = 0;

  /// One vector. Its dtype is the one that is reduced.
  virtual Number expand_read_input(Scope& s, const State& state, const Int& subscript) const = 0;
  /// One vector, to accumulate into. Its dtype is the one that results are written in.
  virtual Number expand_read_output(Scope& s, const State& state, const Int& subscript) const = 0;
  /// Each vector of the output is written once.
  virtual void expand_write_output(Scope& s, const State& state, const Int& subscript,
                                   const Number& value) const = 0;

  /// The vectors that the shape holds.
  virtual Int expand_len_input(Scope& s, const State& state) const = 0;
  virtual Int expand_len_output(Scope& s, const State& state) const = 0;
  /// The vectors from the lowest subscript to the highest. Strides that reach further are refused.
  virtual Int expand_buffer_len_input(Scope& s, const State& state) const = 0;
  virtual Int expand_buffer_len_output(Scope& s, const State& state) const = 0;
  /// The output has the axes that are kept, or all of them, with an extent of 1 for the others.
  virtual Int expand_rank_input(Scope& s, const State& state) const = 0;
  virtual Int expand_rank_output(Scope& s, const State& state) const = 0;
  /// In elements.
  virtual Int expand_shape_input(Scope& s, const State& state, int axis) const = 0;
  virtual Int expand_shape_output(Scope& s, const State& state, int axis) const = 0;
  /// In elements.
  virtual Int expand_stride_input(Scope& s, const State& state, int axis) const = 0;
  virtual Int expand_stride_output(Scope& s, const State& state, int axis) const = 0;
  /// The lanes of each read or write.
  virtual int expand_vector_size_input(Scope& s, const State& state) const = 0;
  virtual int expand_vector_size_output(Scope& s, const State& state) const = 0;
};

namespace detail {

/// One side of a ReduceArgs with its State, whatever their types. The routines see nothing else.
struct ReduceSide {
  std::function<Number(const Int&)> read;
  std::function<Int()> len;
  std::function<Int()> buffer_len;
  std::function<Int()> rank;
  std::function<Int(int)> shape;
  std::function<Int(int)> stride;
  std::function<int()> vector_size;
};

struct ReduceView {
  ReduceSide input;
  ReduceSide output;
  std::function<void(const Int&, const Number&)> write;
};

/// `s` and `args` outlive the result.
template <class I, class O, class S>
ReduceView view_of(Scope& s, const ReduceArgs<I, O, S>& args, const S& state) {
  using Args = ReduceArgs<I, O, S>;
  const auto bound = [&](auto hook) {
    return
        [&s, &args, &state, hook](const auto&... rest) { return (args.*hook)(s, state, rest...); };
  };
  return {.input = {bound(&Args::expand_read_input), bound(&Args::expand_len_input),
                    bound(&Args::expand_buffer_len_input), bound(&Args::expand_rank_input),
                    bound(&Args::expand_shape_input), bound(&Args::expand_stride_input),
                    bound(&Args::expand_vector_size_input)},
          .output = {bound(&Args::expand_read_output), bound(&Args::expand_len_output),
                     bound(&Args::expand_buffer_len_output), bound(&Args::expand_rank_output),
                     bound(&Args::expand_shape_output), bound(&Args::expand_stride_output),
                     bound(&Args::expand_vector_size_output)},
          .write = bound(&Args::expand_write_output)};
}

/// The launch arguments of a ReduceArgs, whatever their types.
struct ReduceOperands {
  /// The second view is of the same input in wider vectors, if there is one.
  using Use = std::function<void(const ReduceView&, const ReduceView*)>;

  std::function<void(KernelArguments&)> collect;
  /// Declares the kernel's last parameters, and hands their views to `use`.
  std::function<void(Declarer&, Scope&, const Use& use)> expand;
};

/// What it is given outlives the result.
template <class I, class O, class S>
ReduceOperands operands_of(const ReduceArgs<I, O, S>& args, const ArgumentFor<I>& input,
                           const ArgumentFor<O>& output, const ArgumentFor<I>* wide = nullptr) {
  const auto collect = [&, wide](KernelArguments& arguments) {
    Parameter<I>::collect(arguments, input);
    Parameter<O>::collect(arguments, output);
    if (wide != nullptr) {
      Parameter<I>::collect(arguments, *wide);
    }
  };
  const auto expand = [&, wide](Declarer& declarer, Scope& s, const ReduceOperands::Use& use) {
    const I from = Parameter<I>::declare(declarer, input);
    const O to = Parameter<O>::declare(declarer, output);
    if (wide == nullptr) {
      return use(view_of(s, args, args.expand_init_state(s, from, to)), nullptr);
    }
    const S wide_state = args.expand_init_state(s, Parameter<I>::declare(declarer, *wide), to);
    const ReduceView wide_view = view_of(s, args, wide_state);
    use(view_of(s, args, args.expand_init_state(s, from, to)), &wide_view);
  };
  return {.collect = collect, .expand = expand};
}

} // namespace detail
} // namespace kiln
