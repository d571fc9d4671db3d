// Takes an aggregate apart, with no help from its author. Not public API.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <type_traits>
#include <utility>

namespace kiln::detail {

inline constexpr std::size_t max_fields = 20;

/// Converts to any field, to count an aggregate's.
template <std::size_t> struct AnyField {
  /// This conversion is never called, but clang++ wants a body for a type with no linkage.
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
                "a kernel's aggregate has at most 20 fields, each of them a constant or a handle");
#define KILN_VISIT_FIELDS(count, ...)                                                              \
  if constexpr (n == (count)) {                                                                    \
    auto& [__VA_ARGS__] = value;                                                                   \
    return visit(__VA_ARGS__);                                                                     \
  }
  if constexpr (n == 0) {
    return visit();
  }
  KILN_VISIT_FIELDS(1, a)
  KILN_VISIT_FIELDS(2, a, b)
  KILN_VISIT_FIELDS(3, a, b, c)
  KILN_VISIT_FIELDS(4, a, b, c, d)
  KILN_VISIT_FIELDS(5, a, b, c, d, e)
  KILN_VISIT_FIELDS(6, a, b, c, d, e, f)
  KILN_VISIT_FIELDS(7, a, b, c, d, e, f, g)
  KILN_VISIT_FIELDS(8, a, b, c, d, e, f, g, h)
  KILN_VISIT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  KILN_VISIT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  KILN_VISIT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  KILN_VISIT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  KILN_VISIT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  KILN_VISIT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, o)
  KILN_VISIT_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p)
  KILN_VISIT_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q)
  KILN_VISIT_FIELDS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r)
  KILN_VISIT_FIELDS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r, s)
  KILN_VISIT_FIELDS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r, s, t)
  KILN_VISIT_FIELDS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, o, p, q, r, s, t, u)
#undef KILN_VISIT_FIELDS
}

template <class... T> struct TypeList {};

inline constexpr auto list_types = []<class... T>(const T&...) { return TypeList<T...>{}; };

/// A TypeList of an aggregate's fields.
template <class T> using FieldsOf = decltype(visit_fields(std::declval<const T&>(), list_types));

} // namespace kiln::detail
