// The one way to append to the IR. Handles and operators are shorthand over it, and programs
// that make kernels from their own graphs call it directly, through `Scope::builder()`.
#pragma once

#include <kiln/ir/error.hpp>
#include <kiln/ir/op.hpp>
#include <kiln/ir/scalar.hpp>
#include <kiln/ir/target.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace kiln {
class Attribution;
} // namespace kiln

namespace kiln::detail {
class InlinedCode;
class Expansion;
enum class ValueId : std::uint32_t;
} // namespace kiln::detail

namespace kiln::ir {

class Builder;

/// The result of one instruction. Using it outside its block or its expansion is an error.
class KILN_API Value {
public:
  [[nodiscard]] Type type() const { return type_; }
  /// The line that made it.
  [[nodiscard]] Location location() const { return location_; }
  /// The builder that made it.
  [[nodiscard]] Builder builder() const;

private:
  friend class detail::Expansion;
  Value() = default;

  std::shared_ptr<detail::Expansion> expansion_;
  detail::ValueId id_{};
  Type type_;
  Location location_;
};

/// What some instructions need besides their operands.
struct Details {
  /// For those whose operands do not imply it: a cast, a splat, shared memory.
  Type type{};
  /// Host constants, such as an axis or a lane. Optional ones at the end may be left out.
  std::vector<std::int64_t> attributes{};
  /// A label for dumps and errors, or the text of a `print`, an `assert` or a `ptx`.
  std::string name{};
};

/// Appends type-checked instructions to one kernel. Copies append to the same kernel.
/// A call that throws has appended nothing.
class KILN_API Builder {
public:
  /// Appends an instruction to the current block.
  Value append(Op op, const std::vector<Value>& operands, Location at = Location::current()) const;
  Value append(Op op, const std::vector<Value>& operands, Details details,
               Location at = Location::current()) const;

  /// Appends a constant.
  [[nodiscard]] Value constant(Scalar value, Location at = Location::current()) const;

  /// Makes a block of `owner`, which was appended last, the current one.
  void enter(const Value& owner, int block = 0) const;
  /// Enters the second block of an `if`, and moves there whatever was appended after the `if`.
  /// Throws if that has an effect besides computing `condition`, which is that of an else-if.
  void enter_else(const Value& owner, const Value& condition,
                  Location at = Location::current()) const;

  /// Goes back to the block that holds `owner`.
  void leave(const Value& owner) const;

  /// How many instructions the current block has.
  [[nodiscard]] std::size_t position() const;

  /// Whether the current block is inside a loop, at any depth.
  [[nodiscard]] bool is_in_loop() const;

  /// `left && right` for `Op::And`, and `left || right` for `Op::Or`. If what was appended since
  /// `position` loads, can fault or has an effect, it runs only when `left` does not decide.
  [[nodiscard]] Value short_circuit(Op op, const Value& left, std::size_t position,
                                    const Value& right, Location at = Location::current()) const;

  /// The number behind a value, if a `constant` made it.
  [[nodiscard]] std::optional<Scalar> constant_of(const Value& value,
                                                  Location at = Location::current()) const;
  /// The rank of the tensor behind a parameter.
  [[nodiscard]] int rank(const Value& buffer, Location at = Location::current()) const;
  /// The device that the kernel is expanded for.
  [[nodiscard]] const Target& target() const;
  /// The units of each cube.
  [[nodiscard]] Dim3 cube_dim() const;

  /// The cubes of each cluster.
  [[nodiscard]] Dim3 cluster_dim() const;

  /// Has `a * b + c` round twice in the whole kernel, as `KernelOptions::strict` does.
  void make_strict() const;

private:
  friend class Value;
  friend class kiln::Attribution;
  friend class detail::InlinedCode;
  friend class detail::Expansion;
  explicit Builder(std::shared_ptr<detail::Expansion> expansion);

  std::shared_ptr<detail::Expansion> expansion_;
};

} // namespace kiln::ir

namespace kiln {

/// While it lives, what is appended belongs to the line `at`. So the errors and faults of a helper
/// name its caller's line. Of two, the outer one holds, but one with no line suspends it, for a
/// call back into the caller's code.
class KILN_API Attribution {
public:
  Attribution(const ir::Builder& builder, Location at);
  Attribution(const Attribution&) = delete;
  Attribution& operator=(const Attribution&) = delete;
  ~Attribution();

private:
  std::shared_ptr<detail::Expansion> expansion_;
  Location outer_;
};

} // namespace kiln
