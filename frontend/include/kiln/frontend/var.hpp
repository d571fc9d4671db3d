// The variable of a kernel: the one thing, besides memory, that a branch or a loop can change.
#pragma once

#include <kiln/frontend/handles.hpp>

#include <deque>

namespace kiln {
namespace detail {

/// `+=` and its relatives, for handles and for tiles. `Self` is the reference through which the
/// left side may be changed, and `Updater::update` changes it.
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it has only friend functions.
template <class Self, class In, class Updater> class AssignmentSet {
  static void update(Self self, ir::Op op, const In& other) {
    Updater::update(std::forward<Self>(self), op, other);
  }
  using Op = ir::Op;

  friend void operator+=(Self a, In b) { update(std::forward<Self>(a), Op::Add, b); }
  friend void operator-=(Self a, In b) { update(std::forward<Self>(a), Op::Subtract, b); }
  friend void operator*=(Self a, In b) { update(std::forward<Self>(a), Op::Multiply, b); }
  friend void operator/=(Self a, In b) { update(std::forward<Self>(a), Op::Divide, b); }
  friend void operator%=(Self a, In b) { update(std::forward<Self>(a), Op::Remainder, b); }
  friend void operator&=(Self a, In b) { update(std::forward<Self>(a), Op::And, b); }
  friend void operator|=(Self a, In b) { update(std::forward<Self>(a), Op::Or, b); }
  friend void operator^=(Self a, In b) { update(std::forward<Self>(a), Op::Xor, b); }
  friend void operator<<=(Self a, In b) { update(std::forward<Self>(a), Op::ShiftLeft, b); }
  friend void operator>>=(Self a, In b) { update(std::forward<Self>(a), Op::ShiftRight, b); }
};

/// Those assignments, for whatever has `expand_read` and a plain assignment.
template <class Self, Kind K>
class Updates : public Logic<K>, AssignmentSet<Self, Operand<K>, Updates<Self, K>> {
  friend AssignmentSet<Self, Operand<K>, Updates>;

  static void update(Self self, ir::Op op, const Term& other) {
    const Location at = other.location();
    const Term old(std::forward<Self>(self).expand_read(at), at);
    // NOLINTNEXTLINE(bugprone-use-after-move): a read takes nothing from it.
    std::forward<Self>(self) = Operand<K>(Handle<K>(apply(op, {old, other})), at);
  }
};

} // namespace detail

/// A variable of each unit, with the dtype and the vector size of its first value. It cannot be
/// copied, since a copy would name the same variable: write `Var b = a.get()`.
template <class H> class Var : public detail::Updates<Var<H>&, H::kind> {
public:
  template <detail::ExpressionOf<H::kind> T>
    requires(!std::same_as<std::remove_cvref_t<T>, Var>)
  Var(T&& initial, Location at = Location::current()) // NOLINT(*-reference-overload)
      : place_(declare(std::forward<T>(initial).expand_read(at), at)) {}

  Var(const Var&) = delete;
  ~Var() = default;

  /// A scalar is given to every lane.
  void operator=(Operand<H::kind> value) & {
    const ir::Builder builder = place_.builder();
    builder.append(ir::Op::Set, {place_, value.expand_as(builder, place_.type())},
                   value.location());
  }
  /// Stands in for the copy assignment, so that `a = b` takes the one above.
  Var& operator=(const Var&) && = delete;

  /// The variable's value at this point.
  [[nodiscard]] H get(Location at = Location::current()) const { return H(expand_read(at)); }
  [[nodiscard]] DType<H::kind> dtype() const { return {place_.type().dtype}; }
  [[nodiscard]] int vector_size() const { return place_.type().lanes; }

  /// Exchanges the values of two variables, on the device.
  // NOLINTNEXTLINE(*-noexcept-swap, *-exception-escape)
  friend void swap(Var& a, Var& b, Location at = Location::current()) {
    const H first = a.get(at);
    a = Operand<H::kind>(b, at);
    b = Operand<H::kind>(first, at);
  }

  [[nodiscard]] ir::Value expand_read(Location at) const {
    return place_.builder().append(ir::Op::Get, {place_}, at);
  }

private:
  static ir::Value declare(const ir::Value& initial, Location at) {
    return initial.builder().append(ir::Op::Var, {initial}, at);
  }

  ir::Value place_;
};

template <Expression T> Var(T&&, Location = {}) -> Var<detail::HandleFor<T>>;

/// `count` variables with the same first value, to be subscripted by host integers.
template <Kind K>
std::deque<Var<Handle<K>>> vars(std::size_t count, const Handle<K>& initial,
                                Location at = Location::current()) {
  std::deque<Var<Handle<K>>> result;
  while (result.size() < count) {
    result.emplace_back(initial, at);
  }
  return result;
}

} // namespace kiln
