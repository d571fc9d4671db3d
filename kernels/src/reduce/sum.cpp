// One shot is a plan of the engine, and a chain is several. A whole tensor's autotuner tries both.
#include "kernels/src/common/library.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/reduce/chain.hpp"
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/steps.hpp"
#include "kernels/src/reduce/tensors.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/kernels/sum.hpp>
#include <kiln/runtime/layout.hpp>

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
    throw_error(ErrorKind::InvalidArgument,
                "sum has no strategy {}; write one-shot, or one-shot:N for N elements in each unit",
                quote(strategy));
  }
  if (n < 1) {
    throw_error(ErrorKind::InvalidArgument,
                "each unit of a one-shot sum adds at least 1 element, not {}", n);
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
    throw_error(
        ErrorKind::InvalidArgument,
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
  const std::int64_t depth = ceil_div(one_shot_elements(strategy), lanes);
  return fmt::format("split,depth={}", std::min(depth, largest_knob));
}

/// A plain one shot is the heuristic, and so may fall back on a bundle's general kernels.
ops::Overrides overrides_of(const SumStrategy& strategy) {
  return {strategy.text() == one_shot ? heuristic : std::string_view(strategy.text())};
}

bool is_whole_sum(const ReduceCall& call) {
  return ReductionAccess::op(call.reduction) == ReduceOp::Sum && call.problem.axes.kept.empty() &&
         !call.accumulates;
}

} // namespace

void TensorReduction::launch(const Stream& stream, const ops::CallInfo& info) const {
  if (const std::optional<std::string_view> stage = detail_after(chained, info.strategy)) {
    if (!is_whole_sum(call_)) {
      refuse_strategy(info.strategy, detail::describe(problem_), "a chain gives one new total");
    }
    return launch_chain(stream, arranged_.inputs.front(), info.output(), *stage, info.vector_size);
  }
  const std::string strategy = engine_strategy(problem_, info.strategy);
  launch_reduce(stream, call_, plan_reduce(info.target, problem_, strategy), arranged_.outputs);
}

std::string TensorReduction::describe(const ops::CallInfo& info) const {
  if (detail_after(chained, info.strategy)) {
    return fmt::format("{} through {} intermediates", info.strategy,
                       chain_intermediates(arranged_.inputs.front()));
  }
  const std::string strategy = engine_strategy(problem_, info.strategy);
  const std::string plan =
      detail::describe(plan_reduce(info.target, problem_, strategy), problem_, info.target);
  return strategy == info.strategy ? plan : fmt::format("{}, which is {}", info.strategy, plan);
}

const Autotuner& TensorReduction::tuner() const {
  static const auto& whole_sum = *new Autotuner([] {
    std::vector<std::string> candidates = reduce_candidates();
    candidates.emplace_back("chained:heuristic");
    return library_tuner("reduce", "whole sum", std::move(candidates));
  }());
  return is_whole_sum(call_) ? whole_sum : PreparedReduction::tuner();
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
  return detail::tensor_reduction(ReduceOp::Sum)(stream, {&x, 1}, {},
                                                 detail::overrides_of(strategy))
      .front();
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const SumStrategy& strategy) {
  detail::tensor_reduction(ReduceOp::Sum)
      .into(stream, {&x, 1}, {&out, 1}, {}, detail::overrides_of(strategy));
}

Tensor ops::sum(const Stream& stream, const Tensor& x, const ReduceOptions& options) {
  return reduce(stream, ReduceOp::Sum, x, options);
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const ReduceOptions& options) {
  reduce(stream, ReduceOp::Sum, x, out, options);
}

} // namespace kiln
