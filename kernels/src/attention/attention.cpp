// Attention, paged attention and the backward pass, as operations.
#include "kernels/src/attention/plan.hpp"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

namespace kiln {
namespace detail::attention {
namespace {

using Options = ops::AttentionOptions;
using Table = std::vector<ops::Option<Options>>;

const Problem& problem_of(const Call& call) { return call.once<Problem>(call); }

std::string describe_call(const Call& call) {
  const Problem& problem = problem_of(call);
  return problem.forward ? describe_passes(plan_gradients(call.target, problem, call.strategy))
                         : describe_plan(plan_attention(call.target, problem, call.strategy));
}

void launch_with(const Stream& stream, const Call& call, std::string_view strategy) {
  const Problem& problem = problem_of(call);
  if (problem.forward) {
    return launch_gradients(stream, plan_gradients(call.target, problem, strategy), problem,
                            call.outputs);
  }
  const Plan plan = plan_attention(call.target, problem, strategy);
  if (call.outputs.front().size() > 0) {
    const auto launch = plan.routine == Routine::Blocks ? launch_blocks : launch_split;
    launch(stream, plan, problem, call.outputs);
  }
}

void launch_menu(const Stream& stream, const Call& call) {
  for (const std::string& strategy : menu_of(call.target, problem_of(call))) {
    launch_with(stream, call, strategy);
  }
}

ops::TuningProblem tuning_of(const Autotuner& tuner, const Call& call) {
  const Problem& problem = problem_of(call);
  const Options& options = problem.options;
  const std::array variant{options.causal,
                           options.soft_cap.has_value(),
                           options.bias.has_value(),
                           options.score.has_value(),
                           problem.has_own_mask(),
                           problem.is_packed(),
                           options.key_lengths.has_value(),
                           options.unordered};
  return {
      tuner,
      {.dtypes = {problem.q.dtype(), problem.k.dtype()},
       .sizes = {problem.batch() * problem.shared_heads(), problem.group(), problem.queries(),
                 problem.keys(), std::min(options.window.value_or(problem.keys()), problem.keys())},
       .layout = fmt::format("{} {} {:d}", problem.q.shape(3), problem.v.shape(3),
                             fmt::join(variant, ""))}};
}

ops::TypedOperation<Options> define(std::string name, std::string summary, Form form,
                                    const Table& own, const std::vector<std::string>& strategies) {
  Table table{
      {"scale", &Options::scale, "What each score is multiplied by (1 / sqrt(width))"},
      {"causal", &Options::causal,
       "Hide the keys after each query; the last query is level with the last key"},
      ops::Option<Options>{"window", &Options::window,
                           "Hide the keys that are this far or further before a query"}
          .within(1),
      {"soft_cap", &Options::soft_cap, "C, for scores of C tanh(score / C)"},
      {"bias", &Options::bias, "Floats to add to the scores"},
      {"mask", &Options::mask, "Bools that hide a key where they are false"},
      {"score", &Options::score,
       "A function of (score, sequence, head, query, key, extras) that gives a new score"},
      {"visible", &Options::visible,
       "A function of (sequence, head, query, key, extras) that says if the query sees the key"},
      {"extras", &Options::extras, "A tensor of which those functions get an element"}};
  const bool is_backward = form == backward_form;
  if (!is_backward) {
    table.emplace_back("log_sum_exp", &Options::log_sum_exp,
                       "Also give the logarithm of each softmax's denominator");
  }
  llvm::append_range(table, own);
  std::vector<std::string> candidates{std::string(heuristic)};
  llvm::append_range(candidates, strategies);
  return ops::TypedOperation<Options>(
      {.name = name,
       .summary = std::move(summary),
       .operands = form,
       .results = is_backward ? 3U : 2U,
       .options = table,
       .strategies = strategies,
       .infer = [](const Call& call) { return problem_of(call).results(); },
       .plan = [](const Stream& on, const Call& call) { launch_with(on, call, call.strategy); },
       .menu = launch_menu,
       .tuning = std::bind_front(tuning_of, library_tuner("attention", name, candidates)),
       .describe = describe_call});
}

Table sequence_options() {
  return {{"query_lengths", &Options::query_lengths, "How many queries each padded sequence has"},
          {"key_lengths", &Options::key_lengths, "How many keys each padded sequence has"},
          {"query_ends", &Options::query_ends, "Where each packed sequence's queries end"},
          {"key_ends", &Options::key_ends, "Where each packed sequence's keys end"}};
}

const ops::TypedOperation<Options>& dense() {
  static const auto& operation = *new ops::TypedOperation<Options>(
      define("attention", "softmax(Q K^T) V, for Q, K and V of [batch, heads, length, width]",
             dense_form, sequence_options(),
             {"blocks", "blocks,keys=64", "blocks,rows=64", "split", "split,stages=2"}));
  return operation;
}

const ops::TypedOperation<Options>& paged() {
  static const auto& operation = *new ops::TypedOperation<Options>(define(
      "paged_attention", "attention of Q over K and V in pages, with their TABLE and LENGTHS",
      paged_form,
      {{"key_scale", &Options::key_scale, "The factor of the cache's keys, or one for each head"},
       {"value_scale", &Options::value_scale,
        "The factor of the cache's values, or one for each head"}},
      {"split,keys=64", "split,stages=2"}));
  return operation;
}

const ops::TypedOperation<Options>& backward() {
  static const auto& operation = *new ops::TypedOperation<Options>([] {
    Table own = sequence_options();
    own.emplace_back("score_derivative", &Options::score_derivative,
                     "The derivative of the score function by its score, with the same parameters");
    own.emplace_back(
        "unordered", &Options::unordered,
        "Let the gradient of Q add up in any order, which may be faster and is not repeatable");
    return define("attention_backward",
                  "the gradients of Q, K and V, from attention's RESULT and LOG_SUM_EXP and the "
                  "result's GRADIENT",
                  backward_form, own,
                  {"blocks,keys=64,queries=64", "blocks,stages=3", "blocks,parts=2", "one_pass"});
  }());
  return operation;
}

} // namespace
} // namespace detail::attention

using detail::attention::backward;
using detail::attention::dense;
using detail::attention::paged;

std::vector<ops::Operation> detail::attention_operations() {
  return {dense(), backward(), paged()};
}

std::vector<Tensor> ops::attention(const Stream& stream, const Tensor& q, const Tensor& k,
                                   const Tensor& v, const AttentionOptions& options) {
  return dense()(stream, std::array{q, k, v}, options, {options.strategy});
}

void ops::attention(const Stream& stream, const Tensor& q, const Tensor& k, const Tensor& v,
                    const ListOf<Tensor>& outputs, const AttentionOptions& options) {
  dense().into(stream, std::array{q, k, v}, outputs.elements(), options, {options.strategy});
}

std::vector<Tensor> ops::attention_backward(const Stream& stream, const Tensor& q, const Tensor& k,
                                            const Tensor& v, const AttentionResults& forward,
                                            const AttentionOptions& options) {
  return backward()(stream,
                    std::array{q, k, v, forward.result, forward.log_sum_exp, forward.gradient},
                    options, {options.strategy});
}

void ops::attention_backward(const Stream& stream, const Tensor& q, const Tensor& k,
                             const Tensor& v, const AttentionResults& forward,
                             const ListOf<Tensor>& outputs, const AttentionOptions& options) {
  backward().into(stream,
                  std::array{q, k, v, forward.result, forward.log_sum_exp, forward.gradient},
                  outputs.elements(), options, {options.strategy});
}

std::vector<Tensor> ops::paged_attention(const Stream& stream, const Tensor& q,
                                         const PagedCache& cache, const AttentionOptions& options) {
  return paged()(stream, std::array{q, cache.keys, cache.values, cache.table, cache.lengths},
                 options, {options.strategy});
}

void ops::paged_attention(const Stream& stream, const Tensor& q, const PagedCache& cache,
                          const ListOf<Tensor>& outputs, const AttentionOptions& options) {
  paged().into(stream, std::array{q, cache.keys, cache.values, cache.table, cache.lengths},
               outputs.elements(), options, {options.strategy});
}

} // namespace kiln
