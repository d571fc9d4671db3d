// One call of attention, with its operands and options checked.
#pragma once

#include "kernels/src/common/library.hpp"

#include <kiln/kernels/attention.hpp>

namespace kiln::detail::attention {

using Call = ops::Call<ops::AttentionOptions>;

/// Each is the number of its operands.
enum Form : std::uint8_t { dense_form = 3, paged_form = 5, backward_form = 6 };

struct Problem {
  /// Throws if the call is wrong.
  explicit Problem(const Call& call);

  [[nodiscard]] std::int64_t batch() const { return q.shape(0); }
  [[nodiscard]] std::int64_t heads() const { return q.shape(1); }
  [[nodiscard]] std::int64_t shared_heads() const { return k.shape(1); }
  /// How many heads share one head of keys and values.
  [[nodiscard]] std::int64_t group() const {
    return heads() / std::max<std::int64_t>(shared_heads(), 1);
  }
  [[nodiscard]] std::int64_t queries() const { return (is_transposed ? k : q).shape(2); }
  /// The most that a sequence can have.
  [[nodiscard]] std::int64_t keys() const {
    return (is_transposed ? q : k).shape(2) * (table ? table->shape(1) : 1);
  }
  [[nodiscard]] bool is_packed() const { return options.query_ends.has_value(); }
  [[nodiscard]] bool has_own_mask() const { return options.mask || options.visible; }
  [[nodiscard]] double scale() const;
  /// Whether a score is its product times a positive scale, for a dtype of 16 bits.
  [[nodiscard]] bool has_plain_scores() const {
    return !options.soft_cap && !options.bias && !options.score && scale() > 0 && q.dtype() != f32;
  }

  /// The dtypes of what the `visible` function takes. `score` takes an f32 before those.
  [[nodiscard]] std::vector<StorageType> position_dtypes() const;
  [[nodiscard]] Dims result_shape() const { return {batch(), heads(), queries(), v.shape(3)}; }
  /// Placeholders.
  [[nodiscard]] std::vector<Tensor> results() const;
  /// The problem of the transposed scores. Whatever else speaks of its queries means the true keys,
  /// and the reverse. Only the operands keep their names.
  [[nodiscard]] Problem transposed() const;

  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> table;
  /// Its tensors are broadcast, its functions are traced, and a cache's lengths are `key_lengths`.
  ops::AttentionOptions options;
  std::optional<ops::AttentionResults> forward;
  bool is_transposed = false;
};

} // namespace kiln::detail::attention
