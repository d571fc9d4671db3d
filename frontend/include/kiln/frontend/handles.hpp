// Handles: the values of a kernel, with their operators. C++ knows a handle's kind; its dtype
// and vector size are fixed when the kernel is expanded.
#pragma once

#include <kiln/ir/builder.hpp>

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <utility>

namespace kiln {

template <Kind K> class Handle;

using Bool = Handle<Kind::Bool>;
using Int = Handle<Kind::Int>;
using Float = Handle<Kind::Float>;
/// A value of any dtype.
using Number = Handle<Kind::Number>;

/// Something that gives a kernel a value: a handle, a `Var`, or the temporary `out[i]`.
template <class T>
concept Expression = requires(T&& source) { std::forward<T>(source).expand_read(Location{}); };

namespace detail {

template <class T> inline constexpr Kind kind_in = std::remove_cvref_t<T>::kind;

/// An expression that a `Handle<K>` can hold.
template <class T, Kind K>
concept ExpressionOf = Expression<T> && (K == Kind::Number || kind_in<T> == K);

/// A host number that can take a dtype of kind `K`.
template <class T, Kind K>
concept LiteralOf = std::same_as<T, Scalar> || (K == Kind::Number && HostScalar<T>) ||
                    (std::same_as<T, bool> ? K == Kind::Bool
                                           : (K == Kind::Int && std::integral<T>) ||
                                                 (K == Kind::Float && HostScalar<T>));

/// An IR value, or a literal that has yet to get its dtype.
class KILN_API Term {
public:
  Term(ir::Value value, Location at) : value_(std::move(value)), at_(at) {}
  Term(Scalar literal, Location at) : literal_(literal), at_(at) {}

  /// Null for a literal.
  [[nodiscard]] const ir::Value* value() const { return value_ ? &*value_ : nullptr; }
  /// The literal, which is set only if there is no value.
  [[nodiscard]] Scalar literal() const { return literal_; }
  [[nodiscard]] Location location() const { return at_; }

  /// The value; a literal becomes a constant of `dtype`.
  [[nodiscard]] ir::Value expand(const ir::Builder& builder, StorageType dtype) const;
  /// The value, with a literal made a constant, and a scalar repeated to fill the lanes of `type`.
  [[nodiscard]] ir::Value expand_as(const ir::Builder& builder, ir::Type type) const;

private:
  std::optional<ir::Value> value_;
  Scalar literal_ = 0;
  Location at_;
};

/// Appends an elementwise operation. A literal takes the dtype of the last term that has one.
/// The count of a shift may have any integer dtype.
KILN_API ir::Value apply(ir::Op op, std::initializer_list<Term> terms);

/// Throws unless a handle of that kind can hold the value.
KILN_API const ir::Value& require_kind(const ir::Value& value, Kind kind, Location at);

} // namespace detail

/// A parameter that takes an expression of kind `K` or a literal, and notes the caller's line.
template <Kind K> class Operand : public detail::Term {
public:
  template <detail::ExpressionOf<K> T>
  Operand(T&& source, Location at = Location::current()) // NOLINT(*-reference-overload)
      : Term(std::forward<T>(source).expand_read(at), at) {}

  template <detail::LiteralOf<K> T>
  Operand(T literal, Location at = Location::current()) : Term(Scalar(literal), at) {}

  /// For the operators.
  static ir::Value apply(ir::Op op, std::initializer_list<Term> terms) {
    return detail::apply(op, terms);
  }
};

namespace detail {

/// The left side of `&&` or `||`. It marks where the right side's instructions begin.
class KILN_API Condition {
public:
  template <ExpressionOf<Kind::Bool> T>
  Condition(T&& source, Location at = Location::current()) // NOLINT(*-reference-overload)
      : value_(std::forward<T>(source).expand_read(at)), position_(value_.builder().position()),
        at_(at) {}

