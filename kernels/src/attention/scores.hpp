// Which keys a query sees, how products become scores, and the softmax that takes its scores a
// block at a time.
#pragma once

#include "kernels/src/attention/sequences.hpp"
#include "kernels/src/map/keyed_function.hpp"

namespace kiln::detail::attention {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// What one score belongs to. Its query and its key may lie outside the sequence.
struct ScorePlace {
  const Sequence& sequence;
  Int head;
  Int query;
  Int key;
};

/// A tensor with those axes of [batch, heads, queries, keys] whose bits are set.
struct ScoreTensor {
  In<Number> tensor;
  int axes;

  [[nodiscard]] Number read(const ScorePlace& place) const;
};

/// The keys from `low` up to `high`.
struct KeyRange {
  Int low;
  Int high;
};

/// A kernel's parameter, which says what keys a query sees.
struct Visibility {
  /// A query at p sees no key but those from p - behind + 1 to p + ahead.
  Int behind;
  Int ahead;
  std::optional<ScoreTensor> mask;
  std::optional<KeyedFunction> function;
  std::vector<ScoreTensor> extras;
  /// As the problem's. A user's function gets the true query and key.
  bool is_transposed;

  [[nodiscard]] bool has_own_mask() const { return mask || function; }
  /// No row sees a key outside it.
  [[nodiscard]] KeyRange range_of(const QueryRows& rows) const;
  /// Whether `behind`, `ahead` or the sequence's start hides one of `count` keys from some row.
  [[nodiscard]] Bool cuts(const QueryRows& rows, const Int& first_key, int count) const;
  /// Bools in the layout of `like`, for keys that do not lie past the sequence's end.
  [[nodiscard]] Tile sees(Scope& s, const QueryRows& rows, const Int& first_key,
                          const Tile& like) const;
  /// What a user's function takes, after any score.
  [[nodiscard]] std::vector<Number> operands_at(const ScorePlace& place) const;
};

/// How products become the powers of two that the softmax takes.
enum class ScoreForm : std::uint8_t {
  /// Nothing changes them but a positive scale, which joins the exponent's own multiplication.
  Scaled,
  Changed,
  /// The peak is subtracted before that multiplication, so any finite score gives a right weight.
  Exact,
};

/// A kernel's parameter, which says how a product becomes a score.
struct Scoring {
  Float scale;
  std::optional<Float> soft_cap;
  std::optional<ScoreTensor> bias;
  std::optional<KeyedFunction> function;
  std::optional<KeyedFunction> derivative;
  Visibility visibility;
  ScoreForm form;

  /// The products times `factor`, under any soft cap.
  [[nodiscard]] Tile capped(const Tile& products, const Float& factor) const;
  /// What `last`, if there is one, gives for those with their bias.
  [[nodiscard]] Tile changed(Scope& s, const QueryRows& rows, const Int& first_key,
                             const Tile& capped, const std::optional<KeyedFunction>& last) const;
};

/// The softmax of some rows, and the sum of the values that it has weighed so far.
class Softmax {
public:
  /// `factor` scales the products too.
  Softmax(Scope& s, const Scoring& scoring, const QueryRows& rows, int value_width,
          std::optional<Float> factor = {});

  /// Takes in a block of products, and gives their weights. If they raise a row's peak, it scales
  /// down what came before. The block is masked only if `is_cut`.
  [[nodiscard]] Tile weigh(const Tile& products, const Int& first_key, const Bool& is_cut);

  /// Zeros for a row that has seen no key, or that lies past its sequence's end.
  [[nodiscard]] Tile result() const;
  [[nodiscard]] Tile log_sum_exp() const;
  /// Its two parts: each row's greatest score, and its sum of weights.
  [[nodiscard]] Tile peak() const;
  [[nodiscard]] Tile total() const;

  /// The caller adds each block's weights times its values.
  Accumulator sum;

private:
  [[nodiscard]] Tile is_empty() const;

  Scope& s_;
  const Scoring& scoring_;
  const QueryRows& rows_;
  Float scale_;
  TileVar peak_;
  TileVar total_;
};

// A problem's arguments for these parameters.
Parameter<Visibility>::Argument visibility_of(const Problem& problem, const Target& target);
/// Its form is `least`, or a later one if the options need that.
Parameter<Scoring>::Argument scoring_of(const Problem& problem, const Target& target,
                                        ScoreForm least);

} // namespace kiln::detail::attention
