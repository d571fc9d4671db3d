// A kernel's first parameter: its positions, constants, shared memory and control flow.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/frontend/control.hpp>

#include <string>

namespace kiln {

/// How `Scope::shared` lays out an array.
struct SharedOptions {
  /// The lanes of each element.
  int vector_size = 1;
  /// A label for dumps and errors.
  std::string name{};
};

/// C++ `if` and `for` run during expansion, which gives compile-time branches and unrolling.
/// The device's own are `if_`, `range`, `while_` and `guard`.
class KILN_API Scope {
public:
  explicit Scope(ir::Builder builder) : builder_(std::move(builder)) {}

  /// For programs that make kernels from their own graphs.
  [[nodiscard]] const ir::Builder& builder() const { return builder_; }
  [[nodiscard]] const Target& target() const { return builder_.target(); }
  /// The units of each cube.
  [[nodiscard]] Dim3 cube_dim() const { return builder_.cube_dim(); }
  [[nodiscard]] int plane_size() const { return target().plane_size; }

  /// The unit's position in its cube. Every position has the dtype `index`.
  [[nodiscard]] Int unit_pos(Axis axis = Axis::All, Location at = Location::current()) const;
  /// The cube's position in the grid.
  [[nodiscard]] Int cube_pos(Axis axis = Axis::All, Location at = Location::current()) const;
  /// The cubes of the grid.
  [[nodiscard]] Int cube_count(Axis axis = Axis::All, Location at = Location::current()) const;
  /// The unit's position in the grid: `cube_pos` times the cube's units, plus `unit_pos`.
  [[nodiscard]] Int absolute_pos(Axis axis = Axis::All, Location at = Location::current()) const;
  /// The position of the unit's plane in its cube.
  [[nodiscard]] Int plane_pos(Location at = Location::current()) const;
  /// The unit's position in its plane.
  [[nodiscard]] Int unit_pos_in_plane(Location at = Location::current()) const;

  /// A host number as a value of `dtype`, in each of `lanes` lanes. Throws if it is out of range.
  template <Kind K>
  [[nodiscard]] Handle<K> constant(Scalar value, DType<K> dtype, int lanes = 1,
                                   Location at = Location::current()) const {
    return Handle<K>(detail::Term(value, at).expand_as(builder_, {dtype, lanes}), at);
  }
  [[nodiscard]] Number constant(Scalar value, StorageType dtype, int lanes = 1,
                                Location at = Location::current()) const {
    return constant(value, DType<Kind::Number>{dtype}, lanes, at);
  }

  /// An array of `length` elements that the cube's units share.
  template <Kind K>
  [[nodiscard]] Shared<Handle<K>> shared(DType<K> dtype, std::int64_t length,
                                         const SharedOptions& options = {},
                                         Location at = Location::current()) const {
    return {declare_shared(dtype, length, options, at), length};
  }
  [[nodiscard]] Shared<Number> shared(StorageType dtype, std::int64_t length,
                                      const SharedOptions& options = {},
                                      Location at = Location::current()) const {
    return {declare_shared(dtype, length, options, at), length};
  }

  /// Waits for every unit of the cube. They then see what the others wrote before it.
  void barrier(Location at = Location::current()) const;
  /// Orders this unit's accesses before it and after it, as the whole device sees them.
  void fence(Location at = Location::current()) const;

  // NOLINTBEGIN(readability-identifier-naming)

  /// Runs `body` in the units where the condition holds. `.else_(...)` may follow.
  template <class Body> Branch if_(Operand<Kind::Bool> condition, Body&& body) const {
    const ir::Value owner =
        builder_.append(ir::Op::If, {condition.expand(builder_, boolean)}, condition.location());
    detail::expand_block(owner, 0, std::forward<Body>(body));
    return Branch(owner);
  }

  /// Runs `body` for as long as `condition()` gives a `Bool` that holds.
  template <class Test, class Body>
  void while_(Test condition, Body&& body, Location at = Location::current()) const {
    const ir::Value owner = builder_.append(ir::Op::While, {}, at);
    detail::expand_block(owner, 0,
                         [&] { yield(Operand<Kind::Bool>(condition(), at), {.dtype = boolean}); });
    detail::expand_block(owner, 1, std::forward<Body>(body));
  }

  // NOLINTEND(readability-identifier-naming)

  /// What `compute()` gives where the condition holds, and `fallback` elsewhere. Only those units
  /// run it, so it may load: `s.guard(i < x.len(), zero, [&] { return x[i]; })`.
  template <Kind K, class Compute>
  [[nodiscard]] Handle<K> guard(Operand<Kind::Bool> condition, const Handle<K>& fallback,
                                Compute compute) const {
    const Location at = condition.location();
    const ir::Value owner =
        builder_.append(ir::Op::Guard, {condition.expand(builder_, boolean), fallback.value()}, at);
    detail::expand_block(owner, 0, [&] { yield(Operand<K>(compute(), at), owner.type()); });
    return Handle<K>(owner);
  }

  /// `for (Int i : s.range(start, stop, step))`: a device loop that ends before `stop`. The step
  /// may be negative. Literals take the other bounds' dtype, or else `index`.
  [[nodiscard]] Range range(Operand<Kind::Int> start, Operand<Kind::Int> stop,
                            Operand<Kind::Int> step = 1) const {
    return {builder_, {start, stop, step}, stop.location()};
  }
  /// From 0.
  [[nodiscard]] Range range(Operand<Kind::Int> stop) const { return range(0, stop); }

private:
  [[nodiscard]] ir::Value declare_shared(StorageType dtype, std::int64_t length,
                                         const SharedOptions& options, Location at) const;
  void yield(const detail::Term& value, ir::Type type) const;

  ir::Builder builder_;
};

} // namespace kiln
