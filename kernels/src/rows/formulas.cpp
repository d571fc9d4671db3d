// Summaries that merge in any grouping without losing accuracy, so that a row needs one exchange.
#include "kernels/src/rows/formulas.hpp"

#include <kiln/frontend/language.hpp>

#include <limits>

namespace kiln::detail::rows {
namespace {

/// The sum of `term(k)` over a share's vectors, for each row.
template <class Term> Float sum_over(const Share& share, const Term& term) {
  Var total = term(0);
  for (std::size_t k = 1; k < share.vectors.size(); ++k) {
    total += term(k);
  }
  return share.direction == Direction::Along ? lane_sum(total) : total.get();
}

Float max_over(const Share& share) {
  Var most = share.vectors.front();
  for (const Float& vector : std::span(share.vectors).subspan(1)) {
    most = max(most, vector);
  }
  return share.direction == Direction::Along ? lane_max(most) : most.get();
}

/// The greatest element, and the sum of exp(x - greatest).
struct Exponentials {
  enum Field : std::uint8_t { Max, Sum };

  static Summary summarize(const Share& share) {
    // Where all are -inf, a finite maximum makes their sum 0 and not NaN.
    const Float greatest = max_over(share);
    const Float most =
        max(greatest, greatest.dtype() == f64 ? std::numeric_limits<double>::lowest()
                                              : std::numeric_limits<float>::lowest());
    return {most, sum_over(share, [&](auto k) { return approx::exp(share.vectors[k] - most); })};
  }

  static Summary merge(const Summary& a, const Summary& b) {
    const Float most = max(a[Max], b[Max]);
    return {most, a[Sum] * approx::exp(a[Max] - most) + b[Sum] * approx::exp(b[Max] - most)};
  }

  static Float softmax(const Float& x, const Summary& row, const Float& /*length*/,
                       const Float& /*eps*/) {
    return approx::exp(x - row[Max]) * approx::recip(row[Sum]);
  }

  static Float log_softmax(const Float& x, const Summary& row, const Float& /*length*/,
                           const Float& /*eps*/) {
    return (x - row[Max]) - log(row[Sum]);
  }
};

/// The count, the mean, and the sum of squares about that mean, merged as Chan, Golub and LeVeque
/// do. No square of an element itself is taken, so a large mean cancels nothing.
struct Moments {
  enum Field : std::uint8_t { Count, Mean, Squares };

  static Summary summarize(const Share& share) {
    const Float& first = share.vectors.front();
    const Float count = sum_over(share, [&](auto k) {
      return splat(cast(share.is_inside[k], first.dtype()).template as<Float>(),
                   first.vector_size());
    });
    const Float mean = sum_over(share, [&](auto k) { return share.vectors[k]; }) / max(count, 1);
    const Float squares = sum_over(share, [&](auto k) {
      const Float deviation = select(share.is_inside[k], share.vectors[k] - mean, 0);
      return deviation * deviation;
    });
    return {count, mean, squares};
  }

  static Summary merge(const Summary& a, const Summary& b) {
    const Float count = a[Count] + b[Count];
    const Float gap = b[Mean] - a[Mean];
    const Float shift = gap * approx::divide(b[Count], max(count, 1));
    return {count, select(a[Count] == 0, b[Mean], a[Mean] + shift),
            a[Squares] + b[Squares] + gap * (shift * a[Count])};
  }

  static Float layer_norm(const Float& x, const Summary& row, const Float& length,
                          const Float& eps) {
    return (x - row[Mean]) * rsqrt(row[Squares] * approx::recip(length) + eps);
  }
};

/// The sum of squares.
struct Power {
  static Summary summarize(const Share& share) {
    return {sum_over(share, [&](auto k) { return share.vectors[k] * share.vectors[k]; })};
  }

  static Summary merge(const Summary& a, const Summary& b) { return {a.front() + b.front()}; }

  static Float rms_norm(const Float& x, const Summary& row, const Float& length, const Float& eps) {
    return x * rsqrt(row.front() * approx::recip(length) + eps);
  }
};

} // namespace

Formula formula_of(Normalization normalization) {
  constexpr double nothing = -std::numeric_limits<double>::infinity();
  switch (normalization) {
  case Normalization::Softmax:
    return {nothing, Exponentials::summarize, Exponentials::merge, Exponentials::softmax};
  case Normalization::LogSoftmax:
    return {nothing, Exponentials::summarize, Exponentials::merge, Exponentials::log_softmax};
  case Normalization::LayerNorm:
    return {0, Moments::summarize, Moments::merge, Moments::layer_norm};
  default: return {0, Power::summarize, Power::merge, Power::rms_norm};
  }
}

} // namespace kiln::detail::rows
