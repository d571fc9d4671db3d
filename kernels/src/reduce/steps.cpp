// The table of reductions, and the completion and checking of a user's own steps.
#include "kernels/src/reduce/steps.hpp"

#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"

#include <kiln/frontend/casts.hpp>

#include <bit>

namespace kiln::detail {
namespace {

// clang-format off
constexpr auto reduction_rows = std::to_array<ReductionTraits>({
  {"sum",       "the sum",                                 ResultRule::Widened},
  {"prod",      "the product",                             ResultRule::Widened},
  {"mean",      "the mean",                                ResultRule::Fractional, 2, false},
  {"min",       "the least element",                       ResultRule::Same,       1, true,  true},
  {"max",       "the greatest element",                    ResultRule::Same,       1, true,  true},
  {"maxabs",    "the greatest magnitude",                  ResultRule::Magnitude,  1, true,  true},
  {"argmin",    "the position of the least element",       ResultRule::Position,   2, false, true},
  {"argmax",    "the position of the greatest element",    ResultRule::Position,   2, false, true},
  {"any",       "whether some element is not zero",        ResultRule::Truth},
  {"all",       "whether no element is zero",              ResultRule::Truth},
  {"var",       "the mean squared distance from the mean", ResultRule::Squared,    5, false},
  {"logsumexp", "log(sum(exp(x)))",                        ResultRule::Fractional, 2},
  {"reduce",    "a user's own",                            ResultRule::Same},
});
// clang-format on

const ReductionTraits& traits_of(ReduceOp op) {
  return reduction_rows.at(static_cast<std::size_t>(op));
}

Fields require_like(const Fields& identity, Fields given, std::string_view step) {
  for (std::size_t i = 0; i < given.size(); ++i) {
    const ir::Type wanted{.dtype = identity[i].type().dtype};
    if (given[i].type() != wanted) {
      throw_error(
          ErrorKind::InvalidKernel, given[i].location(),
          "a reduction's {} gives {}, and must give {}: each step gives scalars of the dtypes "
          "that the identity has",
          step, to_string(given[i].type()), to_string(wanted));
    }
  }
  return given;
}

CompleteSteps complete(const FieldSteps& own, Scope& s, const ReduceDType& dtype) {
  if (!own.identity || !own.combine) {
    throw_error(ErrorKind::InvalidArgument, "a reduction's steps need an identity and a combine");
  }
  const Fields identity = own.identity(s, dtype);
  require_like(identity, identity, "identity");
  if (identity.size() > 1 && !(own.prepare && own.finish)) {
    throw_error(ErrorKind::InvalidArgument,
                "a reduction whose partial result is a struct needs a prepare and a finish");
  }
  CompleteSteps steps{own};
  steps.prepare = [&own, identity](const Number& element, const Int& position) {
    return own.prepare ? require_like(identity, own.prepare(element, position), "prepare")
                       : Fields{cast(element, identity[0].type().dtype).value()};
  };
  steps.combine = [&own, identity](const Fields& a, const Fields& b) {
    return require_like(identity, own.combine(a, b), "combine");
  };
  steps.finish = [&own](const Fields& total, const Int& count) {
    const Number result = own.finish ? own.finish(total, count) : Number(total[0]);
    return Number(require_like({result.value()}, {result.value()}, "finish")[0]);
  };
  return steps;
}

} // namespace

std::span<const ReductionTraits> reduction_table() { return reduction_rows; }

StorageType result_dtype(ReduceOp op, StorageType input) {
  const bool is_float = kind_of(input) == Kind::Float;
  constexpr std::array<StorageType, 4> without_sign{u8, u16, u32, u64};
  switch (traits_of(op).result) {
  case ResultRule::Widened: return summed_dtype(input);
  case ResultRule::Fractional: return is_float ? input : f64;
  case ResultRule::Squared: return is_float ? summed_dtype(input) : f64;
  case ResultRule::Magnitude:
    return kind_of(input) == Kind::Int ? without_sign.at(std::countr_zero(size_of(input))) : input;
  case ResultRule::Position: return i64;
  case ResultRule::Truth: return boolean;
  default: return input;
  }
}

int partial_bytes(ReduceOp op, const ReduceDType& dtype) {
  const ReductionTraits& traits = traits_of(op);
  const int element = size_of(dtype.input) == 8 ? 8 : 4;
  if (traits.result == ResultRule::Position) {
    return element + 8;
  }
  const bool is_wide = size_of(result_dtype(op, dtype.input)) == 8 || size_of(dtype.output) == 8;
  return traits.fields * (is_wide ? 8 : 4);
}

bool adds_floats(ReduceOp op, const ReduceDType& dtype) {
  const ResultRule rule = traits_of(op).result;
  return rule == ResultRule::Fractional || rule == ResultRule::Squared ||
         (op == ReduceOp::Sum && kind_of(total_dtype(dtype.input, dtype.output)) == Kind::Float);
}

std::size_t ReductionAccess::row(const Reduction& reduction) {
  return reduction.steps_ ? reduction_rows.size() - 1 : static_cast<std::size_t>(reduction.op_);
}

ReductionTraits ReductionAccess::traits(const Reduction& reduction) {
  ReductionTraits traits = reduction_rows.at(row(reduction));
  if (const FieldSteps* own = reduction.steps_.get()) {
    traits.is_repeatable = !own->prepare && !own->finish;
  }
  return traits;
}

Positions ReductionAccess::positions(const Reduction& reduction) {
  const bool are_used = reduction.steps_ ? static_cast<bool>(reduction.steps_->prepare)
                                         : traits_of(reduction.op_).result == ResultRule::Position;
  return are_used ? Positions::Kept : Positions::Unused;
}

CompleteSteps ReductionAccess::steps(const Reduction& reduction, Scope& s,
                                     const ReduceDType& dtype) {
  return reduction.steps_ ? complete(*reduction.steps_, s, dtype)
                          : library_steps(reduction.op_, dtype);
}

} // namespace kiln::detail
