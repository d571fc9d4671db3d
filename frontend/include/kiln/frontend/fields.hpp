// Takes an aggregate apart, with no help from its author. Not public API.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <type_traits>
#include <utility>

namespace kiln::detail {

inline constexpr std::size_t max_fields = 12;

/// Converts to any field, to count an aggregate's.
template <std::size_t> struct AnyField {
  /// It is never called, but clang++ wants a body for a type with no linkage.
  template <class T> operator T() const { std::abort(); }
};

/// The most initializers that `T` takes. It counts down, since a field with no default value
/// makes the shorter lists ill-formed.
template <class T, std::size_t... I>
constexpr std::size_t field_count(std::index_sequence<I...> /*at_most*/) {
  if constexpr (sizeof...(I) == 0 || requires { T{AnyField<I>{}...}; }) {
    return sizeof...(I);
  } else {
    return field_count<T>(std::make_index_sequence<sizeof...(I) - 1>{});
  }
}

/// Gives `visit(fields...)`.
template <class T, class Visit> auto visit_fields(const T& value, const Visit& visit) {
  constexpr std::size_t n = field_count<T>(std::make_index_sequence<max_fields + 1>{});
  static_assert(n <= max_fields && (n > 0 || std::is_empty_v<T>),
                "a kernel's aggregate has at most 12 fields, each of them a constant or a handle");
  // clang-format off
  if constexpr (n == 0) { return visit(); }
  if constexpr (n == 1) { auto& [a] = value; return visit(a); }
  if constexpr (n == 2) { auto& [a, b] = value; return visit(a, b); }
  if constexpr (n == 3) { auto& [a, b, c] = value; return visit(a, b, c); }
  if constexpr (n == 4) { auto& [a, b, c, d] = value; return visit(a, b, c, d); }
  if constexpr (n == 5) { auto& [a, b, c, d, e] = value; return visit(a, b, c, d, e); }
  if constexpr (n == 6) { auto& [a, b, c, d, e, f] = value; return visit(a, b, c, d, e, f); }
  if constexpr (n == 7) {
    auto& [a, b, c, d, e, f, g] = value; return visit(a, b, c, d, e, f, g);
  }
  if constexpr (n == 8) {
    auto& [a, b, c, d, e, f, g, h] = value; return visit(a, b, c, d, e, f, g, h);
  }
  if constexpr (n == 9) {
    auto& [a, b, c, d, e, f, g, h, i] = value; return visit(a, b, c, d, e, f, g, h, i);
  }
  if constexpr (n == 10) {
    auto& [a, b, c, d, e, f, g, h, i, j] = value; return visit(a, b, c, d, e, f, g, h, i, j);
  }
  if constexpr (n == 11) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = value; return visit(a, b, c, d, e, f, g, h, i, j, k);
  }
  if constexpr (n == 12) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l] = value; return visit(a, b, c, d, e, f, g, h, i, j, k, l);
  }
  // clang-format on
}

template <class... T> struct TypeList {};

inline constexpr auto list_types = []<class... T>(const T&...) { return TypeList<T...>{}; };

/// A TypeList of an aggregate's fields.
template <class T> using FieldsOf = decltype(visit_fields(std::declval<const T&>(), list_types));

} // namespace kiln::detail
