// Teams: groups of units that reduce and scan together, from part of a plane up to a cluster.
#pragma once

#include <kiln/frontend/math.hpp>
#include <kiln/frontend/scope.hpp>
#include <kiln/frontend/structs.hpp>

namespace kiln {

struct TeamOptions {
  /// The distance in `unit_pos` between two members. The units between them are in other teams.
  int pitch = 1;
  /// Whether the teams at one position in all the cluster's cubes reduce and scan as one, in the
  /// order of the cubes. Making such a team waits at a cluster barrier.
  bool spans_cluster = false;
};

/// What a scan gives each member: the total of the members before it, and that of them all.
template <class T> struct Scanned {
  T before;
  T total;
};

/// Whether a scan's steps are unrolled, or stay a loop that is slower but takes fewer registers.
enum class Unrolling : std::uint8_t { Full, None };

/// A unit's team, when the cube is divided into teams of one size. The members in one plane meet by
/// shuffles, and planes and cubes through shared memory, always in the same order.
///
/// Every unit of the plane must reach a reduction or a scan, and every unit of the cube or the
/// cluster if the team is that wide. They bring their own barriers, and may stand in a loop.
class KILN_API Team {
public:
  /// `size` is a power of two, and `size * pitch` divides the cube's units.
  Team(const Scope& s, int size, TeamOptions options = {}, Location at = Location::current());

  [[nodiscard]] const Scope& scope() const { return s_; }
  /// The members in one cube, and this unit's position among them.
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Int& member() const { return member_; }
  /// The teams of a cube, and this team's position among them.
  [[nodiscard]] int per_cube() const { return static_cast<int>(s_.cube_dim().count()) / size_; }
  [[nodiscard]] const Int& pos() const { return pos_; }
  /// The members that share this unit's plane. If the pitch is no power of two, each is alone.
  [[nodiscard]] Team in_plane() const { return {s_, per_plane_, {.pitch = pitch_}}; }
  /// How many such parts the team has in one cube, and the position of this unit's among them.
  [[nodiscard]] int planes() const { return size_ / per_plane_; }
  [[nodiscard]] const Int& plane() const { return plane_; }

  /// All the members' values joined by `combine`, which must be associative and commutative. Only
  /// member 0 gets the result.
  template <Exchangeable T, class Combine>
  auto reduce(T&& x, const Combine& combine, Location at = Location::current()) const {
    return detail::unflatten<T>(expand_reduce(detail::flatten(std::forward<T>(x), at),
                                              detail::erase_combine<T>(combine, at), at));
  }

  /// A reduction whose result every member gets, with the same bits.
  template <Exchangeable T, class Combine>
  auto all_reduce(T&& x, const Combine& combine, Location at = Location::current()) const {
    return detail::unflatten<T>(expand_all_reduce(detail::flatten(std::forward<T>(x), at),
                                                  detail::erase_combine<T>(combine, at), {}, at));
  }

  /// An `all_reduce` that leaves each stage within a plane to `in_plane(team, x)`, for values that
  /// a plane has a quicker way to join.
  template <Exchangeable T, class Combine, std::invocable<Team, detail::Held<T>> InPlane>
  auto all_reduce(T&& x, const Combine& combine, const InPlane& in_plane,
                  Location at = Location::current()) const {
    const auto on_fields = [&](const Team& team, const Fields& fields) {
      const Attribution own_lines(s_.builder(), {});
      return detail::flatten(in_plane(team, detail::unflatten<T>(fields)), at);
    };
    return detail::unflatten<T>(expand_all_reduce(detail::flatten(std::forward<T>(x), at),
                                                  detail::erase_combine<T>(combine, at), on_fields,
                                                  at));
  }

  /// The sum, the least and the greatest, with the same bits in every member.
  template <Expression T> auto sum(T&& x, Location at = Location::current()) const {
    return detail::HandleFor<T>(expand_fold(ir::Op::Add, std::forward<T>(x).expand_read(at), at));
  }
  template <Expression T> auto min(T&& x, Location at = Location::current()) const {
    return detail::HandleFor<T>(expand_fold(ir::Op::Min, std::forward<T>(x).expand_read(at), at));
  }
  template <Expression T> auto max(T&& x, Location at = Location::current()) const {
    return detail::HandleFor<T>(expand_fold(ir::Op::Max, std::forward<T>(x).expand_read(at), at));
  }

