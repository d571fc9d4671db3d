// How each C++ type of kernel parameter is passed, keyed and declared.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/runtime/inline_vector.hpp>
#include <kiln/runtime/tensor.hpp>

#include <concepts>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kiln {

/// A floating-point parameter that is a compile-time constant: each value is a new variant.
/// A plain `float` does not compile, since it is more often a slip for `Float`.
template <std::floating_point T> struct Const {
  constexpr Const(T given) : value(given) {}
  T value;
};

namespace detail {

/// A launch's arguments, sorted by how they travel. Usual launches fit with no allocation.
struct Arguments {
  InlineVector<const Tensor*, 16> tensors;
  /// By tensor: `In` or `Out`.
  InlineVector<ir::Space, 16> spaces;
  InlineVector<const Scalar*, 16> scalars;
  /// The bytes that choose the variant. The constants are first.
  InlineVector<char, 192> key;

  template <class T> void add_to_key(const T& value) {
    std::memcpy(key.grow(sizeof value), &value, sizeof value);
  }
};

/// Appends a kernel's run-time parameters, in order.
class KILN_API Declarer {
public:
  Declarer(ir::Builder builder, std::string_view kernel, std::span<const std::string> names,
           Location at)
      : builder_(std::move(builder)), kernel_(kernel), names_(names), at_(at) {}

  [[nodiscard]] const ir::Builder& builder() const { return builder_; }

  ir::Value tensor(const Tensor& argument, Kind kind, ir::Space space);
  ir::Value scalar(Scalar argument, Kind kind);
  /// Passes over a constant, or a tensor that is absent.
  void skip() { ++position_; }

private:
  ir::Value declare(ir::Type type, int rank, Kind kind);

  ir::Builder builder_;
  std::string_view kernel_;
  std::span<const std::string> names_;
  Location at_;
  std::size_t position_ = 0;
};

/// Converts to any field, to count an aggregate's.
struct AnyField {
  template <class T> operator T() const;
};

template <class T, class... Fields> constexpr std::size_t field_count() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class T, class Visit> void visit_fields(const T& value, const Visit& visit) {
  constexpr std::size_t count = field_count<T>();
  static_assert(count <= 8, "a constant aggregate has at most 8 fields; nest some of them");
  // clang-format off
  if constexpr (count == 1) { auto& [a] = value; visit(a); }
  if constexpr (count == 2) { auto& [a, b] = value; visit(a, b); }
  if constexpr (count == 3) { auto& [a, b, c] = value; visit(a, b, c); }
  if constexpr (count == 4) { auto& [a, b, c, d] = value; visit(a, b, c, d); }
  if constexpr (count == 5) { auto& [a, b, c, d, e] = value; visit(a, b, c, d, e); }
  if constexpr (count == 6) { auto& [a, b, c, d, e, f] = value; visit(a, b, c, d, e, f); }
  if constexpr (count == 7) { auto& [a, b, c, d, e, f, g] = value; visit(a, b, c, d, e, f, g); }
  if constexpr (count == 8) { auto& [a, b, c, d, e, f, g, h] = value; visit(a, b, c, d, e, f, g, h); }
  // clang-format on
}

template <class T>
concept PlainConstant = std::integral<T> || std::is_enum_v<T> || std::same_as<T, Const<float>> ||
                        std::same_as<T, Const<double>>;

/// Adds a constant field by field, so that neither padding nor an address reaches the key.
template <class T> void add_constant(Arguments& arguments, const T& value) {
  if constexpr (PlainConstant<T>) {
    arguments.add_to_key(value);
  } else if constexpr (requires { std::size(value), std::begin(value); }) {
    arguments.add_to_key(std::size(value));
    for (const auto& element : value) {
      add_constant(arguments, element);
    }
  } else {
    static_assert(!std::floating_point<T>,
                  "write Float for a run-time argument, or Const<float> for a constant");
    static_assert(std::is_aggregate_v<T> || std::floating_point<T>,
                  "a kernel's parameter is a handle, an In, an Out, or a constant: an integer, "
                  "an enum, a string, or an aggregate of them; pass memory as a Tensor");
    if constexpr (std::is_aggregate_v<T>) {
      visit_fields(value, [&](const auto&... fields) { (add_constant(arguments, fields), ...); });
    }
  }
}

/// A parameter of any type not named below is a compile-time constant.
template <class P> struct Parameter {
  using Argument = P;
  static void collect(Arguments& arguments, const P& value) { add_constant(arguments, value); }
  static P declare(Declarer& declarer, const P& value) {
    declarer.skip();
    return value;
  }
};

template <Kind K> struct Parameter<Handle<K>> {
  using Argument = Scalar;
  static void collect(Arguments& arguments, const Scalar& value) {
    arguments.scalars.push_back(&value);
  }
  static Handle<K> declare(Declarer& declarer, const Scalar& value) {
    return Handle<K>(declarer.scalar(value, K));
  }
};

template <class P, Kind K, ir::Space S> struct TensorParameter {
  using Argument = Tensor;
  static void collect(Arguments& arguments, const Tensor& tensor) {
    arguments.tensors.push_back(&tensor);
    arguments.spaces.push_back(S);
  }
  static P declare(Declarer& declarer, const Tensor& tensor) {
    return P(declarer.tensor(tensor, K, S));
  }
};

template <class H> struct Parameter<In<H>> : TensorParameter<In<H>, H::kind, ir::Space::In> {};
template <class H> struct Parameter<Out<H>> : TensorParameter<Out<H>, H::kind, ir::Space::Out> {};

/// Whether the argument is there is part of the key.
template <class P> struct Parameter<std::optional<P>> {
  using Argument = std::optional<typename Parameter<P>::Argument>;
  static void collect(Arguments& arguments, const Argument& value) {
    arguments.add_to_key(value.has_value());
    if (value) {
      Parameter<P>::collect(arguments, *value);
    }
  }
  static std::optional<P> declare(Declarer& declarer, const Argument& value) {
    if (value) {
      return Parameter<P>::declare(declarer, *value);
    }
    declarer.skip();
    return std::nullopt;
  }
};

} // namespace detail
} // namespace kiln
