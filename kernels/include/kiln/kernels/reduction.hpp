// What a reduction computes: one of the library's operations, or a user's own.
#pragma once

#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>
#include <kiln/runtime/plan.hpp>

#include <functional>
#include <memory>

namespace kiln {

/// What the hooks of a ReduceArgs move. All four may differ.
struct ReduceDType {
  StorageType input;
  int input_vector_size;
  StorageType output;
  int output_vector_size;
};

/// The library's own. `<kiln/kernels/reduce.hpp>` says what each computes.
enum class ReduceOp : std::uint8_t {
  Sum,
  Prod,
  Mean,
  Min,
  Max,
  MaxAbs,
  ArgMin,
  ArgMax,
  Any,
  All,
  Var,
  LogSumExp
};

/// A user's own, whose partial results are a `Partial`: a handle, or a struct of handles. Every
/// value that the steps take or give is a scalar.
template <class Partial> struct ReduceSteps {
  /// The partial result of no elements.
  std::function<Partial(Scope& s, const ReduceDType& dtype)> identity;
  /// That of one element, whose position counts the reduced axes in row-major order. If `Partial`
  /// is a handle, it may be left out, and the element is cast to the identity's dtype.
  std::function<Partial(const Number& element, const Int& position)> prepare{};
  /// It must be associative and commutative.
  std::function<Partial(const Partial& a, const Partial& b)> combine;
  /// The result of `count` elements, which is then cast to the output's dtype. If `Partial` is a
  /// handle, it may be left out.
  std::function<Number(const Partial& total, const Int& count)> finish{};
};

namespace detail {

/// Steps on the fields of a partial result. Those that were left out are empty.
using FieldSteps = ReduceSteps<Fields>;

template <class Partial> FieldSteps on_fields(const ReduceSteps<Partial>& steps) {
  const auto wrap = [](const auto& step, const auto& wrapper) {
    return step ? std::function(wrapper) : nullptr;
  };
  return {.identity = wrap(steps.identity,
                           [step = steps.identity](Scope& s, const ReduceDType& dtype) {
                             return flatten(step(s, dtype), {});
                           }),
          .prepare = wrap(steps.prepare,
                          [step = steps.prepare](const Number& element, const Int& position) {
                            return flatten(step(element, position), {});
                          }),
          .combine = wrap(steps.combine,
                          [step = steps.combine](const Fields& a, const Fields& b) {
                            return flatten(step(unflatten<Partial>(a), unflatten<Partial>(b)), {});
                          }),
          .finish =
              wrap(steps.finish, [step = steps.finish](const Fields& total, const Int& count) {
                return step(unflatten<Partial>(total), count);
              })};
}

struct ReductionAccess;

} // namespace detail

/// Either kind. A user's own is keyed by what its steps compute at each call, so they may capture.
class KILN_API Reduction {
public:
  Reduction(ReduceOp op) : op_(op) {}
  template <class Partial>
  Reduction(const ReduceSteps<Partial>& steps)
      : steps_(std::make_shared<detail::FieldSteps>(detail::on_fields(steps))) {}

  /// What a user's steps compute is known only once they have been expanded.
  void add_to(CallKey& key) const { steps_ ? key.forbid_reuse() : key.add_value(op_); }

private:
  friend struct detail::ReductionAccess;

  ReduceOp op_{};
  /// Null for the library's own.
  std::shared_ptr<const detail::FieldSteps> steps_;
};

} // namespace kiln
