// Reads a SumStrategy. Each stage of a chain is an ordinary reduction.
#include "kernels/src/reduce/sum.hpp"

#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/throw_error.hpp"
#include "kernels/src/reduce/knobs.hpp"
#include "kernels/src/reduce/operation.hpp"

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
  } else if (name.empty() || name == autotune || name == heuristic || name == ops::general ||
             std::ranges::count(reduce_routines, name) > 0) {
    KernelReduceStrategy::parse(strategy);
  } else {
    throw_error(
        ErrorKind::InvalidArgument,
        "sum has no strategy {}; write one-shot[:N], chained[:ROUTINE], {}, {}, {} or one of {}",
        quote(strategy), autotune, heuristic, ops::general, fmt::join(reduce_routines, ", "));
  }
}

/// A plain one shot is the heuristic, and so may fall back on a bundle's general kernels.
ops::Overrides overrides_of(const SumStrategy& strategy) {
  return {strategy.text() == one_shot ? heuristic : std::string_view(strategy.text())};
}

/// A part is long enough to keep the intermediates small beside the input.
constexpr std::int64_t shortest_part = 1024;
/// Enough parts to fill a device, and few enough for one cube to add up in one batch.
constexpr std::int64_t usual_parts = 4096;

std::int64_t part_length(const Tensor& row) {
  return std::max(power_above(row.size() / usual_parts), shortest_part);
}

/// Of a view with several axes, the one that the first stage keeps: the outermost that leaves long
/// parts, or else the shortest.
int axis_of_parts(const Tensor& x) {
  const Dims& shape = x.shape();
  const auto* found = std::ranges::find_if(
      shape, [&](std::int64_t extent) { return extent <= x.size() / shortest_part; });
  return static_cast<int>((found != shape.end() ? found : std::ranges::min_element(shape)) -
                          shape.begin());
}

} // namespace

std::optional<std::string_view> chain_stage(std::string_view strategy) {
  return detail_after(chained, strategy);
}

std::string planner_strategy(const ReduceProblem& problem, std::string_view strategy) {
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

std::int64_t chain_intermediates(const Tensor& x) {
  return x.rank() > 1 ? x.shape()[axis_of_parts(x)]
                      : (std::max<std::int64_t>(x.size() - 1, 0) / part_length(x)) + 1;
}

void launch_chain(const Stream& stream, const Tensor& x, const Tensor& out, std::string_view stage,
                  std::optional<int> vector_size) {
  const Tensor parts = stream.empty(total_dtype(x.dtype(), out.dtype()), {chain_intermediates(x)});
  const auto add_stage = [&](const Tensor& from, const Tensor& to, const Dims& axes,
                             std::optional<int> lanes) {
    reduction_operation(ReduceOp::Sum).into(stream, {&from, 1}, {&to, 1}, {axes}, {stage, lanes});
  };

  if (x.rank() > 1) {
    Dims others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != axis_of_parts(x)) {
        others.push_back(axis);
      }
    }
    add_stage(x, parts, others, vector_size);
  } else {
    const std::int64_t length = part_length(x);
    const std::int64_t whole = x.size() / length;
    const std::int64_t stride = x.strides()[0];
    if (whole > 0) {
      add_stage(x.view({whole, length}, {length * stride, stride}), parts.slice(0, 0, whole), {1},
                vector_size);
    }
    if (whole < parts.size()) {
      add_stage(x.slice(0, whole * length, x.size()), parts.slice(0, whole, whole + 1), {},
                vector_size);
    }
  }
  add_stage(parts, out, {}, std::nullopt);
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
  return detail::reduction_operation(ReduceOp::Sum)(stream, {&x, 1}, {},
                                                    detail::overrides_of(strategy))
      .front();
}

void ops::sum(const Stream& stream, const Tensor& x, const Tensor& out,
              const SumStrategy& strategy) {
  detail::reduction_operation(ReduceOp::Sum)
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
