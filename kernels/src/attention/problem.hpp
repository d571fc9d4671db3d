// One call of attention, with its operands and options checked.
#pragma once

#include "kernels/src/common/library.hpp"

#include <kiln/kernels/attention.hpp>

namespace kiln::detail::attention {

using Call = ops::Call<ops::AttentionOptions>;

struct Problem {
  /// Throws if the call is wrong. With five operands, the keys and the values lie in pages.
  explicit Problem(const Call& call);

  [[nodiscard]] std::int64_t batch() const { return q.shape(0); }
  [[nodiscard]] std::int64_t heads() const { return q.shape(1); }
  [[nodiscard]] std::int64_t shared_heads() const { return k.shape(1); }
  /// How many heads share one head of keys and values.
  [[nodiscard]] std::int64_t group() const {
    return heads() / std::max<std::int64_t>(shared_heads(), 1);
  }
  [[nodiscard]] std::int64_t queries() const { return q.shape(2); }
  /// The most that a sequence can have.
  [[nodiscard]] std::int64_t keys() const { return k.shape(2) * (table ? table->shape(1) : 1); }
  [[nodiscard]] bool is_packed() const { return options.query_ends.has_value(); }
  [[nodiscard]] bool has_own_mask() const { return options.mask || options.visible; }
  [[nodiscard]] double scale() const;

  /// The dtypes of what the `visible` function takes. `score` takes an f32 before those.
  [[nodiscard]] std::vector<StorageType> position_dtypes() const;
  /// Placeholders.
  [[nodiscard]] std::vector<Tensor> results() const;

  Tensor q;
  Tensor k;
  Tensor v;
  std::optional<Tensor> table;
  /// Its tensors are broadcast, its functions are traced, and a cache's lengths are `key_lengths`.
  ops::AttentionOptions options;
};

} // namespace kiln::detail::attention
