// A kernel's first parameter: its positions, constants, arrays, control flow and output.
#pragma once

#include <kiln/frontend/control.hpp>
#include <kiln/frontend/ptx.hpp>
#include <kiln/frontend/views.hpp>

#include <string>

namespace kiln {
namespace detail {

template <class D>
concept DTypeLike = std::convertible_to<D, StorageType>;

template <class D> inline constexpr Kind kind_of_dtype = Kind::Number;
template <Kind K> inline constexpr Kind kind_of_dtype<DType<K>> = K;

/// The handle for a `DType`, or a `Number` for a plain StorageType.
template <class D> using HandleOf = Handle<kind_of_dtype<D>>;

/// The first argument of `print`, which notes the caller's line.
struct PrintFormat {
  template <std::convertible_to<std::string> T>
  PrintFormat(const T& given, Location line = Location::current()) : text(given), at(line) {}

  std::string text;
  Location at;
};

} // namespace detail

/// How `Scope::shared` and `Scope::local` lay out an array.
struct ArrayOptions {
  /// The lanes of each element.
  int vector_size = 1;
  /// A label for dumps and errors.
  std::string name{};
};

/// C++ `if` and `for` run during expansion, which gives compile-time branches and unrolling.
/// The device's own are `if_`, `switch_`, `range`, `while_` and `guard`.
class KILN_API Scope {
public:
  explicit Scope(ir::Builder builder) : builder_(std::move(builder)) {}

  /// For programs that make kernels from their own graphs.
  [[nodiscard]] const ir::Builder& builder() const { return builder_; }
  [[nodiscard]] const Target& target() const { return builder_.target(); }
  /// The units of each cube.
  [[nodiscard]] Dim3 cube_dim() const { return builder_.cube_dim(); }
  /// The cubes of each cluster.
  [[nodiscard]] Dim3 cluster_dim() const { return builder_.cluster_dim(); }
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

  /// The cluster's position among the grid's clusters.
  [[nodiscard]] Int cluster_pos(Axis axis = Axis::All, Location at = Location::current()) const;
  /// The cube's position in its cluster.
  [[nodiscard]] Int cube_pos_in_cluster(Axis axis = Axis::All,
                                        Location at = Location::current()) const;

  /// A host number as a value of `dtype`, in each of `lanes` lanes. Throws if it is out of range.
  template <detail::DTypeLike D>
  [[nodiscard]] detail::HandleOf<D> constant(Scalar value, D dtype, int lanes = 1,
                                             Location at = Location::current()) const {
    return detail::HandleOf<D>(detail::Term(value, at).expand_as(builder_, {dtype, lanes}), at);
  }

  /// A vector of host numbers: `s.constant({1, 2, 3, 4}, f32)`.
  template <detail::DTypeLike D>
  [[nodiscard]] detail::HandleOf<D> constant(std::initializer_list<Scalar> lanes, D dtype,
                                             Location at = Location::current()) const {
    return detail::HandleOf<D>(constant_vector(lanes, dtype, at));
  }

  /// An array of `length` elements that the cube's units share.
  template <detail::DTypeLike D>
  [[nodiscard]] Shared<detail::HandleOf<D>> shared(D dtype, std::int64_t length,
                                                   const ArrayOptions& options = {},
                                                   Location at = Location::current()) const {
    return {declare(ir::Op::Shared, dtype, length, options, at), length};
  }

  /// A shared array with several axes, in row-major order: `s.shared(f32, {32, 33})`.
  template <detail::DTypeLike D>
  [[nodiscard]] View<detail::HandleOf<D>> shared(D dtype, std::initializer_list<std::int64_t> shape,
                                                 const ArrayOptions& options = {},
                                                 Location at = Location::current()) const {
    return View<detail::HandleOf<D>>(declare(ir::Op::Shared, dtype, shape, options, at));
  }

  /// An array of `length` elements for each unit.
  template <detail::DTypeLike D>
  [[nodiscard]] Local<detail::HandleOf<D>> local(D dtype, std::int64_t length,
                                                 const ArrayOptions& options = {},
                                                 Location at = Location::current()) const {
    return {declare(ir::Op::Local, dtype, length, options, at), length};
  }

  /// A local array with several axes.
  template <detail::DTypeLike D>
  [[nodiscard]] View<detail::HandleOf<D>> local(D dtype, std::initializer_list<std::int64_t> shape,
                                                const ArrayOptions& options = {},
                                                Location at = Location::current()) const {
    return View<detail::HandleOf<D>>(declare(ir::Op::Local, dtype, shape, options, at));
  }

  /// True in the first unit of the plane. Every unit of the plane must reach it.
  [[nodiscard]] Bool plane_elect(Location at = Location::current()) const;

