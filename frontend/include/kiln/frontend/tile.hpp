// Tiles: small matrices that a team of units holds in registers, and works on as one value.
#pragma once

#include <kiln/frontend/math.hpp>
#include <kiln/frontend/team.hpp>

#include <memory>
#include <span>

namespace kiln {

class Tile;

/// A tile's extents, which are host constants: `{rows, columns}`, or `{columns}` for one axis.
struct KILN_API TileShape {
  /// Throws unless there are one or two extents, each from 1 to 65,536.
  TileShape(std::initializer_list<std::int64_t> extents, Location at = Location::current());

  int rows = 1;
  int columns = 1;
  int rank = 2;

  friend bool operator==(const TileShape&, const TileShape&) = default;
};

/// "128x64", or for one axis "64".
KILN_API std::string to_string(const TileShape& shape);

namespace detail {

struct TileData;

/// A parameter that takes a tile, an expression or a literal, and notes the caller's line.
class KILN_API TileOperand {
public:
  template <Tiled T>
  TileOperand(const T& source, Location at = Location::current())
      : data_(source.get(at).data()), term_(0, at) {}

  template <class T>
    requires std::convertible_to<T, Operand<Kind::Number>> ||
             std::derived_from<std::remove_cvref_t<T>, Term>
  TileOperand(T&& source, Location at = Location::current()) // NOLINT(*-reference-overload)
      : term_(detail::term(std::forward<T>(source), at)) {}

  /// Null unless it is a tile.
  [[nodiscard]] const std::shared_ptr<const TileData>& data() const { return data_; }
  /// What it is otherwise.
  [[nodiscard]] const Term& term() const { return term_; }
  [[nodiscard]] Location location() const { return term_.location(); }

  /// For the operators.
  static Tile apply(ir::Op op, std::initializer_list<TileOperand> operands);
  /// Itself. Throws if it is a tile of another dtype than bool.
  [[nodiscard]] const TileOperand& as_bools() const;

private:
  std::shared_ptr<const TileData> data_;
  Term term_;
};

/// The operators that only tiles of bools have. Both sides are always computed.
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it has only friend functions.
template <class In, class Result> class TileLogic {
  friend Result operator!(In a) { return In::apply(ir::Op::Not, {a.as_bools()}); }
  friend Result operator&&(In a, In b) {
    return In::apply(ir::Op::And, {a.as_bools(), b.as_bools()});
  }
  friend Result operator||(In a, In b) {
    return In::apply(ir::Op::Or, {a.as_bools(), b.as_bools()});
  }
};

/// The operators of whatever is `Tiled`.
class TileOperators : OperatorSet<TileOperand, Tile, Tile>, TileLogic<TileOperand, Tile> {
public:
  static constexpr bool is_tiled = true;
};

/// One element of a tile, which a user's function may take as any kind of handle.
struct AnyHandle : Number {
  using Number::Number;

  template <Kind K>
    requires(K != Kind::Number)
  operator Handle<K>() const {
    return Handle<K>(value(), value().location());
  }
};

/// Joins two elements through a user's function.
template <class Function> Combine combine_elements(const Function& combine, Location at) {
  return [&combine, at](const Fields& earlier, const Fields& later) {
    return flatten(combine(AnyHandle(earlier.front()), AnyHandle(later.front())), at);
  };
}

KILN_API std::vector<Tile> reduce_tiles(std::span<const TileOperand> tiles, int axis,
                                        const Combine& combine);
KILN_API std::vector<Tile> scan_tiles(std::span<const TileOperand> tiles, int axis,
                                      const Combine& combine);

} // namespace detail

/// A matrix or a row whose elements are spread over a team, which is the cube unless `with_team` or
/// a role says otherwise. It never changes; a `TileVar` does. Every elementwise function and
/// operator takes tiles, which broadcast as in NumPy, with each other and with scalars.
///
/// A negative axis counts from the end. The whole team must reach whatever moves elements between
/// units: a reduction, a scan, a conversion, a product, a load or a store.
class KILN_API Tile : public detail::TileOperators {
public:
  explicit Tile(std::shared_ptr<const detail::TileData> data) : data_(std::move(data)) {}

  /// Reads a `TileVar` or an `Accumulator` now.
  template <Tiled T>
  Tile(const T& source, Location at = Location::current()) : Tile(source.get(at)) {}

  Tile(const Tile&) = default;
  ~Tile() = default;
  /// A loop's body is expanded once, so rebinding would lose the loop's state. Use a TileVar.
  Tile& operator=(const Tile&) = delete;

  [[nodiscard]] TileShape shape() const;
  [[nodiscard]] StorageType dtype() const;

