// The elementwise functions that are made of other operations.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/frontend/approx.hpp>
#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/integers.hpp>
#include <kiln/frontend/math.hpp>
#include <kiln/frontend/transcendental.hpp>

#include <algorithm>
#include <numbers>

namespace kiln::detail {
namespace {

/// Gives the literals their dtype, and calls `compute` with the `N` operands.
template <std::size_t N, class Compute>
ir::Value compose(std::initializer_list<Term> terms, const Compute& compute) {
  const ir::Value& typed = *std::ranges::find_if(terms, &Term::value)->value();
  const Attribution attribution(typed.builder(), terms.begin()->location());
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return compute(Number(std::data(terms)[I].expand(typed.builder(), typed.type().dtype))...)
        .value();
  }(std::make_index_sequence<N>{});
}

/// A `compose` for floats of one dtype. Narrow ones are computed in f32, and rounded once.
template <std::size_t N, class Compute>
ir::Value compose_floats(std::string_view name, std::initializer_list<Term> terms,
                         const Compute& compute) {
  return compose<N>(terms, [&](const Number& first, const auto&... rest) {
    const StorageType dtype = first.dtype();
    if (kind_of(dtype) != Kind::Float || ((rest.dtype() != dtype) || ...)) {
      fail(ErrorKind::InvalidKernel, terms.begin()->location(),
           "{} takes floats of one dtype; convert with cast(x, f32)", name);
    }
    return cast(compute(widen(first), widen(rest)...), dtype);
  });
}

/// `chosen`, unless one of the two that it was chosen from is a NaN.
Number keeping_nan(const Number& chosen, const Number& a, const Number& b) {
  return kind_of(chosen.dtype()) == Kind::Float ? select(is_nan(a), a, select(is_nan(b), b, chosen))
                                                : chosen;
}

/// Whether truncation rounded `a / b` up, given its remainder.
Bool was_rounded_up(const Number& remainder, const Number& b) {
  return (remainder != 0) & ((remainder ^ b) < 0);
}

/// Rotates left, or by the count's opposite.
Number rotate(const Number& x, const Number& count, Op towards, Location at) {
  if (kind_of(x.dtype()) != Kind::Int || x.dtype() == index_type) {
    fail(ErrorKind::InvalidKernel, at, "cannot rotate {}; it takes an integer of fixed width",
         name_of(x.dtype()));
  }
  const auto width = static_cast<int>(8 * size_of(x.dtype()));
  const StorageType plain = std::array{u8, u16, u32, u64}.at(std::countr_zero(size_of(x.dtype())));
  const Number bits = cast(x, plain);
  const Number by = cast(count, plain);
  const Number left = (towards == Op::ShiftLeft ? by : -by) & (width - 1);
  return cast(bits << left | bits >> (width - left), x.dtype());
}

} // namespace

ir::Value retype(ir::Op op, const ir::Value& x, ir::Type type, Location at) {
  const bool is_same =
      op == ir::Op::Splat ? type.lanes == x.type().lanes : type.dtype == x.type().dtype;
  return is_same ? x : x.builder().append(op, {x}, {.type = type}, at);
}

ir::Value expand_widen(std::initializer_list<Term> terms) {
  return compose<1>(
      terms, [](const Number& x) { return is_narrow_float(x.dtype()) ? Number(cast(x, f32)) : x; });
}

ir::Value expand_clamp(std::initializer_list<Term> terms) {
  return compose<3>(terms, [](const Number& x, const Number& low, const Number& high) {
    return min(max(x, low), high);
  });
}

ir::Value expand_minimum(std::initializer_list<Term> terms) {
  return compose<2>(terms,
                    [](const Number& a, const Number& b) { return keeping_nan(min(a, b), a, b); });
}

ir::Value expand_maximum(std::initializer_list<Term> terms) {
  return compose<2>(terms,
                    [](const Number& a, const Number& b) { return keeping_nan(max(a, b), a, b); });
}

ir::Value expand_recip(std::initializer_list<Term> terms) {
  return compose_floats<1>("recip", terms, [](const Number& x) { return 1 / x; });
}

ir::Value expand_approx_exp(std::initializer_list<Term> terms) {
  return compose_floats<1>("exp", terms, [](const Number& x) {
    return x.dtype() == f64 ? exp(x) : approx::exp2(x * std::numbers::log2e);
  });
}

ir::Value expand_approx_log(std::initializer_list<Term> terms) {
  return compose_floats<1>("log", terms, [](const Number& x) {
    return x.dtype() == f64 ? log(x) : approx::log2(x) * std::numbers::ln2;
  });
}

ir::Value expand_approx_pow(std::initializer_list<Term> terms) {
  return compose_floats<2>("pow", terms, [](const Number& a, const Number& b) {
    return a.dtype() == f64 ? pow(a, b) : approx::exp2(b * approx::log2(a));
  });
}

ir::Value expand_approx_divide(std::initializer_list<Term> terms) {
  return compose_floats<2>("divide", terms, [](const Number& a, const Number& b) {
    return a.dtype() == f64 ? a / b : a * approx::recip(b);
  });
}

ir::Value expand_floor_divide(std::initializer_list<Term> terms) {
  return compose<2>(terms, [](const Number& a, const Number& b) {
    const Number remainder = a % b;
    return a / b - cast(was_rounded_up(remainder, b), a.dtype());
  });
}

ir::Value expand_floor_remainder(std::initializer_list<Term> terms) {
  return compose<2>(terms, [](const Number& a, const Number& b) {
    const Number remainder = a % b;
    return remainder + select(was_rounded_up(remainder, b), b, 0);
  });
}

ir::Value expand_rotate_left(std::initializer_list<Term> terms) {
  return compose<2>(terms, [&](const Number& x, const Number& count) {
    return rotate(x, count, Op::ShiftLeft, terms.begin()->location());
  });
}

ir::Value expand_rotate_right(std::initializer_list<Term> terms) {
  return compose<2>(terms, [&](const Number& x, const Number& count) {
    return rotate(x, count, Op::ShiftRight, terms.begin()->location());
  });
}

} // namespace kiln::detail
