// Summaries that merge in any grouping without losing accuracy, so that a row needs one exchange.
#include "kernels/src/rows/formulas.hpp"

#include "kernels/src/common/statistics.hpp"

#include <limits>
#include <numbers>

namespace kiln::detail::rows {
namespace {

Float constant_like(const Float& model, double value) {
  return Scope(model.value().builder()).constant(value, model.dtype(), model.vector_size());
}

/// The greatest element, and the sum of exp(x - greatest).
struct Exponentials {
  enum Field : std::uint8_t { Max, Sum };

  static Summary of_nothing(const Float& zero) {
    return {constant_like(zero, -greatest_of(zero.dtype())), zero};
  }

  static Summary summarize(const Share& share) {
    // Where all are -inf, a finite maximum makes their sum 0 and not NaN.
    const Float most = max(share.greatest(), -greatest_of(share.eps().dtype()));
    return {most, share.sum([&](const Float& x) { return approx::exp(x - most); })};
  }

  static Summary merge(const Summary& a, const Summary& b) {
    const Float most = max(a[Max], b[Max]);
    return {most, a[Sum] * approx::exp(a[Max] - most) + b[Sum] * approx::exp(b[Max] - most)};
  }

  static Float softmax(const Float& x, const Summary& row, const Float& /*length*/,
                       const Float& /*eps*/) {
    if (x.dtype() == f64) {
      return exp(x - row[Max]) * recip(row[Sum]);
    }
    // The quick exponential gives nothing below 2^-126, but its square does.
    const Float root = approx::exp2((x - row[Max]) * (std::numbers::log2e / 2));
    return root * approx::recip(row[Sum]) * root;
  }

  static Float log_softmax(const Float& x, const Summary& row, const Float& /*length*/,
                           const Float& /*eps*/) {
    return (x - row[Max]) - log(row[Sum]);
  }
};

/// How the norms keep their squares in range. A share whose squares and eps together are from
/// `least` to `most` has room for every later step, above and below. Any other is scaled by `step`
/// or its inverse until it is: three of those reach either end of the dtype.
struct ScaleRule {
  explicit ScaleRule(StorageType dtype)
      : least(dtype == f64 ? 0x1p-400 : 0x1p-48), most(dtype == f64 ? 0x1p700 : 0x1p80),
        step(dtype == f64 ? 0x1p340 : 0x1p42) {}

  [[nodiscard]] double greatest_scale() const { return step * step * step; }

  static constexpr int most_steps = 3;
  double least;
  double most;
  double step;
};

/// `Norm::at(share, scale)` at a scale that suits the share. All but extreme ones take one lap.
template <class Norm> Summary summarize_in_range(const Share& share) {
  const Scope s(share.eps().value().builder());
  const ScaleRule rule(share.eps().dtype());
  const Summary nothing = Norm::of_nothing(s.constant(0, share.eps().dtype(), share.rows()));
  StructVar result(nothing);
  Var next = constant_like(nothing.back(), 1);
  for ([[maybe_unused]] const Int lap : s.range(ScaleRule::most_steps + 1).unroll(1)) {
    const Float scale = next;
    const Summary summary = Norm::at(share, scale);
    result.set(summary);
    const Float size = Norm::size_of_squares(summary) + share.eps() * scale * scale;
    const Bool is_too_small = size < rule.least;
    const Bool is_too_large = !(size <= rule.most);
    s.if_(!lane_any(is_too_small | is_too_large), [&] { s.break_(); });
    next = select(is_too_small, scale * rule.step,
                  select(is_too_large, scale * (1 / rule.step), scale));
  }
  return result.get();
}

/// `a / b` of two powers of two, by the difference of the bits of 1 and of `b`.
Float ratio_of_scales(const Float& a, const Float& b) {
  const DType<Kind::Int> bits = b.dtype() == f64 ? u64 : u32;
  return a * reinterpret((2 * reinterpret(constant_like(b, 1), bits)) - reinterpret(b, bits),
                         b.dtype());
}

/// 1 / sqrt(squares / length + eps), for squares of that scale. A positive eps must stay so,
/// however far it is scaled down, since the squares of a constant row are 0.
Float inverse_deviation(const Float& squares, const Float& scale, const Float& length,
                        const Float& eps) {
  const double least =
      eps.dtype() == f64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return rsqrt(squares * approx::recip(length) + max(eps * scale * scale, min(eps, least)));
}

/// The count, the mean, and the sum of squares about that mean. No square of an element itself is
/// added up, so a large mean cancels nothing.
struct Moments {
  enum Field : std::uint8_t { Count, High, Low, Squares, Scale };

