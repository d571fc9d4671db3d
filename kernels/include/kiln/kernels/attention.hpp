// Attention: softmax(Q K^T) V, with no matrix of scores in memory.
#pragma once

#include <kiln/frontend/trace.hpp>
#include <kiln/kernels/map.hpp>

#include <optional>
#include <string>
#include <vector>

namespace kiln::ops {

/// Query i of a sequence stands at the position p = i + keys - queries, so the last query is level
/// with the last key. A score is scaled, capped, given its bias and passed to `score`, in that
/// order.
struct AttentionOptions {
  /// 1 / sqrt(width) by default.
  std::optional<double> scale{};
  /// Hides the keys after p.
  bool causal = false;
  /// Hides the keys up to p - window. It does not imply `causal`.
  std::optional<std::int64_t> window{};
  /// Makes each score `soft_cap * tanh(score / soft_cap)`.
  std::optional<double> soft_cap{};
  /// Floats to add to the scores. It broadcasts to [batch, heads, queries, keys], as `mask` and the
  /// `extras` do.
  std::optional<Tensor> bias{};
  /// Bools, which hide a key where they are false.
  std::optional<Tensor> mask{};

  /// `score(score, sequence, head, p, key, extra...)` gives a new f32 score. The positions are i32.
  std::optional<Elementwise> score{};
  /// `visible(sequence, head, p, key, extra...)` hides a key where it gives false.
  std::optional<Elementwise> visible{};
  /// Both functions get an element of each.
  std::vector<Tensor> extras{};

  /// For padded sequences, how many queries or keys each has: [batch] of i32 or i64.
  std::optional<Tensor> query_lengths{};
  std::optional<Tensor> key_lengths{};
  /// For sequences that are packed into a batch of 1, where each ends: [sequences] of i32 or i64.
  std::optional<Tensor> query_ends{};
  std::optional<Tensor> key_ends{};

  /// For `paged_attention`, the factors of an fp8 cache's keys and values: f32, [] or [shared
  /// heads].
  std::optional<Tensor> key_scale{};
  std::optional<Tensor> value_scale{};

  /// For `attention_backward`: the derivative of `score` by its first argument, with its arguments.
  std::optional<Elementwise> score_derivative{};
  /// For `attention_backward`: lets the queries' gradient add up in any order. That may be faster,
  /// and its last bits then differ from run to run.
  bool unordered = false;

  /// Adds a second result: the f32 [batch, heads, queries] logarithm of each softmax's denominator.
  bool log_sum_exp = false;
  /// "autotune", "heuristic", or a routine with knobs, as in "blocks,keys=64". Empty for the
  /// default.
  std::string strategy{};
};

/// `q`, `k` and `v` are any views [batch, heads, length, width] of f16, bf16 or f32. `k` and `v`
/// may have fewer heads, each of which consecutive heads of `q` share. A query that sees no key
/// gives zeros. The first result has the width of `v`, and its axes lie in memory as those of `q`
/// do.
[[nodiscard]] KILN_API std::vector<Tensor> attention(const Stream& stream, const Tensor& q,
                                                     const Tensor& k, const Tensor& v,
                                                     const AttentionOptions& options = {});
/// Into `outputs`, which may overlap no input.
KILN_API void attention(const Stream& stream, const Tensor& q, const Tensor& k, const Tensor& v,
                        const ListOf<Tensor>& outputs, const AttentionOptions& options = {});

/// What `attention` gave with `log_sum_exp`, and the gradient of a loss by its first result.
struct AttentionResults {
  Tensor result;
  Tensor log_sum_exp;
  Tensor gradient;
};

/// The gradients of that loss by `q`, `k` and `v`, each with its axes in the order of its
/// operand's. The options are those that `attention` had.
[[nodiscard]] KILN_API std::vector<Tensor> attention_backward(const Stream& stream, const Tensor& q,
                                                              const Tensor& k, const Tensor& v,
                                                              const AttentionResults& forward,
                                                              const AttentionOptions& options = {});
KILN_API void attention_backward(const Stream& stream, const Tensor& q, const Tensor& k,
                                 const Tensor& v, const AttentionResults& forward,
                                 const ListOf<Tensor>& outputs,
                                 const AttentionOptions& options = {});

/// Keys and values that lie in pages. All of it stays on the device.
struct PagedCache {
  /// [pages, shared heads, tokens of a page, width], of the queries' dtype or of fp8.
  Tensor keys;
  Tensor values;
  /// [batch, most pages of a sequence] of i32 or i64: the pages of each sequence, in order.
  Tensor table;
  /// [batch] of i32 or i64: the keys of each sequence.
  Tensor lengths;
};

/// Attention of a few queries for each sequence. The options for lengths and ends do not apply.
[[nodiscard]] KILN_API std::vector<Tensor> paged_attention(const Stream& stream, const Tensor& q,
                                                           const PagedCache& cache,
                                                           const AttentionOptions& options = {});
KILN_API void paged_attention(const Stream& stream, const Tensor& q, const PagedCache& cache,
                              const ListOf<Tensor>& outputs, const AttentionOptions& options = {});

} // namespace kiln::ops
