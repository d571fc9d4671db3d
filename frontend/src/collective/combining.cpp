// Trees of shuffles that keep the units' order.
#include "frontend/src/collective/combining.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/math.hpp>
#include <kiln/frontend/plane.hpp>

namespace kiln::detail {

Fields expand_select(const Term& condition, const Fields& a, const Fields& b) {
  const Location at = condition.location();
  Fields chosen;
  for (std::size_t i = 0; i < a.size(); ++i) {
    chosen.push_back(apply(Op::Select, {condition, {a[i], at}, {b[i], at}}));
  }
  return chosen;
}

Combine combine_with(Op op, Location at) {
  return [=](const Fields& earlier, const Fields& later) {
    return Fields{earlier.front().builder().append(op, {earlier.front(), later.front()}, at)};
  };
}

Fields combined(const Combine& combine, const Fields& earlier, const Fields& later, Location at) {
  const Attribution own_lines(earlier.front().builder(), {});
  Fields result = combine(earlier, later);
  for (std::size_t i = 0; i < result.size(); ++i) {
    if (result[i].type() != later[i].type()) {
      fail(ErrorKind::InvalidKernel, at,
           "the combining function takes {} and gives {}; it must keep each type",
           to_string(later[i].type()), to_string(result[i].type()));
    }
  }
  return result;
}

Fields combined_where(const Bool& condition, const Combine& combine, const Fields& earlier,
                      const Fields& later, Location at) {
  const Scope s(condition.value().builder());
  if (later.size() == 1) { // A guard is no effect, so the C++ compiler's order does not show.
    const auto compute = [&] { return Number(combined(combine, earlier, later, at).front()); };
    return {s.guard(condition, Number(later.front()), compute).value()};
  }
  StructVar result(later);
  s.if_(condition, [&] { result.set(combined(combine, earlier, later, at)); });
  return result.get();
}

Fields combine_entries(const SharedFields& entries, const Int& first, int count, int step,
                       const Combine& combine, Location at) {
  if (count == 1) {
    return entries.read(first);
  }
  const int half = count / 2;
  const Fields earlier = combine_entries(entries, first, half, step, combine, at);
  const Fields later =
      combine_entries(entries, first + (half * step), count - half, step, combine, at);
  return combined(combine, earlier, later, at);
}

Fields reduce_groups(Fields x, int size, const Combine& combine, Location at) {
  const Int unit = Scope(x.front().builder()).unit_pos();
  for (int mask = 1; mask < size; mask *= 2) {
    const Fields other = expand_shuffle(Op::ShuffleXor, x, {mask, at});
    const Term is_earlier = term((unit & mask) == 0, at);
    x = combined(combine, expand_select(is_earlier, x, other), expand_select(is_earlier, other, x),
                 at);
  }
  return x;
}

Fields scan_first_units(Fields x, int size, const Combine& combine, Location at) {
  const Scope s(x.front().builder());
  const Int unit = s.unit_pos_in_plane();
  for (int distance = 1; distance < size; distance *= 2) {
    const Bool has_partner =
        size < s.plane_size() ? (unit >= distance) & (unit < size) : unit >= distance;
    x = combined_where(has_partner, combine, expand_shuffle(Op::ShuffleUp, x, {distance, at}), x,
                       at);
  }
  return x;
}

Fields shift_scan(const Fields& inclusive, const Fields& identity, Location at) {
  const Bool is_first = Scope(inclusive.front().builder()).unit_pos_in_plane() == 0;
  return expand_select(term(is_first, at), identity,
                       expand_shuffle(Op::ShuffleUp, inclusive, {1, at}));
}

Int last_in_plane(const Scope& s) {
  const std::int64_t last = s.plane_size() - 1;
  return has_short_plane(s) ? min(s.cube_dim().count() - 1 - s.plane_pos() * s.plane_size(), last)
                            : s.constant(last, index_type);
}

} // namespace kiln::detail
