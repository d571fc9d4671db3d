// Every combination has a fixed place in its tree, so every run gives the same bits.
#include "frontend/src/collective/combining.hpp"
#include "ir/src/fail.hpp"

#include <kiln/frontend/casts.hpp>
#include <kiln/frontend/divisor.hpp>
#include <kiln/frontend/plane.hpp>
#include <kiln/frontend/team.hpp>

#include <bit>

namespace kiln {

using detail::Combine;
using detail::combined;
using detail::Fields;
using detail::SharedFields;

namespace {

/// The most that a unit reads in one round of `reduce`. More would save a barrier, at a cost in
/// registers.
constexpr std::size_t bytes_per_round = 256;

/// How many partial results a unit combines in one round.
int radix_for(const Fields& like) {
  std::size_t bytes = 0;
  for (const ir::Value& field : like) {
    bytes += std::max(size_of(field.type().dtype), size_of(u32)) * field.type().lanes;
  }
  return static_cast<int>(std::bit_floor(std::max<std::size_t>(bytes_per_round / bytes, 2)));
}

bool is_power_of_two(int n) { return n > 0 && std::has_single_bit(static_cast<unsigned>(n)); }

int checked_team_size(const Scope& s, int size, int pitch, Location at) {
  const std::int64_t units = s.cube_dim().count();
  if (!is_power_of_two(size) || pitch < 1 || units % (std::int64_t{size} * pitch) != 0) {
    fail(ErrorKind::InvalidKernel, at,
         "cannot divide {} units into teams of {} at a pitch of {}; the size must be a power of "
         "two, and the size times the pitch must divide the units",
         units, size, pitch);
  }
  return size;
}

/// `unit_pos / divisor % count`. A division by a constant takes fewer instructions if unsigned.
Int digit_of_unit(const Scope& s, int divisor, int count) {
  const Int rest = quotient(cast(s.unit_pos(), u32), divisor);
  const bool is_highest = s.cube_dim().count() == std::int64_t{divisor} * count;
  return count == 1 ? s.constant(0, index_type)
                    : cast(is_highest ? rest : modulo(rest, count), index_type);
}

Int team_position(const Scope& s, int size, int pitch) {
  const int groups = static_cast<int>(s.cube_dim().count()) / (size * pitch);
  return (digit_of_unit(s, size * pitch, groups) * pitch) + digit_of_unit(s, 1, pitch);
}

/// Gives `use(read)`, where `read(k)` is the total of the same team in cube k. Each cube writes to
/// all the others and reads only its own memory, so any of them may then end.
template <class Use> auto with_cube_totals(const Team& team, const Fields& total, const Use& use) {
  const Scope& s = team.scope();
  const std::int64_t cubes = s.cluster_dim().count();
  const SharedFields totals(s, total, cubes * team.per_cube(), "cube_totals");
  const auto place = [&](const Int& cube) { return (cube * team.per_cube()) + team.pos(); };
  for (int first = 0; first < cubes; first += team.size()) {
    const Int other = first + team.member();
    s.if_(other < cubes, [&] { totals.write(place(s.cube_pos_in_cluster()), total, other); });
  }
  s.cluster_barrier();
  auto result = use([&](const Int& cube) { return totals.read(place(cube)); });
  if (s.builder().is_in_loop()) {
    s.cluster_barrier(); // The next lap overwrites the totals.
  }
  return result;
}

} // namespace

SharedFields::SharedFields(const Scope& s, const Fields& like, std::int64_t length,
                           const std::string& name) {
  for (const ir::Value& field : like) {
    arrays_.push_back(
        s.shared(field.type().dtype, length, {.vector_size = field.type().lanes, .name = name}));
  }
}

Fields SharedFields::read(Operand<Kind::Int> i) const {
  Fields fields;
  for (const Shared<Number>& array : arrays_) {
    fields.push_back(Number(array[i]).value());
  }
  return fields;
}

void SharedFields::write(const Int& i, const Fields& fields, const std::optional<Int>& cube) const {
  for (std::size_t k = 0; k < fields.size(); ++k) {
    (cube ? arrays_[k].of_cube(*cube) : arrays_[k])[i] = Number(fields[k]);
  }
}

Team::Team(const Scope& s, int size, TeamOptions options, Location at)
    : s_(s), size_(checked_team_size(s, size, options.pitch, at)), pitch_(options.pitch),
      cubes_(options.spans_cluster ? static_cast<int>(s.cluster_dim().count()) : 1),
      per_plane_(is_power_of_two(pitch_) ? std::clamp(s.plane_size() / pitch_, 1, size) : 1),
      agreeing_(per_plane_), pos_(team_position(s, size, pitch_)),
      member_(digit_of_unit(s, pitch_, size)), plane_(quotient(member_, per_plane_)) {
  if (cubes_ > 1) {
    s.cluster_barrier(at); // A cube's shared memory is there for the others once it has started.
  }
}

/// Partners combine in opposite orders, so their bits may differ.
Fields Team::butterfly(const Fields& x, const Combine& combine, Location at) const {
  StructVar total(x); // It keeps each step's shuffles together, so that their latencies overlap.
  for (int mask = 1; mask < per_plane_; mask *= 2) {
    const Fields own = total.get();
    total.set(combined(combine, own, plane_shuffle_xor(own, mask * pitch_), at));
  }
  return total.get();
}

Fields Team::expand_reduce(const Fields& x, const Combine& combine, Location at) const {
  if (cubes_ > 1) {
    return expand_all_reduce(x, combine, {}, at);
  }
  const Attribution attribution(s_.builder(), at);
  StructVar total(butterfly(x, combine, at));
  // At first each plane holds a partial result, and after each round the first `holders` members.
  for (int holders = planes(); holders > 1;) {
    const bool is_first = holders == planes();
    const SharedFields partials(s_, x, std::int64_t{holders} * per_cube(), "partials");
    s_.if_(is_first ? in_plane().member() == 0 : member_ < holders, [&] {
      partials.write(((is_first ? plane() : member_) * per_cube()) + pos_, total.get());
    });
    s_.barrier();
    const int count = std::min(holders, radix_for(x));
    holders /= count;
    s_.if_(member_ < holders, [&] {
      const Int first = holders == 1 ? pos_ : (member_ * per_cube()) + pos_;
      total.set(combine_entries(partials, first, count, holders * per_cube(), combine, at));
    });
  }
  if (planes() > 1 && s_.builder().is_in_loop()) {
    s_.barrier(); // The next lap overwrites the partial results.
  }
  return total.get();
}

Fields Team::expand_all_reduce(Fields x, const Combine& combine, const PlaneStage& stage,
                               Location at) const {
  const Attribution attribution(s_.builder(), at);
  const auto reduce_first = [&](int members, const Fields& own) {
    Team part(s_, members, {.pitch = pitch_});
    part.agreeing_ = agreeing_;
    if (members == 1 || stage) {
      return members == 1 ? own : stage(part, own);
    }
    const Int first = s_.unit_pos_in_plane() & (s_.plane_size() - 1 - ((agreeing_ - 1) * pitch_));
    return plane_shuffle(part.butterfly(own, combine, at), first);
  };
  // Each plane joins all the totals for itself, which saves a barrier.
  const auto reduce_totals = [&](int count, const auto& read) {
    const int members = std::min(per_plane_, count & -count);
    const Int own = digit_of_unit(s_, pitch_, members);
    Fields total = read(own);
    for (int first = members; first < count; first += members) {
      total = combined(combine, total, read(own + first), at);
    }
    return reduce_first(members, total);
  };

  x = reduce_first(per_plane_, x);
  if (planes() > 1) {
    const SharedFields totals(s_, x, std::int64_t{planes()} * per_cube(), "plane_totals");
    s_.if_(in_plane().member() == 0, [&] { totals.write((plane() * per_cube()) + pos_, x); });
    s_.barrier();
    x = reduce_totals(planes(), [&](const Int& k) { return totals.read((k * per_cube()) + pos_); });
    if (cubes_ == 1 && s_.builder().is_in_loop()) {
      s_.barrier(); // The next lap overwrites the totals.
    }
  }
  if (cubes_ > 1) {
    x = with_cube_totals(*this, x, [&](const auto& read) { return reduce_totals(cubes_, read); });
  }
  return x;
}

ir::Value Team::expand_fold(ir::Op op, const ir::Value& x, Location at) const {
  const Combine combine = detail::combine_with(op, at);
  // The operation commutes exactly, so partners agree without a broadcast.
  const auto stage = [&](const Team& part, const Fields& own) {
    return part.butterfly(own, combine, at);
  };
  return expand_all_reduce({x}, combine, stage, at).front();
}

Scanned<Fields> Team::expand_scan(const Fields& x, const Monoid<Fields>& monoid,
                                  Unrolling unrolling, Location at) const {
  const Attribution attribution(s_.builder(), at);
  const auto combine = [&](const Fields& a, const Fields& b) {
    return combined(monoid.combine, a, b, at);
  };
  Scanned<Fields> scanned{monoid.identity, x};
  if (per_plane_ > 1) {
    const Int member = in_plane().member();
    StructVar running(x);
    const auto earlier = [&](const Int& step) {
      const Fields shuffled = plane_shuffle_up(running.get(), pitch_ << step);
      return select(member >= 1 << step, shuffled, monoid.identity);
    };
    const auto take = [&](const Int& step) { running.set(combine(earlier(step), running.get())); };
    const int steps = std::countr_zero(static_cast<unsigned>(per_plane_));
    if (unrolling == Unrolling::Full) {
      for (int step = 0; step < steps; ++step) {
        take(s_.constant(step, index_type));
      }
    } else {
      for (const Int step : s_.range(steps).unroll(1)) {
        take(step);
      }
    }
    scanned = {earlier(s_.constant(0, index_type)),
               plane_shuffle(running.get(), s_.unit_pos_in_plane() | ((per_plane_ - 1) * pitch_))};
  }
  const auto follow = [&](const Scanned<Fields>& outer) {
    scanned = {combine(outer.before, scanned.before), outer.total};
  };
  const Monoid<Fields> checked{monoid.identity, combine};
  if (planes() > 1) {
    follow(PlaneTotals(*this, checked).exchange(scanned.total, unrolling));
  }
  if (cubes_ > 1) {
    follow(with_cube_totals(*this, scanned.total, [&](const auto& read) {
      return detail::scan_alone(s_, cubes_, s_.cube_pos_in_cluster(), read, checked, unrolling);
    }));
  }
  return scanned;
}

} // namespace kiln