  /// The tile with rows and columns swapped. One with a single axis becomes a column. No element
  /// moves, so the result has another layout than a tile that was loaded in its shape.
  [[nodiscard]] Tile transposed(Location at = Location::current()) const;

  /// The sum along an axis, which stays with an extent of 1. Narrow floats are added in f32.
  [[nodiscard]] Tile sum(int axis, Location at = Location::current()) const;
  /// The least and the greatest along an axis, which stays likewise. A NaN loses to a number.
  [[nodiscard]] Tile min(int axis, Location at = Location::current()) const;
  [[nodiscard]] Tile max(int axis, Location at = Location::current()) const;
  /// A reduction by `combine(a, b)` of two elements, which must be associative and commutative.
  template <class Combine>
  [[nodiscard]] Tile reduce(int axis, const Combine& combine,
                            Location at = Location::current()) const {
    const detail::TileOperand own(*this, at);
    return detail::reduce_tiles({&own, 1}, axis, detail::combine_elements(combine, at)).front();
  }

  /// The sum of each element and those before it along an axis. Narrow floats are added in f32.
  [[nodiscard]] Tile cumsum(int axis, Location at = Location::current()) const;
  /// An inclusive scan by `combine(earlier, later)`, which must be associative.
  template <class Combine>
  [[nodiscard]] Tile scan(int axis, const Combine& combine,
                          Location at = Location::current()) const {
    const detail::TileOperand own(*this, at);
    return detail::scan_tiles({&own, 1}, axis, detail::combine_elements(combine, at)).front();
  }

  /// The element of a tile that has only one. Every unit of the team gets it.
  [[nodiscard]] Number item(Location at = Location::current()) const;

  /// The tile itself, so that it reads as a variable does.
  [[nodiscard]] const Tile& get(Location /*at*/ = {}) const { return *this; }
  /// For the tile library.
  [[nodiscard]] const std::shared_ptr<const detail::TileData>& data() const { return data_; }

private:
  std::shared_ptr<const detail::TileData> data_;
};

namespace detail {

/// Computes some neighbours in a row from those of each operand.
using RunOperation = std::function<ir::Value(std::span<const Term>)>;
KILN_API Tile apply_to_runs(const RunOperation& operation, std::span<const TileOperand> operands);

/// What `elementwise` does with tiles.
template <class... T> Tile apply_to_tiles(auto op, Location at, T&&... operands) {
  const auto on_runs = [op]<std::size_t... I>(std::index_sequence<I...>) {
    return [op](std::span<const Term> runs) { return apply(op, {runs[I]...}); };
  }(std::index_sequence_for<T...>{});
  return apply_to_runs(on_runs, std::array{TileOperand(std::forward<T>(operands), at)...});
}

/// `+=` and its relatives, for a variable with `get` and `set`.
template <class Variable>
class TileUpdates : public TileOperators,
                    AssignmentSet<Variable&, TileOperand, TileUpdates<Variable>> {
  friend AssignmentSet<Variable&, TileOperand, TileUpdates>;
  friend Variable;

  TileUpdates() = default;

  static void update(Variable& variable, ir::Op op, const TileOperand& other) {
    const Location at = other.location();
    variable.set({TileOperand::apply(op, {{variable, at}, other}), at});
  }
};

KILN_API Tile map_elements(std::span<const TileOperand> operands,
                           const std::function<ir::Value(const Fields&)>& function);
KILN_API void visit_elements(std::span<const TileOperand> operands,
                             const std::function<void(const Fields&)>& visit);

template <std::size_t N, class Function>
decltype(auto) call_with_elements(const Function& function, const Fields& elements) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return function(AnyHandle(elements[I])...);
  }(std::make_index_sequence<N>{});
}

template <std::size_t N> std::array<Tile, N> as_array(const std::vector<Tile>& tiles) {
  return [&]<std::size_t... I>(std::index_sequence<I...>) {
    return std::array<Tile, N>{tiles[I]...};
  }(std::make_index_sequence<N>{});
}

template <class... F> constexpr std::size_t count_of(TypeList<F...> /*fields*/) {
  return sizeof...(F);
}

} // namespace detail

/// A tile that a branch or a loop can change. It keeps the shape, the dtype and the layout of its
/// first value.
class KILN_API TileVar : public detail::TileUpdates<TileVar> {
public:
  TileVar(const Tile& initial, Location at = Location::current());
  TileVar(const TileVar&) = delete;
  ~TileVar() = default;

