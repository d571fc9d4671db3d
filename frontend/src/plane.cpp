// Shuffles, and the sum that is built from them.
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/scope.hpp>

namespace kiln::detail {
namespace {

using ir::Op;

/// Each step adds the same two numbers in both partners, so every unit ends with the same bits.
ir::Value sum_by_butterfly(const Scope& s, ir::Value x, Location at) {
  for (int mask = s.plane_size() / 2; mask > 0; mask /= 2) {
    x = s.builder().append(Op::Add, {x, expand_shuffle(Op::ShuffleXor, x, {mask, at})}, at);
  }
  return x;
}

/// In a short plane some units have no partner, so the sum gathers in unit 0 and is handed out.
ir::Value sum_by_tree(const Scope& s, ir::Value x, Location at) {
  const Term unit(s.unit_pos(Axis::All, at).value(), at);
  const Term in_plane(s.unit_pos_in_plane(at).value(), at);
  const auto with = [&](Op op, const Term& a, const Term& b) {
    return Term(apply(op, {a, b}), at);
  };
  for (int distance = s.plane_size() / 2; distance > 0; distance /= 2) {
    const Term has_partner =
        with(Op::And, with(Op::Less, in_plane, {s.plane_size() - distance, at}),
             with(Op::Less, unit, {s.cube_dim().count() - distance, at}));
    const Term other(expand_shuffle(Op::ShuffleDown, x, {distance, at}), at);
    x = apply(Op::Select, {has_partner, with(Op::Add, {x, at}, other), {x, at}});
  }
  return expand_shuffle(Op::Shuffle, x, {0, at});
}

} // namespace

ir::Value expand_shuffle(ir::Op op, const ir::Value& x, const Term& amount) {
  const ir::Builder builder = x.builder();
  return builder.append(op, {x, amount.expand(builder, i32)}, amount.location());
}

ir::Value expand_plane_sum(const ir::Value& x, Location at) {
  const Scope s(x.builder());
  return s.cube_dim().count() % s.plane_size() == 0 ? sum_by_butterfly(s, x, at)
                                                    : sum_by_tree(s, x, at);
}

} // namespace kiln::detail
