// A held share unrolls over its vectors, and a whole row loops over memory.
#include "kernels/src/rows/shares.hpp"

#include <limits>

namespace kiln::detail::rows {
namespace {

Monoid<Summary> sums_like(const Summary& zeros) {
  return {zeros, [](const Summary& a, const Summary& b) {
            Summary sums;
            std::ranges::transform(a, b, std::back_inserter(sums), std::plus{});
            return sums;
          }};
}

} // namespace

Float HeldShare::count() const {
  Var inside = Scope(eps().value().builder()).constant(0, eps().dtype());
  for (const Bool& is_inside : is_inside_) {
    inside += cast(is_inside, eps().dtype());
  }
  return is_along_ ? inside * lanes() : splat(inside, lanes());
}

Float HeldShare::greatest() const {
  Var most = vectors_.front();
  for (const Float& vector : std::span(vectors_).subspan(1)) {
    most = max(most, vector);
  }
  return is_along_ ? lane_max(most) : most.get();
}

Float HeldShare::sum(Term term) const {
  Var total = term(vectors_.front());
  for (const Float& vector : std::span(vectors_).subspan(1)) {
    total += term(vector);
  }
  return is_along_ ? lane_sum(total) : total.get();
}

std::pair<Float, Float> HeldShare::deviations(const Float& scale, const Float& mean) const {
  const Scope s(mean.value().builder());
  // A GPU has no registers to spare for two vectors of sums, and a CPU is slow across lanes.
  const bool sums_lanes = is_along_ && !s.target().is_cpu();
  Var sum = s.constant(0, mean.dtype(), sums_lanes ? 1 : lanes());
  Var squares = sum.get();
  for (std::size_t k = 0; k < vectors_.size(); ++k) {
    const Float deviations = fma(vectors_[k], scale, select(is_inside_[k], -mean, 0));
    for (int part = 0; part < lanes() / sum.vector_size(); ++part) {
      const Float deviation = sums_lanes ? lane(deviations, part) : deviations;
      sum += deviation;
      squares = fma(deviation, deviation, squares);
    }
  }
  return is_along_ ? std::pair{lane_sum(sum), lane_sum(squares)}
                   : std::pair{sum.get(), squares.get()};
}

void WholeRow::walk(Visit whole, Visit tail) const {
  const int units = s_.plane_size();
  const Int end = rows_.length - modulo(rows_.length, units);
  const auto at = [&](Visit visit, const Int& position) {
    visit(cast(row_.load_neighbour(position), eps().dtype()), position);
  };
  for (const Int first : s_.range(0, end, units)) {
    at(whole, first + s_.unit_pos());
  }
  s_.if_(end + s_.unit_pos() < rows_.length, [&] { at(tail, end + s_.unit_pos()); });
}

Summary WholeRow::reduce(const Monoid<Summary>& monoid, int levels,
                         llvm::function_ref<Summary(const Float&)> term) const {
  // The tail stays out of the cascade, whose count is then the same in every unit.
  Cascade<Summary> cascade(s_, monoid, levels);
  StructVar total(monoid.identity);
  walk([&](const Float& x, const Int&) { cascade.add(term(x)); },
       [&](const Float& x, const Int&) { total.set(monoid.combine(monoid.identity, term(x))); });
  const Summary of_whole_planes = cascade.finish();
  total.set(monoid.combine(of_whole_planes, total.get()));
  // With the farthest partners first, each step needs only half of the registers of the last.
  for (int distance = s_.plane_size() / 2; distance > 0; distance /= 2) {
    const Summary own = total.get();
    total.set(monoid.combine(own, plane_shuffle_xor(own, distance)));
  }
  return plane_broadcast(total.get(), 0);
}

Float WholeRow::greatest() const {
  const Float least = s_.constant(-std::numeric_limits<double>::infinity(), eps().dtype());
  // A CPU takes one instruction for this, and five for `max`. A NaN in `b` loses in both.
  const auto greater = [](const Summary& a, const Summary& b) {
    return Summary{select(b[0] > a[0], b[0], a[0])};
  };
  return reduce({{least}, greater}, 1, [](const Float& x) { return Summary{x}; }).front();
}

Float WholeRow::sum(Term term) const {
  return reduce(sums_like({s_.constant(0, eps().dtype())}), rows_.tiling.levels,
                [&](const Float& x) { return Summary{term(x)}; })
      .front();
}

std::pair<Float, Float> WholeRow::deviations(const Float& scale, const Float& mean) const {
  const Float zero = s_.constant(0, eps().dtype());
  const Summary sums = reduce(sums_like({zero, zero}), rows_.tiling.levels, [&](const Float& x) {
    const Float deviation = fma(x, scale, -mean);
    return Summary{deviation, deviation * deviation};
  });
  return {sums[0], sums[1]};
}

} // namespace kiln::detail::rows
