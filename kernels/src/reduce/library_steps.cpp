// The library's reductions, written as a user's own would be.
#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/common/precision.hpp"
#include "kernels/src/common/statistics.hpp"
#include "kernels/src/reduce/steps.hpp"

#include <kiln/frontend/language.hpp>

#include <limits>

namespace kiln::detail {
namespace {

enum class Extreme : std::uint8_t { Least, Greatest };

bool is_float_dtype(StorageType dtype) { return kind_of(dtype) == Kind::Float; }

DType<Kind::Float> fraction_dtype(const ReduceDType& dtype) {
  return total_dtype(dtype.input, dtype.output) == f32 ? f32 : f64;
}

/// Holds every element exactly, in a register's 32 or 64 bits.
StorageType register_dtype(StorageType input) {
  if (size_of(input) >= 4) {
    return input;
  }
  return is_float_dtype(input) ? StorageType{f32} : i32;
}

/// Steps whose partial result is one number of `dtype`, and is the result.
ReduceSteps<Number> plain_steps(Scalar identity, StorageType dtype,
                                std::function<Number(const Number&, const Number&)> combine) {
  return {.identity = [=](Scope& s, const ReduceDType&) { return s.constant(identity, dtype); },
          .prepare = [=](const Number& x, const Int&) { return cast(x, dtype); },
          .combine = std::move(combine),
          .finish = [](const Number& total, const Int&) { return total; }};
}

CompleteSteps sum_steps(StorageType input, StorageType total) {
  CompleteSteps steps{on_fields(plain_steps(0, total, add_wrapping))};
  if (is_float_dtype(input) || size_of(input) <= 2) {
    // The lanes of small integers add up in an i32, at half the cost.
    const StorageType narrow = is_float_dtype(input) ? total : i32;
    steps.prepare_vector = [=](const Number& x, const Int&) {
      return Fields{cast(lane_sum(cast(x, narrow)), total).value()};
    };
  }
  return steps;
}

/// A sum, and its shrunk twin.
struct TwinSums {
  Float sum;
  Float twin;
};

/// For elements whose sum may overflow, which their mean cannot.
CompleteSteps large_mean_steps(DType<Kind::Float> dtype) {
  const auto sums_of = [=](const Number& elements, const Int& /*position*/) {
    const Float x = cast(elements, dtype);
    return TwinSums{lane_sum(x), lane_sum(x * shrinkage)};
  };
  CompleteSteps steps{on_fields<TwinSums>({
      .identity =
          [=](Scope& s, const ReduceDType&) {
            return TwinSums{s.constant(0, dtype), s.constant(0, dtype)};
          },
      .prepare = sums_of,
      .combine = [](const TwinSums& a,
                    const TwinSums& b) { return TwinSums{a.sum + b.sum, a.twin + b.twin}; },
      .finish =
          [=](const TwinSums& all, const Int& count) {
            const Float twin = all.twin / cast(count, dtype);
            const double limit = greatest_of(dtype) * shrinkage; // Rounding may have passed it.
            return restored(all.sum / cast(count, dtype),
                            select(is_finite(twin), clamp(twin, -limit, limit), twin));
          },
  })};
  steps.prepare_vector = steps.prepare;
  return steps;
}

CompleteSteps mean_steps(const ReduceDType& dtype) {
  if (may_overflow(dtype.input, fraction_dtype(dtype))) {
    return large_mean_steps(fraction_dtype(dtype));
  }
  CompleteSteps steps = sum_steps(dtype.input, fraction_dtype(dtype));
  steps.finish = [](const Fields& total, const Int& count) {
    const Float sum(total[0]);
    return sum / cast(count, sum.dtype());
  };
  return steps;
}

/// The value that loses to every other.
Scalar worst(Extreme extreme, StorageType dtype) {
  const bool is_low = extreme == Extreme::Greatest;
  if (is_float_dtype(dtype)) {
    return std::numeric_limits<double>::infinity() * (is_low ? -1 : 1);
  }
  const std::uint64_t lowest = has_sign(dtype) ? std::uint64_t{1} << (8 * size_of(dtype) - 1) : 0;
  return Scalar::from_bits(is_low ? lowest : ~lowest, dtype);
}

/// Whether `a` is strictly the better. A NaN beats every number.
Bool beats(Extreme extreme, const Number& a, const Number& b) {
  const Bool is_no_better = extreme == Extreme::Greatest ? a <= b : a >= b;
  return is_float_dtype(a.dtype()) ? !(is_no_better | is_nan(b.as<Float>())) : !is_no_better;
}

ReduceSteps<Number> extreme_steps(Extreme extreme, StorageType dtype) {
  return plain_steps(worst(extreme, dtype), dtype, [=](const Number& a, const Number& b) {
    return select(beats(extreme, b, a), b, a);
  });
}

/// Integers' magnitudes are unsigned, since the lowest has none in its own dtype.
ReduceSteps<Number> magnitude_steps(StorageType input) {
  const StorageType wide = register_dtype(input);
  const StorageType without_sign = size_of(wide) == 8 ? u64 : u32;
  const StorageType dtype = is_float_dtype(wide) ? wide : without_sign;
  ReduceSteps<Number> steps = extreme_steps(Extreme::Greatest, dtype);
  steps.prepare = [=](const Number& element, const Int&) -> Number {
    const Number x = cast(element, wide);
    const Number bits = cast(x, dtype);
    return is_float_dtype(wide) ? abs(x) : select(x < 0, 0 - bits, bits);
  };
  return steps;
}

struct Contender {
  Number value;
  Int position;
};

Contender best_lane(Extreme extreme, const Number& vector, const Int& first) {
  Var value = lane(vector, 0);
  Var offset = first * 0;
  for (int k = 1; k < vector.vector_size(); ++k) {
    const Bool wins = beats(extreme, lane(vector, k), value);
    value = select(wins, lane(vector, k), value);
    offset = select(wins, k, offset);
  }
  return {value, first + offset};
}

CompleteSteps position_steps(Extreme extreme, StorageType dtype) {
  CompleteSteps steps{on_fields<Contender>({
      // It ties for the best only if every element does, and then 0 is the answer.
      .identity =
          [=](Scope& s, const ReduceDType&) {
            return Contender{s.constant(worst(extreme, dtype), dtype), s.constant(0, index_type)};
          },
      .prepare = [=](const Number& x, const Int& at) { return Contender{cast(x, dtype), at}; },
      .combine =
          [=](const Contender& a, const Contender& b) {
            const Bool wins_tie = (b.position < a.position) & !beats(extreme, a.value, b.value);
            return select(beats(extreme, b.value, a.value) | wins_tie, b, a);
          },
      .finish = [](const Contender& best, const Int&) { return cast(best.position, i64); },
  })};
  steps.prepare_vector = [=](const Number& x, const Int& first) {
    return flatten(best_lane(extreme, cast(x, dtype), first), {});
  };
  return steps;
}

/// A variance's elements are scaled by this, so that no distance between two overflows, and its
/// square is a shrunk twin. What they lose by it is too small to have a square.
constexpr double root_of_shrinkage = 0x1p-24;
static_assert(root_of_shrinkage * root_of_shrinkage == shrinkage);

struct Moments {
  /// Of the scaled elements.
  Centre centre;
  /// The sum of the elements' squared distances from their mean, and its shrunk twin.
  Float spread;
  Float twin;
};

Moments merge_moments(const Moments& a, const Moments& b) {
  const auto [centre, gap, weight] = merge_centres(a.centre, b.centre);
  const Float weighted = gap * weight;
  return {centre, a.spread + b.spread + weighted * (1 / shrinkage) * gap,
          a.twin + b.twin + weighted * gap};
}

/// Two passes over some elements, about the first of them. An infinity has no distance from itself,
/// so its spread is NaN.
Moments moments_of(std::span<const BatchElement> elements, DType<Kind::Float> dtype) {
  const Scope s(elements.front().value.value().builder());
  const Float first = cast(elements.front().value, dtype) * root_of_shrinkage;
  if (elements.size() == 1) {
    return {{s.constant(1, dtype), first, s.constant(0, dtype)}, first * 0, first * 0};
  }
  std::vector<Float> offsets;
  Var count = s.constant(1, dtype);
  Var sum = s.constant(-0.0, dtype);
  for (const auto& [value, is_inside] : elements.subspan(1)) {
    offsets.push_back(fma(cast(value, dtype), root_of_shrinkage, -first));
    count += cast(is_inside, dtype);
    sum += offsets.back();
  }
  const Float shift = sum * approx::recip(count);
  Var spread = shift * (1 / shrinkage) * shift;
  Var twin = shift * shift;
  for (std::size_t k = 1; k < elements.size(); ++k) {
    const Float distance = fma(-shift, cast(elements[k].is_inside, dtype), offsets[k - 1]);
    spread += distance * (1 / shrinkage) * distance;
    twin += distance * distance;
  }
  return {{count, first, shift}, spread, twin};
}

/// Each lane is taken out once, since a CPU is slow to mix them.
Moments moments_of_lanes(const Number& vector, DType<Kind::Float> dtype) {
  const Bool is_inside = Scope(vector.value().builder()).constant(true, boolean);
  std::vector<BatchElement> lanes;
  lanes.reserve(vector.vector_size());
  for (int k = 0; k < vector.vector_size(); ++k) {
    lanes.push_back({lane(vector, k), is_inside});
  }
  return moments_of(lanes, dtype);
}

CompleteSteps variance_steps(DType<Kind::Float> dtype) {
  CompleteSteps steps{on_fields<Moments>({
      .identity =
          [=](Scope& s, const ReduceDType&) {
            const Float zero = s.constant(0, dtype);
            return Moments{{zero, zero, zero}, zero, zero};
          },
      .prepare = [=](const Number& x, const Int&) { return moments_of_lanes(x, dtype); },
      .combine = merge_moments,
      .finish =
          [=](const Moments& all, const Int& n) {
            return restored(all.spread / cast(n, dtype), all.twin / cast(n, dtype));
          },
  })};
  steps.prepare_vector = steps.prepare;
  steps.prepare_batch = [=](std::span<const BatchElement> elements) {
    return flatten(moments_of(elements, dtype), {});
  };
  return steps;
}

/// Stands for `scaled * exp(peak)`.
struct Exponentials {
  Float peak;
  Float scaled;
};

Exponentials add_exponentials(const Exponentials& a, const Exponentials& b) {
  const Bool is_a_higher = a.peak > b.peak;
  const Exponentials high = select(is_a_higher, a, b);
  const Exponentials low = select(is_a_higher, b, a);
  const Float gap = select(a.peak == b.peak, 0, low.peak - high.peak); // Infinities may be equal.
  return {high.peak, high.scaled + low.scaled * approx::exp(gap)};
}

ReduceSteps<Exponentials> logsumexp_steps(DType<Kind::Float> dtype) {
  return {
      .identity =
          [=](Scope& s, const ReduceDType&) {
            return Exponentials{s.constant(worst(Extreme::Greatest, dtype), dtype),
                                s.constant(0, dtype)};
          },
      .prepare =
          [=](const Number& x, const Int&) {
            return Exponentials{cast(x, dtype), Scope(x.value().builder()).constant(1, dtype)};
          },
      .combine = add_exponentials,
      .finish = [](const Exponentials& all, const Int&) { return all.peak + log(all.scaled); },
  };
}

} // namespace

CompleteSteps library_steps(ReduceOp op, const ReduceDType& dtype) {
  const StorageType exact = register_dtype(dtype.input);
  switch (op) {
  case ReduceOp::Sum: return sum_steps(dtype.input, total_dtype(dtype.input, dtype.output));
  case ReduceOp::Prod:
    return {on_fields(plain_steps(1, total_dtype(dtype.input, dtype.output), multiply_wrapping))};
  case ReduceOp::Mean: return mean_steps(dtype);
  case ReduceOp::Min: return {on_fields(extreme_steps(Extreme::Least, exact))};
  case ReduceOp::Max: return {on_fields(extreme_steps(Extreme::Greatest, exact))};
  case ReduceOp::MaxAbs: return {on_fields(magnitude_steps(dtype.input))};
  case ReduceOp::ArgMin: return position_steps(Extreme::Least, exact);
  case ReduceOp::ArgMax: return position_steps(Extreme::Greatest, exact);
  case ReduceOp::Any: return {on_fields(plain_steps(false, boolean, std::bit_or{}))};
  case ReduceOp::All: return {on_fields(plain_steps(true, boolean, std::bit_and{}))};
  case ReduceOp::Var: return variance_steps(fraction_dtype(dtype));
  case ReduceOp::LogSumExp: break;
  }
  return {on_fields(logsumexp_steps(fraction_dtype(dtype)))};
}

} // namespace kiln::detail
