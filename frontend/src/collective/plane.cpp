// Votes and shuffles, and the reductions and scans that are built from them.
#include "frontend/src/collective/combining.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/plane.hpp>

namespace kiln {

Int plane_ballot(const Bool& condition, Location at) {
  return Int(condition.value().builder().append(ir::Op::Ballot, {condition.value()}, at));
}

Bool plane_all(const Bool& condition, Location at) {
  const Attribution attribution(condition.value().builder(), at);
  return plane_ballot(!condition) == 0;
}

Bool plane_any(const Bool& condition, Location at) {
  const Attribution attribution(condition.value().builder(), at);
  return plane_ballot(condition) != 0;
}

namespace detail {

Fields expand_shuffle(Op op, const Fields& x, const Term& amount) {
  const ir::Builder builder = x.front().builder();
  const ir::Value by = amount.expand(builder, i32);
  const int size = builder.target().plane_size;
  if (amount.value() == nullptr &&
      amount.literal().as<std::uint64_t>() >= static_cast<std::uint64_t>(size)) {
    fail(ErrorKind::InvalidKernel, amount.location(),
         "cannot shuffle with {}, as a plane has {} units; give a number from 0 to {}",
         to_string(amount.literal()), size, size - 1);
  }
  Fields shuffled;
  for (const ir::Value& field : x) {
    shuffled.push_back(builder.append(op, {field, by}, amount.location()));
  }
  return shuffled;
}

ir::Value expand_plane_fold(Op op, const ir::Value& x, Location at) {
  const Scope s(x.builder());
  const Combine combine = combine_with(op, at);
  if (has_short_plane(s)) {
    return expand_plane_reduce({x}, combine, at).front();
  }
  // The operation commutes, so both partners get the same bits without choosing who is first.
  Fields total{x};
  for (int mask = s.plane_size() / 2; mask > 0; mask /= 2) {
    total = combine(total, expand_shuffle(Op::ShuffleXor, total, {mask, at}));
  }
  return total.front();
}

ir::Value expand_plane_inclusive_sum(const ir::Value& x, Location at) {
  return expand_plane_inclusive_scan({x}, combine_with(Op::Add, at), at).front();
}

ir::Value expand_plane_exclusive_sum(const ir::Value& x, Location at) {
  const ir::Value zero = Term(0, at).expand(x.builder(), x.type().dtype);
  return expand_plane_exclusive_scan({x}, {zero}, combine_with(Op::Add, at), at).front();
}

Fields expand_plane_reduce(const Fields& x, const Combine& combine, Location at) {
  const Scope s(x.front().builder());
  const Attribution attribution(s.builder(), at);
  if (!has_short_plane(s)) {
    return reduce_groups(x, s.plane_size(), combine, at);
  }
  // Some units would have no partner, so the total gathers in the last and is handed out.
  const Fields scanned = scan_first_units(x, s.plane_size(), combine, at);
  return expand_shuffle(Op::Shuffle, scanned, {last_in_plane(s).value(), at});
}

Fields expand_plane_inclusive_scan(const Fields& x, const Combine& combine, Location at) {
  const Scope s(x.front().builder());
  const Attribution attribution(s.builder(), at);
  return scan_first_units(x, s.plane_size(), combine, at);
}

Fields expand_plane_exclusive_scan(const Fields& x, const Fields& identity, const Combine& combine,
                                   Location at) {
  const Attribution attribution(x.front().builder(), at);
  return shift_scan(expand_plane_inclusive_scan(x, combine, at), identity, at);
}

} // namespace detail
} // namespace kiln