  /// Waits for every unit of the cube. They then see what the others wrote before it.
  void barrier(Location at = Location::current()) const;

  /// A barrier for the plane, whose units do not otherwise run in step.
  void plane_barrier(Location at = Location::current()) const;

  /// A barrier for every unit of the cluster.
  void cluster_barrier(Location at = Location::current()) const;

  /// Acquires and releases: it orders this unit's accesses before it and after it, for the units
  /// in `scope` that meet it through atomics.
  void fence(MemoryScope scope = MemoryScope::Device, Location at = Location::current()) const;

  /// Gives each unit all the registers that leave room for `cubes` cubes on a multiprocessor, and
  /// no more. Otherwise the assembler chooses. It holds for the whole kernel, wherever it stands.
  void set_residency(int cubes, Location at = Location::current()) const;

  /// Has each unit print one line, with a value for each `{}`. A GPU's lines come at the next wait.
  template <Expression... T> void print(const detail::PrintFormat& format, T&&... values) const {
    builder_.append(ir::Op::Print, {std::forward<T>(values).expand_read(format.at)...},
                    {.name = format.text}, format.at);
  }

  /// Runs inline PTX that gives a value of `dtype`. The simulator and the CPU refuse it.
  template <detail::DTypeLike D>
  [[nodiscard]] detail::HandleOf<D> ptx(D dtype, const InlinePtx& code,
                                        Location at = Location::current()) const {
    return detail::HandleOf<D>(append_ptx(code, {dtype, code.vector_size}, Portability::None, at));
  }

  /// Runs inline PTX that gives a value of `dtype`. `portable()` gives the value on the devices
  /// that cannot run the PTX.
  template <detail::DTypeLike D, std::invocable Body>
  [[nodiscard]] detail::HandleOf<D> ptx(D dtype, const InlinePtx& code, Body portable,
                                        Location at = Location::current()) const {
    const ir::Value owner = append_ptx(code, {dtype, code.vector_size}, Portability::Body, at);
    detail::expand_block(owner, 0,
                         [&] { yield(Operand<Kind::Number>(portable(), at), owner.type()); });
    return detail::HandleOf<D>(owner);
  }

  /// Inline PTX that gives no value.
  void ptx(const InlinePtx& code, Location at = Location::current()) const {
    append_ptx(code, {.space = ir::Space::None}, Portability::None, at);
  }

  /// Runs inline PTX that gives no value, or `portable()` on the devices that cannot run it.
  template <std::invocable Body>
  void ptx(const InlinePtx& code, Body portable, Location at = Location::current()) const {
    detail::expand_block(append_ptx(code, {.space = ir::Space::None}, Portability::Body, at), 0,
                         portable);
  }

  // NOLINTBEGIN(readability-identifier-naming)

  /// Runs `body` in the units where the condition holds. `.else_if(...)` and `.else_(...)` may
  /// follow.
  template <class Body> Branch if_(Operand<Kind::Bool> condition, Body&& body) const {
    const ir::Value owner = Branch::append_if(builder_, condition);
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

  /// `s.switch_(value).case_(0, body).case_({1, 2}, body).default_(body)`.
  [[nodiscard]] Switch switch_(Operand<Kind::Int> value) const {
    return Switch(value.expand(builder_, index_type));
  }

  /// Leaves the innermost device loop.
  void break_(Location at = Location::current()) const;
  /// Goes on to that loop's next round.
  void continue_(Location at = Location::current()) const;
  /// Ends the kernel for this unit, which must then be needed at no barrier or shuffle.
  void return_(Location at = Location::current()) const;

  /// A fault unless the condition holds, even in an unchecked kernel. On a GPU the unit goes on,
  /// and the next wait throws.
  void assert_(Operand<Kind::Bool> condition, const std::string& message = "") const;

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
  /// A range from 0.
  [[nodiscard]] Range range(Operand<Kind::Int> stop) const { return range(0, stop); }

private:
  enum class Portability : std::uint8_t { None, Body };

  [[nodiscard]] ir::Value constant_vector(std::initializer_list<Scalar> lanes, StorageType dtype,
                                          Location at) const;
  [[nodiscard]] ir::Value declare(ir::Op op, StorageType dtype, std::int64_t length,
                                  const ArrayOptions& options, Location at) const;
  [[nodiscard]] detail::Mapping declare(ir::Op op, StorageType dtype,
                                        std::span<const std::int64_t> shape,
                                        const ArrayOptions& options, Location at) const;
  ir::Value append_ptx(const InlinePtx& ptx, ir::Type result, Portability portability,
                       Location at) const;
  void yield(const detail::Term& value, ir::Type type) const;

  ir::Builder builder_;
};

} // namespace kiln