  /// A scan in the order of the members. The monoid need not be commutative.
  template <class T>
  Scanned<T> scan(const std::type_identity_t<T>& x, const Monoid<T>& monoid,
                  Unrolling unrolling = Unrolling::Full, Location at = Location::current()) const {
    const Scanned<Fields> scanned = expand_scan(
        detail::flatten(x, at),
        {detail::flatten(monoid.identity, at), detail::erase_combine<T>(monoid.combine, at)},
        unrolling, at);
    return {detail::unflatten<T>(scanned.before), detail::unflatten<T>(scanned.total)};
  }

private:
  using Fields = detail::Fields;
  using PlaneStage = std::function<Fields(const Team&, const Fields&)>;

  [[nodiscard]] Fields butterfly(const Fields& x, const detail::Combine& combine,
                                 Location at) const;
  [[nodiscard]] Fields expand_reduce(const Fields& x, const detail::Combine& combine,
                                     Location at) const;
  [[nodiscard]] Fields expand_all_reduce(Fields x, const detail::Combine& combine,
                                         const PlaneStage& stage, Location at) const;
  [[nodiscard]] ir::Value expand_fold(ir::Op op, const ir::Value& x, Location at) const;
  [[nodiscard]] Scanned<Fields> expand_scan(const Fields& x, const Monoid<Fields>& monoid,
                                            Unrolling unrolling, Location at) const;

  Scope s_;
  int size_;
  int pitch_;
  int cubes_;
  int per_plane_;
  /// The members in a plane that end a reduction with one value. It exceeds `per_plane_` where
  /// several teams reduce copies of the same values.
  int agreeing_;
  Int pos_;
  Int member_;
  Int plane_;
};

namespace detail {

/// A shared array of structs, which is an array for each field.
class KILN_API SharedFields {
public:
  SharedFields(const Scope& s, const Fields& like, std::int64_t length, const std::string& name);

  [[nodiscard]] Fields read(Operand<Kind::Int> i) const;
  /// Writes to this cube's array, or to that of another cube in the cluster.
  void write(const Int& i, const Fields& fields, const std::optional<Int>& cube = {}) const;

private:
  std::vector<Shared<Number>> arrays_;
};

/// Each unit scans the `count` values that `read` gives, for the one at `own`.
template <class T, class Read>
Scanned<T> scan_alone(const Scope& s, int count, const Int& own, const Read& read,
                      const Monoid<T>& monoid, Unrolling unrolling) {
  StructVar<T> before(monoid.identity);
  StructVar<T> total(monoid.identity);
  for (const Int k : s.range(count).unroll(unrolling == Unrolling::Full ? count : 1)) {
    const T so_far = total.get();
    before.set(select(own == k, so_far, before.get()));
    total.set(monoid.combine(so_far, unflatten<T>(read(k))));
  }
  return {before.get(), total.get()};
}

} // namespace detail

/// Shared memory for a value from each plane of a team, in each of some slots. It is the second
/// half of `Team::scan`, for kernels that let several scans share one barrier.
template <class T> class PlaneTotals {
public:
  PlaneTotals(const Team& team, Monoid<T> monoid, int slots = 1)
      : team_(team), monoid_(std::move(monoid)),
        totals_(team.scope(), detail::flatten(monoid_.identity, {}),
                std::int64_t{slots} * team.planes() * team.per_cube(), "plane_totals") {}

  /// Stores the value of the plane's first member.
  void post(const Int& slot, const T& total) const {
    team_.scope().if_(team_.in_plane().member() == 0, [&] {
      totals_.write(place(slot, team_.plane()), detail::flatten(total, {}));
    });
  }

  /// Scans a slot's values. A barrier must have followed the posts.
  [[nodiscard]] Scanned<T> scan(const Int& slot, Unrolling unrolling = Unrolling::Full) const {
    const auto read = [&](const Int& plane) { return totals_.read(place(slot, plane)); };
    return detail::scan_alone(team_.scope(), team_.planes(), team_.plane(), read, monoid_,
                              unrolling);
  }

  /// Posts to slot 0 and scans it, with the barriers that this needs.
  [[nodiscard]] Scanned<T> exchange(const T& total, Unrolling unrolling = Unrolling::Full) const {
    if (team_.planes() == 1) {
      return {monoid_.identity, total};
    }
    const Scope& s = team_.scope();
    const Int slot = s.constant(0, index_type);
    post(slot, total);
    s.barrier();
    Scanned<T> scanned = scan(slot, unrolling);
    if (s.builder().is_in_loop()) {
      s.barrier(); // The next lap overwrites the totals.
    }
    return scanned;
  }

private:
  [[nodiscard]] Int place(const Int& slot, const Int& plane) const {
    return (((slot * team_.planes()) + plane) * team_.per_cube()) + team_.pos();
  }

  Team team_;
  Monoid<T> monoid_;
  detail::SharedFields totals_;
};

} // namespace kiln
