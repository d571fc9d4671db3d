// One shot is a plan of the engine, and a chain is several. A whole tensor's autotuner tries both.
#include "kernels/src/reduce/sum.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "kernels/src/reduce/chain.hpp"
#include "kernels/src/reduce/engine.hpp"
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/strategy.hpp"
#include "runtime/src/support/range.hpp"

#include <kiln/kernels/sum.hpp>

#include <fmt/format.h>
#include <llvm/ADT/StringRef.h>

namespace kiln {
namespace detail {
namespace {

constexpr std::string_view one_shot = "one-shot";
constexpr std::string_view chained = "chained";

/// What follows "NAME:", or "" for "NAME" alone. Nothing for any other text.
std::optional<std::string_view> detail_after(std::string_view name, llvm::StringRef strategy) {
  if (!strategy.consume_front(name) || !(strategy.empty() || strategy.consume_front(":"))) {
    return std::nullopt;
  }
  return strategy;
}

std::int64_t one_shot_elements(std::string_view strategy) {
  std::int64_t n = 0;
  if (llvm::StringRef(detail_after(one_shot, strategy).value_or("")).getAsInteger(10, n)) {
    fail(ErrorKind::InvalidArgument,
         "sum has no strategy {}; write one-shot, or one-shot:N for N elements in each unit",
         quote(strategy));
  }
  if (n < 1) {
    fail(ErrorKind::InvalidArgument, "each unit of a one-shot sum adds at least 1 element, not {}",
         n);
  }
  return n;
}

void check_sum_strategy(std::string_view strategy) {
  const std::string_view name = llvm::StringRef(strategy).split(',').first.trim();
  if (detail_after(one_shot, strategy)) {
    one_shot_elements(strategy);
  } else if (const std::optional<std::string_view> stage = detail_after(chained, strategy)) {
    KernelReduceStrategy::parse(*stage);
  } else if (name.empty() || name == autotune || name == heuristic || name == general_strategy ||
             std::ranges::count(reduce_routines, name) > 0) {
    KernelReduceStrategy::parse(strategy);
  } else {
    fail(ErrorKind::InvalidArgument,
         "sum has no strategy {}; write one-shot[:N], chained[:ROUTINE], {}, {}, {} or one of {}",
         quote(strategy), autotune, heuristic, general_strategy, fmt::join(reduce_routines, ", "));
  }
}

/// Any strategy but a chain, in the engine's words.
std::string engine_strategy(const ReduceProblem& problem, std::string_view strategy) {
  if (strategy == one_shot) {
    return std::string(heuristic);
  }
  if (!detail_after(one_shot, strategy)) {
    return std::string(strategy);
  }
  const int lanes = problem.is_across() ? 1 : problem.lanes();
  const std::int64_t depth = ((one_shot_elements(strategy) - 1) / lanes) + 1;
  return fmt::format("split,depth={}", std::min(depth, largest_knob));
}

std::string describe_one_kernel(const Device& device, const ReduceCall& call,
                                std::string_view strategy) {
  const std::string plan = describe_reduce(device, call, engine_strategy(call.problem, strategy));
  return detail_after(one_shot, strategy) ? fmt::format("{}, which is {}", strategy, plan) : plan;
}

bool is_whole_sum(const TensorReduction& sum) {
  return sum.call().problem.axes.kept.empty() && !sum.call().accumulates;
}

void refuse_chain_of_axes(const TensorReduction& sum, std::string_view strategy) {
  if (detail_after(chained, strategy)) {
    refuse_strategy(strategy, describe(sum.call().problem), "a chain gives one new total");
  }
}

const Autotuner& whole_sum_tuner() {
  static const auto& tuner = *new Autotuner([] {
    std::vector<std::string> candidates = reduce_candidates();
    candidates.emplace_back("chained:heuristic");
    return library_tuner("reduce", "whole sum", std::move(candidates));
  }());
  return tuner;
}

} // namespace

void run_sum(const Stream& stream, const TensorReduction& sum, std::string_view strategy) {
  const ReduceCall& call = sum.call();
  if (!is_whole_sum(sum)) {
    refuse_chain_of_axes(sum, strategy);
    return sum.run(stream, engine_strategy(call.problem, strategy));
  }
  const auto launch = [&](const Stream& on, std::string_view forced, std::span<const Tensor> to) {
    if (const std::optional<std::string_view> stage = detail_after(chained, forced)) {
      return launch_chain(on, sum.input(), to.front(), *stage, sum.forced_vector_size());
    }
    const std::string plan = engine_strategy(call.problem, forced);
    launch_reduce(on, call, plan_reduce(on.device().target(), call.problem, plan), to);
  };
  const Range range("sum");
  run_strategy(whole_sum_tuner(), strategy == one_shot ? heuristic : strategy, stream,
               tuning_key(call), outputs_of(call.operands), std::cref(launch),
               [&](Forms forms) { sum.launch_general(stream, forms); });
}

std::string describe_sum(const Device& device, const TensorReduction& sum,
                         std::string_view strategy) {
  const ReduceCall& call = sum.call();
  if (!is_whole_sum(sum)) {
    refuse_chain_of_axes(sum, strategy);
    return describe_one_kernel(device, call, strategy);
  }
  return describe_strategy(whole_sum_tuner(), strategy, device, tuning_key(call),
                           [&](std::string_view forced) {
                             if (detail_after(chained, forced)) {
                               return fmt::format("{} through {} intermediates", forced,
                                                  chain_intermediates(sum.input()));
                             }
                             return describe_one_kernel(device, call, forced);
                           });
}

} // namespace detail

SumStrategy SumStrategy::OneShot(std::int64_t n) {
  return parse(fmt::format("{}:{}", detail::one_shot, n));
}

SumStrategy SumStrategy::Chained(const KernelReduceStrategy& stage) {
  return parse(
      fmt::format("{}{}{}", detail::chained, stage.text().empty() ? "" : ":", stage.text()));
}

SumStrategy SumStrategy::Autotune() { return parse(detail::autotune); }

SumStrategy SumStrategy::Deterministic() { return parse(detail::one_shot); }

SumStrategy SumStrategy::parse(std::string_view text) {
  if (text != detail::one_shot) {
    detail::check_sum_strategy(text);
  }
  SumStrategy strategy;
  strategy.text_ = text;
  return strategy;
}

Tensor ops::sum(const Stream& stream, const Tensor& x, const SumStrategy& strategy) {
  Tensor out = stream.empty(detail::result_dtype(ReduceOp::Sum, x.dtype()), {});
  sum(stream, x, out, strategy);
  return out;
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const SumStrategy& strategy) {
  const Reduction reduction = ReduceOp::Sum;
  detail::run_sum(stream, {stream.device().target(), reduction, x, out, {}}, strategy.text());
}

Tensor ops::sum(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Sum, x, options);
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const ReduceOptions& options) {
  reduce(stream, ReduceOp::Sum, x, out, options);
}

} // namespace kiln