  /// The value broadcasts to the variable's shape.
  void operator=(const detail::TileOperand& value) & { set(value); }
  /// Stands in for the copy assignment, so that `a = b` takes the one above.
  TileVar& operator=(const TileVar&) && = delete;
  void set(const detail::TileOperand& value);

  /// The variable's value at this point.
  [[nodiscard]] Tile get(Location at = Location::current()) const;
  [[nodiscard]] TileShape shape() const { return initial_.shape(); }
  [[nodiscard]] StorageType dtype() const { return initial_.dtype(); }

private:
  Tile initial_;
  std::deque<Var<Number>> runs_;
};

/// `a` where the tile of bools holds, else `b`.
template <Tiled T>
Tile select(const T& condition, const detail::TileOperand& a, const detail::TileOperand& b) {
  return detail::TileOperand::apply(ir::Op::Select, {{condition, a.location()}, a, b});
}

/// A tile with one number in every element. It takes the layout of any tile that it meets, as do
/// the next two.
[[nodiscard]] KILN_API Tile full(const Scope& s, TileShape shape, Scalar value, StorageType dtype,
                                 Location at = Location::current());
/// The column 0, 1, ... of `count` indices.
[[nodiscard]] KILN_API Tile row_indices(const Scope& s, std::int64_t count,
                                        Location at = Location::current());
/// The row 0, 1, ... of `count` indices.
[[nodiscard]] KILN_API Tile column_indices(const Scope& s, std::int64_t count,
                                           Location at = Location::current());

/// A tile with the shape, the dtype and the layout of `like`, and one number in every element.
[[nodiscard]] KILN_API Tile full_like(const Tile& like, Operand<Kind::Number> value);

/// `x` in the layout of `like`, whose shape it broadcasts to. It passes through shared memory.
[[nodiscard]] KILN_API Tile convert(const Tile& x, const Tile& like,
                                    Location at = Location::current());

// NOLINTBEGIN(*-avoid-c-arrays): only an array gives the number of tiles between the braces.

/// The tile of `function(element...)`, which is unit-level code: `map({x, y}, f)`.
template <std::size_t N, class Function>
Tile map(const detail::TileOperand (&tiles)[N], const Function& function) {
  return detail::map_elements(tiles, [&](const detail::Fields& elements) {
    return Number(detail::call_with_elements<N>(function, elements)).value();
  });
}

/// Has one unit run `visit(element...)` for each position, in no particular order.
template <std::size_t N, class Visit>
void for_each(const detail::TileOperand (&tiles)[N], const Visit& visit) {
  detail::visit_elements(tiles, [&](const detail::Fields& elements) {
    detail::call_with_elements<N>(visit, elements);
  });
}

/// Reduces several tiles together, with a field of `Struct` for each:
/// `auto [best, where] = reduce<Best>({x, indices}, 1, better)`.
template <HandleStruct Struct, std::size_t N, class Combine>
std::array<Tile, N> reduce(const detail::TileOperand (&tiles)[N], int axis,
                           const Combine& combine) {
  static_assert(detail::count_of(detail::FieldsOf<Struct>{}) == N, "give a tile for each field");
  const Location at = tiles[0].location();
  return detail::as_array<N>(
      detail::reduce_tiles(tiles, axis, detail::erase_combine<Struct>(combine, at)));
}

/// Scans several tiles together, in the same way.
template <HandleStruct Struct, std::size_t N, class Combine>
std::array<Tile, N> scan(const detail::TileOperand (&tiles)[N], int axis, const Combine& combine) {
  static_assert(detail::count_of(detail::FieldsOf<Struct>{}) == N, "give a tile for each field");
  const Location at = tiles[0].location();
  return detail::as_array<N>(
      detail::scan_tiles(tiles, axis, detail::erase_combine<Struct>(combine, at)));
}

// NOLINTEND(*-avoid-c-arrays)

/// Is given a *run* of each tile, which is a vector of the neighbours in a row that one unit holds,
/// and the coordinates of the first. An accumulator's runs have an even length.
template <class Result>
using RunFunction =
    std::function<Result(std::span<const Number> runs, const Int& row, const Int& column)>;

/// As `map` and `for_each`, a run at a time. `function` gives a run of the same length.
[[nodiscard]] KILN_API Tile map_runs(std::span<const Tile> tiles,
                                     const RunFunction<Number>& function,
                                     Location at = Location::current());
KILN_API void for_each_run(std::span<const Tile> tiles, const RunFunction<void>& visit,
                           Location at = Location::current());

/// Runs `body`, in which each team holds tiles of its own. A team is whole planes that are
/// neighbours.
KILN_API void with_team(const Team& team, const std::function<void()>& body,
                        Location at = Location::current());

} // namespace kiln
