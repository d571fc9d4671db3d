// What the kernels of the backward pass share. They compute each block of weights again, from the
// log-sum-exp.
//
// A weight's gradient, dP, is the product of the result's gradient with that key's values. A
// score's gradient is its weight, times dP less *delta*, which is the row's weighted mean of dP.
#pragma once

#include "kernels/src/attention/schedule.hpp"

namespace kiln::detail::attention {

/// What is known of each query, in a row of 32 bytes, which is the least that TMA fetches.
enum Statistic : std::uint8_t {
  /// The log-sum-exp, as the form's exponents need it.
  shift = 0,
  /// In the exact form, what makes the weights add up to 1. The logarithm loses their sum beside a
  /// huge score.
  normalizer = 1,
  /// It has a vector of its own. Else it would be loaded with the shift, and hold registers till
  /// its use.
  delta = 4,
  statistics_width = 8,
};

/// A lone pass adds to the queries' gradient through TMA, whose boxes start at such multiples.
inline constexpr int added_rows = 16;

/// A kernel's parameter: the factors of the products, and of dP.
struct Operands {
  In<Float> q;
  In<Float> k;
  In<Float> gradient;
  In<Float> v;
};

struct Weights {
  Tile values;
  /// Each weight, times the derivative of its score by its scaled product.
  Tile with_slopes;
};

/// Gives the weights of the blocks that some rows go through.
class Weigher {
public:
  Weigher(Scope& s, const Scoring& scoring, const QueryRows& rows, const KeySteps& steps)
      : s_(s), scoring_(scoring), rows_(rows), steps_(steps) {}

  [[nodiscard]] Weights weigh(const Int& step, const Tile& products, const Tile& shifts,
                              const std::optional<Tile>& normalizers) const;

private:
  [[nodiscard]] Tile masked(const Int& step, const Tile& given) const;

  Scope& s_;
  const Scoring& scoring_;
  const QueryRows& rows_;
  const KeySteps& steps_;
};

/// A packed sequence's boxes are gathered, since a NaN in the sequence before would survive a
/// weight of 0.
Corner step_corner(const Feed& feed, const In<Float>& x, const Sequences& sequences,
                   const Sequence& sequence, const Int& head, const Int& first);

/// Stores zeros for the rows that pad a sequence, and for those that follow the packed ones.
void store_gradient(const Out<Float>& to, const Sequences& sequences, const QueryRows& rows,
                    const Int& head, const Tile& sums);

/// One call, as its passes take it.
struct Backward {
  const Stream& stream;
  const Problem& problem;
  /// The result's.
  const Tensor& gradient;
  /// [batch, heads, queries, statistics_width].
  Tensor statistics;

  [[nodiscard]] ScoreForm form() const {
    return problem.has_plain_scores() ? ScoreForm::Scaled : ScoreForm::Exact;
  }
  /// A tensor that a pass fetches in each step.
  [[nodiscard]] Tensor for_steps(const Tensor& x) const {
    return problem.is_packed() ? for_gathering(x) : x;
  }
};

/// It also settles the normalizers, so it comes first.
void launch_over_queries(const Backward& call, const Plan& plan, const Tensor& q_gradient);

/// It computes those of the three that are given. In `k` and `v`, each shared head has a head for
/// each of the plan's parts. `q_sums` is f32, lacks the scale, and has rows that end level with the
/// queries.
void launch_over_keys(const Backward& call, const Plan& plan, const std::optional<Tensor>& q_sums,
                      const std::optional<Tensor>& k, const std::optional<Tensor>& v);

} // namespace kiln::detail::attention