  [[nodiscard]] ir::Value join(ir::Op op, const Term& right) const;

private:
  ir::Value value_;
  std::size_t position_;
  Location at_;
};

/// The operators of handles and of tiles. Only a lookup by their operands finds them. Those that a
/// dtype lacks, such as `&` on floats, are refused during expansion.
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): it has only friend functions.
template <class In, class Result, class Test> class OperatorSet {
  using Op = ir::Op;

  friend Result operator+(In a, In b) { return Result(In::apply(Op::Add, {a, b})); }
  friend Result operator-(In a, In b) { return Result(In::apply(Op::Subtract, {a, b})); }
  friend Result operator*(In a, In b) { return Result(In::apply(Op::Multiply, {a, b})); }
  friend Result operator/(In a, In b) { return Result(In::apply(Op::Divide, {a, b})); }
  friend Result operator%(In a, In b) { return Result(In::apply(Op::Remainder, {a, b})); }
  friend Result operator-(In a) { return Result(In::apply(Op::Negate, {a})); }

  friend Result operator&(In a, In b) { return Result(In::apply(Op::And, {a, b})); }
  friend Result operator|(In a, In b) { return Result(In::apply(Op::Or, {a, b})); }
  friend Result operator^(In a, In b) { return Result(In::apply(Op::Xor, {a, b})); }
  friend Result operator~(In a) { return Result(In::apply(Op::Not, {a})); }
  friend Result operator<<(In a, In b) { return Result(In::apply(Op::ShiftLeft, {a, b})); }
  friend Result operator>>(In a, In b) { return Result(In::apply(Op::ShiftRight, {a, b})); }

  friend Test operator==(In a, In b) { return Test(In::apply(Op::Equal, {a, b})); }
  friend Test operator!=(In a, In b) { return Test(In::apply(Op::NotEqual, {a, b})); }
  friend Test operator<(In a, In b) { return Test(In::apply(Op::Less, {a, b})); }
  friend Test operator<=(In a, In b) { return Test(In::apply(Op::LessEqual, {a, b})); }
  friend Test operator>(In a, In b) { return Test(In::apply(Op::Greater, {a, b})); }
  friend Test operator>=(In a, In b) { return Test(In::apply(Op::GreaterEqual, {a, b})); }
};

/// The operators of every expression of kind `K`.
template <Kind K> class Operators : OperatorSet<Operand<K>, Handle<K>, Bool> {
public:
  static constexpr Kind kind = K;
};

/// The operators that only bools have.
template <Kind K> class Logic : public Operators<K> {};

template <Kind K>
  requires(K == Kind::Bool)
class Logic<K> : public Operators<K> {
  friend Handle<K> operator!(Operand<K> a) { return Handle<K>(apply(ir::Op::Not, {a})); }
  friend Handle<K> operator&&(Condition a, Operand<K> b) {
    return Handle<K>(a.join(ir::Op::And, b));
  }
  friend Handle<K> operator||(Condition a, Operand<K> b) {
    return Handle<K>(a.join(ir::Op::Or, b));
  }
};

} // namespace detail

/// A scalar or a vector held by each unit. It never changes; a `Var` does. It does not convert to
/// a C++ bool, since a C++ `if` runs before there is a value: branch with `Scope::if_`.
template <Kind K> class Handle : public detail::Logic<K> {
public:
  /// Wraps what the Builder made. Throws if its dtype is of another kind.
  explicit Handle(const ir::Value& value, Location at = Location::current())
      : value_(detail::require_kind(value, K, at)) {}

  /// Reads a `Var` or an `out[i]` now, or forgets a handle's kind.
  template <detail::ExpressionOf<K> T>
    requires(!std::same_as<std::remove_cvref_t<T>, Handle>)
  Handle(T&& source, Location at = Location::current()) // NOLINT(*-reference-overload)
      : value_(std::forward<T>(source).expand_read(at)) {}

  Handle(const Handle&) = default;
  ~Handle() = default;
  /// A loop's body is expanded once, so rebinding a handle would lose the loop's state. Use a Var.
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] DType<K> dtype() const { return {value_.type().dtype}; }
  [[nodiscard]] int vector_size() const { return value_.type().lanes; }
  /// For the Builder.
  [[nodiscard]] const ir::Value& value() const { return value_; }

  /// This value as another kind of handle, such as a `Number` as a `Float`. Throws if its dtype is
  /// of another kind.
  template <class Other> [[nodiscard]] Other as(Location at = Location::current()) const {
    return Other(value_, at);
  }

  [[nodiscard]] const ir::Value& expand_read(Location /*at*/) const { return value_; }

private:
  ir::Value value_;
};

namespace detail {

/// The handle that holds an expression's value.
template <class T> using HandleFor = Handle<kind_in<T>>;

} // namespace detail
} // namespace kiln
