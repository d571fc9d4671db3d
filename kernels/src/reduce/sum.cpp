// The sum as users and the registry call it.
#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/operations.hpp"
#include "kernels/src/reduce/sum_kernel.hpp"
#include "runtime/src/layout.hpp"

#include <kiln/kernels/sum.hpp>

#include <llvm/ADT/StringRef.h>

namespace kiln {
namespace detail {
namespace {

StorageType result_dtype(StorageType input) {
  if (kind_of(input) == Kind::Float) {
    return input;
  }
  return has_sign(input) || input == boolean ? i64 : u64;
}

Tensor sum_into_new(const Stream& stream, const SumPlan& plan) {
  Tensor out = stream.empty(result_dtype(plan.parts.body.dtype()), {});
  launch_sum(stream, plan, out);
  return out;
}

SumPlan make_plan(const Device& device, Operands operands, const ops::Choices& choices) {
  return plan_sum(device.target(), operands[0],
                  choices.strategy.empty() ? SumStrategy{} : SumStrategy::parse(choices.strategy),
                  choices.vector_size);
}

} // namespace

std::vector<OperationEntry> reduce_operations() {
  return {{.name = "sum",
           .summary = "the sum of all the elements",
           .strategies = {"one-shot", "one-shot:4", "one-shot:64", "one-shot:1024"},
           .plan =
               [](const Device& device, Operands operands, const ops::Choices& choices) {
                 return to_string(make_plan(device, operands, choices));
               },
           .run =
               [](const Stream& stream, Operands operands, const ops::Choices& choices) {
                 return std::vector{
                     sum_into_new(stream, make_plan(stream.device(), operands, choices))};
               }}};
}

} // namespace detail

SumStrategy SumStrategy::OneShot(std::int64_t n) {
  if (n < 1) {
    detail::fail(ErrorKind::InvalidArgument,
                 "each unit of a one-shot sum adds at least 1 element, not {}", n);
  }
  SumStrategy strategy;
  strategy.elements_per_unit_ = n;
  return strategy;
}

SumStrategy SumStrategy::parse(std::string_view text) {
  if (text == "one-shot") {
    return {};
  }
  llvm::StringRef rest = text;
  std::int64_t n = 0;
  if (!rest.consume_front("one-shot:") || rest.getAsInteger(10, n)) {
    detail::fail(
        ErrorKind::InvalidArgument,
        "sum has no strategy {}; write one-shot, or one-shot:N for N elements in each unit",
        detail::quote(text));
  }
  return OneShot(n);
}

Tensor ops::sum(const Stream& stream, const Tensor& x, const SumStrategy& strategy) {
  return detail::sum_into_new(stream, detail::plan_sum(stream.device().target(), x, strategy, {}));
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const SumStrategy& strategy) {
  if (out.size() != 1) {
    detail::fail(ErrorKind::InvalidArgument, "a sum's output has one element, so it cannot be {}",
                 detail::describe(out));
  }
  detail::launch_sum(stream, detail::plan_sum(stream.device().target(), x, strategy, {}), out);
}

} // namespace kiln