  static Summary of_nothing(const Float& zero) {
    return {zero, zero, zero, zero, constant_like(zero, ScaleRule(zero.dtype()).greatest_scale())};
  }

  /// The deviations from a rough mean add up to what that lacks.
  static Summary at(const Share& share, const Float& scale) {
    const Float count = share.count();
    const Float inverse = approx::recip(max(count, 1));
    const Float rough = share.sum([&](const Float& x) { return x * scale; }) * inverse;
    const auto [excess, squares] = share.deviations(scale, rough);
    // One step of Newton's method makes a quotient exact if it can be, as a constant row needs.
    const Float guess = excess * inverse;
    const Float shift = fma(fma(-guess, count, excess), inverse, guess);
    const Float high = rough + shift;
    return {count, high, shift - (high - rough), squares - excess * shift, scale};
  }

  static Float size_of_squares(const Summary& summary) {
    return summary[Squares] + summary[High] * summary[High];
  }

  static Summary merge(const Summary& a, const Summary& b) {
    const auto [centre, gap, weight] =
        merge_centres({a[Count], a[High], a[Low]}, {b[Count], b[High], b[Low]});
    return {centre.count, centre.high, centre.low, a[Squares] + b[Squares] + gap * weight * gap,
            a[Scale]};
  }

  static Summary at_scale(const Summary& summary, const Float& scale) {
    const Float ratio = ratio_of_scales(scale, summary[Scale]);
    return {summary[Count], summary[High] * ratio, summary[Low] * ratio,
            summary[Squares] * ratio * ratio, scale};
  }

  static Float layer_norm(const Float& x, const Summary& row, const Float& length,
                          const Float& eps) {
    const Float factor = inverse_deviation(row[Squares], row[Scale], length, eps);
    return fma(fma(x, row[Scale], -row[High]), factor, -row[Low] * factor);
  }
};

/// The sum of squares.
struct Power {
  enum Field : std::uint8_t { Squares, Scale };

  static Summary of_nothing(const Float& zero) {
    return {zero, constant_like(zero, ScaleRule(zero.dtype()).greatest_scale())};
  }

  static Summary at(const Share& share, const Float& scale) {
    const auto square = [&](const Float& element) {
      const Float x = element * scale;
      return x * x;
    };
    return {share.sum(square), scale};
  }

  static Float size_of_squares(const Summary& summary) { return summary[Squares]; }

  static Summary merge(const Summary& a, const Summary& b) {
    return {a[Squares] + b[Squares], a[Scale]};
  }

  static Summary at_scale(const Summary& summary, const Float& scale) {
    const Float ratio = ratio_of_scales(scale, summary[Scale]);
    return {summary[Squares] * ratio * ratio, scale};
  }

  static Float rms_norm(const Float& x, const Summary& row, const Float& length, const Float& eps) {
    return x * row[Scale] * inverse_deviation(row[Squares], row[Scale], length, eps);
  }
};

Formula exponential_formula(decltype(Formula::apply) apply) {
  return {-std::numeric_limits<double>::infinity(), Exponentials::of_nothing,
          Exponentials::summarize, Exponentials::merge, apply};
}

template <class Norm> Formula norm_formula(decltype(Formula::apply) apply) {
  return {0, Norm::of_nothing, summarize_in_range<Norm>, Norm::merge, apply, Norm::at_scale};
}

} // namespace

Summary Formula::combine(const Summary& a, const Summary& b) const {
  if (at_scale == nullptr) {
    return merge(a, b);
  }
  const Float scale = min(a.back(), b.back());
  const Summary first = at_scale(a, scale);
  return merge(first, at_scale(b, scale));
}

Summary Formula::all_reduce(const Team& team, const Summary& own) const {
  // A plane agrees on one scale first, and one vote tells it that all are 1, as they mostly are.
  const auto in_plane = [&](const Team& part, const Summary& summary) {
    StructVar scaled(summary);
    if (at_scale != nullptr) {
      part.scope().if_(plane_any(lane_any(summary.back() != 1)),
                       [&] { scaled.set(at_scale(summary, part.min(summary.back()))); });
    }
    return part.all_reduce(scaled.get(), merge);
  };
  return team.all_reduce(own, std::bind_front(&Formula::combine, this), in_plane);
}

Formula formula_of(Normalization normalization) {
  switch (normalization) {
  case Normalization::Softmax: return exponential_formula(Exponentials::softmax);
  case Normalization::LogSoftmax: return exponential_formula(Exponentials::log_softmax);
  case Normalization::LayerNorm: return norm_formula<Moments>(Moments::layer_norm);
  default: return norm_formula<Power>(Power::rms_norm);
  }
}

} // namespace kiln::detail::rows
